#include "graph/formats/onnx/model/external_data.h"

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/strings/numbers.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/formats/onnx/model/tensor_data.h"

namespace troupe::onnx {
namespace {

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
  if (!read_beside_) return Invalid("a model that has one must be loaded from a file");
  const std::string name = std::filesystem::path(location).lexically_normal();
  TROUPE_ASSIGN_OR_RETURN(const ByteSource file, Open(name, location));
  const bool is_new = seen_files_.insert(name).second;
  if (is_new) allowance_.AddFile(file.size());
  TROUPE_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(dtype, shape));
  TROUPE_ASSIGN_OR_RETURN(const uint64_t offset, NumberEntry(entries, "offset", 0));
  TROUPE_ASSIGN_OR_RETURN(uint64_t length, NumberEntry(entries, "length", 0));
  if (length == 0) length = size * SizeOf(dtype);  // Some writers use 0 for "not stated".
  const absl::StatusOr<ByteSource> bytes = file.Slice(offset, length);
  if (!bytes.ok()) return Annotate(bytes.status(), "it is too short");
  // Some exporters write a file for each tensor, and there may be more than can be open at once. A
  // file that is named again stays open, so that its tensors share their memory.
  if (is_new && length == file.size()) open_files_.erase(name);
  return FromRawBytes(dtype, shape, *bytes, allowance_);
}

absl::StatusOr<ByteSource> ExternalData::Open(const std::string& name,
                                              const std::string& location) {
  if (const auto open = open_files_.find(name); open != open_files_.end()) return open->second;
  TROUPE_ASSIGN_OR_RETURN(const ByteSource file, read_beside_(location));
  TROUPE_ASSIGN_OR_RETURN(const SharedBytes start, file.Read(kGitLfsPointerStart.size()));
  if (start.text() == kGitLfsPointerStart) {
    return Invalid("it is a Git LFS pointer; `git lfs pull` fetches the data");
  }
  return open_files_[name] = file;
}

}  // namespace troupe::onnx
