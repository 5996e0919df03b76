#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "graph/base/status.h"
#include "graph/formats/native/header.h"
#include "tools/commands.h"
#include "troupe/load.h"
#include "troupe/save.h"

namespace troupe::tools {
namespace {

// Refuses to overwrite a file that is not a .troupe file, so that a slip such as `troupe convert
// *.onnx` destroys no model.
absl::Status CheckReplaceable(const std::string& path) {
  // Save refuses what is not a regular file, and opening a pipe would block.
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error) || std::filesystem::is_empty(path, error))
    return absl::OkStatus();
  std::string start(native::kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (start == native::kMagic) return absl::OkStatus();
  return Invalid(path, ": it exists and is not a .troupe file; remove it first");
}

// Refuses a name with another format's extension, since whoever asks for `model.onnx` does not want
// a .troupe file.
absl::Status CheckExtension(const std::string& path) {
  for (const std::string_view other : {".circle", ".onnx", ".tflite", ".zip"}) {
    if (!path.ends_with(other)) continue;
    return Unsupported(path, ": convert writes .troupe files, not ", other, " ones");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ConvertCommand(const Arguments& arguments) {
  TROUPE_RETURN_IF_ERROR(CheckReplaceable(arguments.converted));
  TROUPE_RETURN_IF_ERROR(CheckExtension(arguments.converted));
  TROUPE_ASSIGN_OR_RETURN(const Graph graph, Load(arguments.model, arguments.load));
  return Save(graph, arguments.converted);
}

}  // namespace troupe::tools
