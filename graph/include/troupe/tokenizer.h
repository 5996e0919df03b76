// Turning text into token ids and back, which is an optional part of the library: see
// docs/tokenizer.md. The structs here are plain values.
#ifndef TROUPE_TOKENIZER_H_
#define TROUPE_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/internal/decoder_state.h"

namespace troupe {

namespace tokenizer {
class Pipeline;
}

// Which text of a pair loses tokens.
enum class Truncate { kLonger, kFirst, kSecond };

// For Tokenizer::Encode and Tokenizer::EncodePair.
struct EncodeOptions {
  // Adds those that the model expects around a text or a pair, such as [CLS] and [SEP].
  bool add_special_tokens = true;
  // Lets the spelling of a special token, such as "<|im_end|>", become that token. Without this, no
  // text can. Set it only for text that you wrote, such as the fixed parts of a chat template.
  bool parse_special_tokens = false;

  // The most tokens in the result, with the special ones. The file's own truncation and padding
  // are not used.
  size_t max_tokens = SIZE_MAX;
  Truncate truncate = Truncate::kLonger;
  bool keep_end = false;  // Drops tokens from the start of a text, and not from its end.
};

// The tokens of a text or a pair.
struct Encoding {
  std::vector<int64_t> ids;
  std::vector<int64_t> type_ids;  // For each token: which text of a pair, as the model wants it.
  bool truncated = false;         // Whether tokens were dropped for `max_tokens`.
};

// For Tokenizer::Decode and DecodeStream.
struct DecodeOptions {
  bool skip_special_tokens = true;
};

// Turns text into a model's token ids, and back. It is immutable: copies are cheap, share one
// tokeniser, and may be used from any number of threads at once. It works on its caller's thread.
class Tokenizer {
 public:
  // Reads a tokenizer.json, or the one in a folder. Unsupported parts are refused by name, and a
  // build without the tokeniser refuses every file.
  static absl::StatusOr<Tokenizer> Load(const std::string& path);
  static absl::StatusOr<Tokenizer> FromJson(std::string_view json);

  Tokenizer(const Tokenizer&) = default;  // There is no move, and so no empty state.
  Tokenizer& operator=(const Tokenizer&) = default;

  // A text must be UTF-8, and at most 128 MiB.
  absl::StatusOr<Encoding> Encode(std::string_view text, const EncodeOptions& options = {}) const;
  absl::StatusOr<Encoding> EncodePair(std::string_view first, std::string_view second,
                                      const EncodeOptions& options = {}) const;

  // The result is UTF-8, with U+FFFD for bytes that make no character. An id that stands for no
  // token is an error.
  absl::StatusOr<std::string> Decode(absl::Span<const int64_t> ids,
                                     const DecodeOptions& options = {}) const;

  // One more than the highest id.
  int64_t size() const;
  // A token is spelled as in the file, such as "##ing". The view lasts as long as the tokeniser.
  std::optional<int64_t> IdOf(std::string_view token) const;
  std::optional<std::string_view> TokenOf(int64_t id) const;

 private:
  friend class tokenizer::Pipeline;
  friend class DecodeStream;

  explicit Tokenizer(std::shared_ptr<const tokenizer::Pipeline> pipeline)
      : pipeline_(std::move(pipeline)) {}

  std::shared_ptr<const tokenizer::Pipeline> pipeline_;
};

// Decodes tokens as they come, at the same cost for each. The pieces are whole characters, and
// together they are what Decode gives. To continue a prompt, pass its last token first and drop
// that piece, since a text's first token may lose its space. One thread at a time may use it.
class DecodeStream {
 public:
  explicit DecodeStream(const Tokenizer& tokenizer, const DecodeOptions& options = {})
      : tokenizer_(tokenizer), options_(options) {}

  // The text that this token completes, which may be none.
  absl::StatusOr<std::string> Next(int64_t id);
  // U+FFFD if the last character is unfinished, and otherwise nothing. A new text may follow.
  std::string Finish();

 private:
  Tokenizer tokenizer_;
  DecodeOptions options_;
  tokenizer::DecoderState state_;
};

}  // namespace troupe

#endif  // TROUPE_TOKENIZER_H_
