#include "examples/search/word_piece.h"

#include <algorithm>
#include <fstream>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "utf8proc.h"

namespace example {
namespace {

constexpr size_t kMaxWordLength = 100;
constexpr size_t kMaxTextBytes = 64 << 10;

// The start of a long text, up to a whole character.
std::string_view Shortened(std::string_view text) {
  if (text.size() <= kMaxTextBytes) return text;
  size_t end = kMaxTextBytes;
  while (end > kMaxTextBytes - 3 && (text[end] & 0xc0) == 0x80) --end;
  return text.substr(0, end);
}

bool IsIn(int32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  return utf8proc_category(c) >= first && utf8proc_category(c) <= last;
}

bool IsSpace(int32_t c) {
  return c == '\t' || c == '\n' || c == '\r' || IsIn(c, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

// Accents, once decomposed, and invisible characters.
bool IsDropped(int32_t c) {
  return c == 0xfffd || utf8proc_category(c) == UTF8PROC_CATEGORY_MN ||
         IsIn(c, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

// Punctuation and Chinese characters.
bool StandsAlone(int32_t c) {
  constexpr std::pair<int32_t, int32_t> kIdeographs[] = {
      {0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},  {0x20000, 0x2a6df},
      {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf}, {0x2f800, 0x2fa1f}};
  return (c < 128 && absl::ascii_ispunct(c)) ||
         IsIn(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) ||
         std::ranges::any_of(kIdeographs,
                             [&](auto range) { return c >= range.first && c <= range.second; });
}

absl::StatusOr<std::vector<std::u32string>> SplitIntoWords(std::string_view text) {
  const auto decompose = [&](std::vector<int32_t>& into) {
    return utf8proc_decompose(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text),
                              into.data(), std::ssize(into), UTF8PROC_DECOMPOSE);
  };
  std::vector<int32_t> characters;
  const utf8proc_ssize_t length = decompose(characters);
  if (length < 0) return absl::InvalidArgumentError("the text is not UTF-8");
  characters.resize(length);
  decompose(characters);

  std::vector<std::u32string> words(1);
  for (const int32_t c : characters) {
    if (IsSpace(c)) {
      words.emplace_back();
    } else if (StandsAlone(c)) {
      words.emplace_back(1, c);
      words.emplace_back();
    } else if (!IsDropped(c)) {
      words.back().push_back(utf8proc_tolower(c));
    }
  }
  return words;
}

std::string ToUtf8(std::u32string_view characters) {
  std::string text;
  for (const char32_t c : characters) {
    uint8_t bytes[4];
    text.append(bytes, bytes + utf8proc_encode_char(static_cast<int32_t>(c), bytes));
  }
  return text;
}

}  // namespace

absl::StatusOr<WordPiece> WordPiece::FromVocabulary(const std::string& path) {
  WordPiece tokenizer;
  std::ifstream file(path);
  int64_t id = 0;
  for (std::string token; std::getline(file, token); ++id)
    tokenizer.ids_[absl::StripTrailingAsciiWhitespace(token)] = id;
  for (const char* special : {"[CLS]", "[SEP]", "[UNK]"}) {
    if (!tokenizer.ids_.contains(special))
      return absl::InvalidArgumentError(absl::StrCat(path, " is missing or has no ", special));
  }
  return tokenizer;
}

absl::StatusOr<std::vector<int64_t>> WordPiece::Encode(const std::string& text,
                                                       size_t limit) const {
  const absl::StatusOr<std::vector<std::u32string>> words = SplitIntoWords(Shortened(text));
  if (!words.ok()) return words.status();
  std::vector<int64_t> ids = {ids_.at("[CLS]")};
  for (const std::u32string& word : *words) {
    if (ids.size() < limit) AppendPieces(word, ids);
  }
  ids.resize(std::min(ids.size(), limit - 1));
  ids.push_back(ids_.at("[SEP]"));
  return ids;
}

// Splits a word greedily into the longest pieces in the vocabulary. If some part of it is in no
// piece, the whole word becomes the unknown token.
void WordPiece::AppendPieces(const std::u32string& word, std::vector<int64_t>& ids) const {
  const size_t before = ids.size();
  for (size_t begin = 0, end = word.size(); begin < word.size();) {
    if (end == begin || word.size() > kMaxWordLength) {
      ids.resize(before);
      ids.push_back(ids_.at("[UNK]"));
      return;
    }
    const auto piece = ids_.find((begin > 0 ? "##" : "") +
                                 ToUtf8(std::u32string_view(word).substr(begin, end - begin)));
    if (piece == ids_.end()) {
      --end;
    } else {
      ids.push_back(piece->second);
      begin = std::exchange(end, word.size());
    }
  }
}

}  // namespace example
