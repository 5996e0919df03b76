#include "tools/output.h"

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <system_error>

#include "absl/strings/str_format.h"
#include "graph/base/status.h"
#include "tools/utf8.h"

namespace troupe::tools {

std::string Printable(std::string_view text) {
  const bool is_utf8 = DecodeUtf8(text).has_value();
  std::string printable;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    const bool plain = byte < 0x80 ? byte >= ' ' && byte != 0x7f : is_utf8;
    printable += plain ? std::string(1, c) : absl::StrFormat("\\x%02x", byte);
  }
  return printable;
}

void Tell(std::string_view message) {
  std::fprintf(stderr, "troupe: %s\n", Printable(message).c_str());
}

absl::Status WriteFile(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  bool written = file != nullptr;
  for (const std::string_view part : parts) {
    written = written && (part.empty() || std::fwrite(part.data(), part.size(), 1, file) == 1);
  }
  if (file && std::fclose(file) != 0) written = false;
  if (written) return absl::OkStatus();
  return Invalid(path, ": cannot write the file: ", std::generic_category().message(errno));
}

}  // namespace troupe::tools
