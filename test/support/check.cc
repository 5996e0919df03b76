#include "test/support/check.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "graph/base/status.h"

namespace troupe::test {

std::string NotOk(const absl::Status& status) { return status.ok() ? "" : status.ToString(); }

std::string NotError(const absl::Status& status, std::initializer_list<std::string_view> words) {
  if (status.ok()) return "expected an error, but it succeeded";
  const std::string message = status.ToString();
  for (const std::string_view word : words) {
    if (message.find(word) == std::string::npos)
      return Cat("expected \"", word, "\" in: ", message);
  }
  return "";
}

void ReportCheck(const char* file, int line, const std::string& problem) {
  INFO(file << ":" << line << ": " << problem);
  CHECK_FALSE(!problem.empty());
}

void ReportRequire(const char* file, int line, const std::string& problem) {
  INFO(file << ":" << line << ": " << problem);
  REQUIRE_FALSE(!problem.empty());
}

std::string SharedPathOrSkip(std::string_view name) {
  // ctest sets the variable; without it, the program is taken to be in build/bin.
  const char* const source = std::getenv("TROUPE_SOURCE_DIR");
  const std::filesystem::path root =
      source != nullptr ? source
                        : std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../..";
  const std::filesystem::path path = root / "../shared" / name;
  if (std::filesystem::exists(path)) return path;
  SaySkipped(Cat("../shared/", name, " is absent"));
  return "";
}

void SayUntested(std::string_view what) { std::puts(Cat("UNTESTED: ", what).c_str()); }

void SaySkipped(std::string_view reason) { std::puts(Cat("SKIPPED: ", reason).c_str()); }

}  // namespace troupe::test
