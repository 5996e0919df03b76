// What lies at a model's path. Each answer is false after an error, which loading then reports.
#ifndef TROUPE_EXAMPLES_SERVE_CORE_FILES_H_
#define TROUPE_EXAMPLES_SERVE_CORE_FILES_H_

#include <filesystem>
#include <system_error>

namespace example {

inline bool IsFile(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_regular_file(path, ignored);
}

inline bool IsFolder(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_directory(path, ignored);
}

inline bool HasFile(const std::filesystem::path& folder, const char* name) {
  return IsFile(folder / name);
}

inline bool IsPackage(const std::filesystem::path& path) {
  return HasFile(path, "metadata/MANIFEST");
}

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_FILES_H_
