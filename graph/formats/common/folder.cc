#include "graph/formats/common/folder.h"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "graph/base/status.h"

namespace troupe {
namespace {

namespace fs = std::filesystem;

absl::Status PathLeaves(std::string_view owner) { return Invalid("the path leaves ", owner); }

// Whether `file` lies in or below `folder`. Symbolic links in `folder` are resolved here; those in
// `file` must have been resolved already.
bool IsWithin(const fs::path& file, const fs::path& folder) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  return !error &&
         std::mismatch(real.begin(), real.end(), file.begin(), file.end()).first == real.end();
}

}  // namespace

absl::StatusOr<std::string> NormalizeLocation(const std::string& location, std::string_view owner) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty()) return Invalid("the path is empty");
  if (relative.is_absolute() || *relative.begin() == "..") return PathLeaves(owner);
  return relative.string();
}

FolderReader ReaderOnDisk(std::string folder, std::string main_file, std::string owner) {
  if (folder.empty()) folder = ".";
  return [folder = fs::path(std::move(folder)), main_file = std::move(main_file),
          owner = std::move(owner)](const std::string& location) -> absl::StatusOr<ByteSource> {
    TROUPE_ASSIGN_OR_RETURN(const std::string relative, NormalizeLocation(location, owner));
    std::error_code error;
    const fs::path file = fs::canonical(folder / relative, error);
    if (error == std::errc::no_such_file_or_directory) return absl::NotFoundError("it is missing");
    if (error) return Invalid("it cannot be opened: ", error.message());
    if (!IsWithin(file, folder) &&
        file.parent_path() != fs::canonical(main_file, error).parent_path()) {
      return PathLeaves(owner);
    }
    return ByteSource::Open(file.string());
  };
}

}  // namespace troupe
