#ifndef TROUPE_TOOLS_UTF8_H_
#define TROUPE_TOOLS_UTF8_H_

#include <optional>
#include <string>
#include <string_view>

namespace troupe::tools {

// These give nothing for invalid input.
std::optional<std::string> EncodeUtf8(std::u32string_view code_points);
std::optional<std::u32string> DecodeUtf8(std::string_view text);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_UTF8_H_
