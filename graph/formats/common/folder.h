// Access to the other files that a model or a package names. A model may come from an untrusted
// source, so it can reach only the files in its own folder.
#ifndef TROUPE_GRAPH_FORMATS_COMMON_FOLDER_H_
#define TROUPE_GRAPH_FORMATS_COMMON_FOLDER_H_

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "graph/formats/common/byte_source.h"

namespace troupe {

// Opens a file by its path within a folder, on disk or in a zip. Errors do not repeat the path.
using FolderReader = std::function<absl::StatusOr<ByteSource>(const std::string& location)>;

// Returns `location` with "." and ".." resolved. Fails if the path leads out of its folder; `owner`
// describes that folder in the error.
absl::StatusOr<std::string> NormalizeLocation(const std::string& location, std::string_view owner);

// Opens files in `folder`. A symbolic link is followed only if it leads to a file within `folder`,
// or to one beside the real location of `main_file`. The second case is for the Hugging Face cache,
// where all of a model's files are links into one folder of blobs.
FolderReader ReaderOnDisk(std::string folder, std::string main_file, std::string owner);

// How the text starts that Git leaves in place of a large file which has not been fetched.
inline constexpr std::string_view kGitLfsPointerStart = "version https://git-lfs";

inline constexpr char kModelsFolder[] = "the model's folder";

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_COMMON_FOLDER_H_
