// Writing to the terminal and to files.
#ifndef TROUPE_TOOLS_OUTPUT_H_
#define TROUPE_TOOLS_OUTPUT_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace troupe::tools {

// Escapes the bytes that could disturb a terminal. Names come from model files, which may be
// untrusted.
std::string Printable(std::string_view text);

// One line on standard error, after the program's name.
void Tell(std::string_view message);

// Creates or replaces the file. An error names it.
absl::Status WriteFile(const std::string& path, std::initializer_list<std::string_view> parts);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_OUTPUT_H_
