#ifndef TROUPE_EXAMPLES_SEARCH_WORD_PIECE_H_
#define TROUPE_EXAMPLES_SEARCH_WORD_PIECE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace example {

// BERT's tokeniser for uncased models. Immutable, so any number of firings may share it.
class WordPiece {
 public:
  // The file has one token on each line.
  static absl::StatusOr<WordPiece> FromVocabulary(const std::string& path);

  // With [CLS] before and [SEP] after, and at most `limit` in all. It reads only the first 64 KiB
  // of `text`, and fails unless they are UTF-8.
  absl::StatusOr<std::vector<int64_t>> Encode(const std::string& text, size_t limit) const;

 private:
  void AppendPieces(const std::u32string& word, std::vector<int64_t>& ids) const;

  absl::flat_hash_map<std::string, int64_t> ids_;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SEARCH_WORD_PIECE_H_
