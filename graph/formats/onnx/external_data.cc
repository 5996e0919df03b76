#include "graph/formats/onnx/external_data.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "absl/strings/numbers.h"
#include "graph/formats/onnx/tensor_data.h"
#include "graph/size_limits.h"
#include "graph/status.h"

namespace troupe::onnx {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

absl::StatusOr<fs::path> Locate(const std::string& model_path, const std::string& location) {
  const absl::Status escapes = Invalid("the path leaves the model's folder");
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..") return escapes;

  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_path, error).parent_path(), error);
  const fs::path file = fs::canonical(folder / relative, error);
  if (error == std::errc::no_such_file_or_directory) return absl::NotFoundError("it is missing");
  if (error) return Invalid("it cannot be opened: ", error.message());
  // In the Hugging Face cache both files are links into a folder of blobs.
  const fs::path real_folder = fs::canonical(model_path, error).parent_path();
  if (!IsWithin(file, folder) && !IsWithin(file, real_folder)) return escapes;
  return file;
}

absl::StatusOr<uint64_t> NumberEntry(const ExternalData::Entries& entries, std::string_view key,
                                     uint64_t fallback) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return fallback;
  uint64_t number = 0;
  if (absl::SimpleAtoi(entry->second, &number)) return number;
  return Invalid("the ", key, " '", entry->second, "' is not a number of bytes");
}

}  // namespace

absl::StatusOr<Tensor> ExternalData::Read(DType dtype, const Shape& shape, const Entries& entries) {
  const auto location = entries.find("location");
  if (location == entries.end() || location->second.empty()) {
    return Invalid("its external data has no location");
  }
  absl::StatusOr<Tensor> tensor = ReadFrom(location->second, dtype, shape, entries);
  if (tensor.ok()) return tensor;
  return Annotate(tensor.status(), Cat("external data file '", location->second, "'"));
}

absl::StatusOr<Tensor> ExternalData::ReadFrom(const std::string& location, DType dtype,
                                              const Shape& shape, const Entries& entries) {
  if (model_path_.empty()) return Invalid("a model that has one must be loaded from a file");
  if (!files_.contains(location)) {
    TROUPE_ASSIGN_OR_RETURN(const fs::path path, Locate(model_path_, location));
    TROUPE_ASSIGN_OR_RETURN(SharedBytes mapped, SharedBytes::MapFile(path.string()));
    if (mapped.text().starts_with("version https://git-lfs")) {
      return Invalid("it is a Git LFS pointer; `git lfs pull` fetches the data");
    }
    files_.emplace(location, std::move(mapped));
  }
  TROUPE_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(dtype, shape));
  TROUPE_ASSIGN_OR_RETURN(const uint64_t offset, NumberEntry(entries, "offset", 0));
  TROUPE_ASSIGN_OR_RETURN(const uint64_t length,
                          NumberEntry(entries, "length", size * SizeOf(dtype)));
  const absl::StatusOr<SharedBytes> bytes = files_[location].Slice(offset, length);
  if (!bytes.ok()) return Annotate(bytes.status(), "it is too short");
  return FromRawBytes(dtype, shape, *bytes);
}

}  // namespace troupe::onnx
