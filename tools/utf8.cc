#include "tools/utf8.h"

#include <bit>
#include <cstdint>

namespace troupe::tools {
namespace {

// The number of bytes that follow the first in the encoding of `code`, or -1 if it is not a valid
// character.
int ContinuationBytes(char32_t code) {
  if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return -1;
  return (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
}

}  // namespace

std::optional<std::string> EncodeUtf8(std::u32string_view code_points) {
  constexpr uint8_t kLeadMarks[] = {0, 0xc0, 0xe0, 0xf0};
  std::string text;
  for (const char32_t code : code_points) {
    int more = ContinuationBytes(code);
    if (more < 0) return std::nullopt;
    text += static_cast<char>(kLeadMarks[more] | code >> 6 * more);
    while (more-- > 0) text += static_cast<char>(0x80 | (code >> 6 * more & 0x3f));
  }
  return text;
}

std::optional<std::u32string> DecodeUtf8(std::string_view text) {
  std::u32string code_points;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    const int ones = std::countl_one(lead);
    char32_t code = lead & 0x7f >> ones;
    for (int i = 1; i < ones && at < text.size(); ++i) code = code << 6 | (text[at++] & 0x3f);
    code_points += code;
  }
  // Each character has exactly one valid encoding, so encoding the result again exposes every kind
  // of malformed input.
  if (EncodeUtf8(code_points) != text) return std::nullopt;
  return code_points;
}

}  // namespace troupe::tools
