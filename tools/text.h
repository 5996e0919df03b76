// Text, in and out.
#ifndef TROUPE_TOOLS_TEXT_H_
#define TROUPE_TOOLS_TEXT_H_

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace troupe::tools {

// These give nothing for invalid input.
std::optional<std::string> EncodeUtf8(std::u32string_view code_points);
std::optional<std::u32string> DecodeUtf8(std::string_view text);

// Names come from files. This spells out the bytes that could disturb a terminal.
std::string Printable(std::string_view text);

// One line on standard error, after the program's name.
void Tell(std::string_view message);

// Creates or replaces the file. An error names it.
absl::Status WriteFile(const std::string& path, std::initializer_list<std::string_view> parts);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_TEXT_H_
