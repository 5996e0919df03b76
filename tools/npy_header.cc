#include "tools/npy_header.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

#include "graph/base/size_limits.h"
#include "graph/base/status.h"

namespace troupe::tools {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kNpyAlignment = 64;

// Reads the few kinds of Python literal that a header has. Each call consumes the text that it
// reads.
class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : text_(text) {}

  bool Take(std::string_view token) {
    SkipSpaces();
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> String() {
    const char quote = Take("'") ? '\'' : Take("\"") ? '"' : '\0';
    const size_t end = text_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) return std::nullopt;
    const std::string_view contents = text_.substr(0, end);
    text_.remove_prefix(end + 1);
    return contents;
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    return Take("False") ? std::optional(false) : std::nullopt;
  }

  std::optional<Shape> Tuple() {
    if (!Take("(")) return std::nullopt;
    Shape sizes;
    while (!Take(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), size);
      if (error != std::errc() || sizes.size() > kMaxRank) return std::nullopt;
      text_.remove_prefix(end - text_.data());
      sizes.push_back(size);
      Take("L");  // Python 2 wrote long integers with this suffix.
      Take(",");
    }
    return sizes;
  }

 private:
  void SkipSpaces() { text_.remove_prefix(std::min(text_.find_first_not_of(' '), text_.size())); }

  std::string_view text_;
};

// Parses a NumPy type string, such as "<f4".
absl::Status ParseElementType(std::string_view type, NpyHeader& header) {
  uint32_t width = 0;
  const char* end = type.data() + type.size();
  if (type.size() < 3 || std::string_view("<>|=").find(type[0]) == std::string_view::npos ||
      std::from_chars(type.data() + 2, end, width).ptr != end || width == 0) {
    return Unsupported("elements of NumPy type '", type, "' are not supported");
  }
  header.big_endian = type[0] == '>';
  header.kind = type[1];
  header.item_bytes = width * (header.kind == 'U' ? kBytesPerCodePoint : 1);
  return absl::OkStatus();
}

absl::StatusOr<NpyHeader> ParseDictionary(std::string_view text) {
  LiteralReader reader(text);
  std::optional<std::string_view> type;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  for (bool more = reader.Take("{"); more; more = reader.Take(",")) {
    const std::optional<std::string_view> key = reader.String();
    if (!key || !reader.Take(":")) break;
    if (*key == "descr" && reader.Take("["))
      return Unsupported("structured arrays are not supported");
    if (*key == "descr") type = reader.String();
    if (*key == "fortran_order") fortran_order = reader.Bool();
    if (*key == "shape") shape = reader.Tuple();
  }
  if (!type || !fortran_order || !shape || !reader.Take("}")) {
    return Invalid("the .npy header is corrupt");
  }
  NpyHeader header = {.fortran_order = *fortran_order, .shape = *shape};
  TROUPE_RETURN_IF_ERROR(ParseElementType(*type, header));
  return header;
}

}  // namespace

absl::StatusOr<NpyHeader> NpyHeader::Consume(std::string_view& file) {
  constexpr size_t kVersionAt = kNpyMagic.size();
  constexpr size_t kLengthAt = kVersionAt + 2;
  if (!file.starts_with(kNpyMagic) || file.size() < kLengthAt + 4) {
    return Invalid("this is not a .npy file, as numpy.save writes");
  }
  const int version = static_cast<uint8_t>(file[kVersionAt]);
  if (version < 1 || version > 3) return Unsupported(".npy format ", version, " is not supported");

  const size_t text_at = kLengthAt + (version == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = text_at; i-- > kLengthAt;) length = length << 8 | static_cast<uint8_t>(file[i]);
  if (length > file.size() - text_at) return Invalid("the file is truncated within its header");
  const std::string_view text = file.substr(text_at, length);
  file.remove_prefix(text_at + length);
  return ParseDictionary(text);
}

std::string NpyHeader::Serialize() const {
  std::string sizes;
  for (const int64_t size : shape) sizes += Cat(size, ", ");
  const size_t width = item_bytes / (kind == 'U' ? kBytesPerCodePoint : 1);
  std::string text =
      Cat("{'descr': '", item_bytes == 1 || kind == 'S' ? "|" : "<", std::string(1, kind), width,
          "', 'fortran_order': False, 'shape': (", sizes, "), }");

  std::string bytes = Cat(kNpyMagic, std::string_view("\1\0", 2));
  const size_t unpadded = bytes.size() + 2 + text.size() + 1;
  text.append((kNpyAlignment - unpadded % kNpyAlignment) % kNpyAlignment, ' ');
  text += '\n';
  bytes += static_cast<char>(text.size() & 0xff);
  bytes += static_cast<char>(text.size() >> 8);
  return bytes + text;
}

}  // namespace troupe::tools
