// The files that a model or a package names. It may be a stranger's, so it can name only those in
// its own folder.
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

// `location` without "." and "..". Fails if it leaves its folder, which `owner` describes.
absl::StatusOr<std::string> NormalizeLocation(const std::string& location, std::string_view owner);

// A link may lead within `folder`, or to the folder that really holds `main_file`: in the Hugging
// Face cache all of a model's files are links into one folder of blobs.
FolderReader ReaderOnDisk(std::string folder, std::string main_file, std::string owner);

// How the text starts that Git leaves in place of a large file which has not been fetched.
inline constexpr std::string_view kGitLfsPointerStart = "version https://git-lfs";

inline constexpr char kModelsFolder[] = "the model's folder";

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_COMMON_FOLDER_H_
