#include "graph/formats/onnx/external_data.h"

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/strings/numbers.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/formats/onnx/tensor_data.h"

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
  if (!files_.contains(name)) {
    TROUPE_ASSIGN_OR_RETURN(SharedBytes mapped, read_beside_(location));
    if (mapped.text().starts_with("version https://git-lfs")) {
      return Invalid("it is a Git LFS pointer; `git lfs pull` fetches the data");
    }
    copies_.AddFile(mapped.bytes.size());
    files_.emplace(name, std::move(mapped));
  }
  TROUPE_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(dtype, shape));
  TROUPE_ASSIGN_OR_RETURN(const uint64_t offset, NumberEntry(entries, "offset", 0));
  TROUPE_ASSIGN_OR_RETURN(const uint64_t length,
                          NumberEntry(entries, "length", size * SizeOf(dtype)));
  const absl::StatusOr<SharedBytes> bytes = files_[name].Slice(offset, length);
  if (!bytes.ok()) return Annotate(bytes.status(), "it is too short");
  TROUPE_ASSIGN_OR_RETURN(Tensor tensor, FromRawBytes(dtype, shape, *bytes));
  if (tensor.data() != bytes->bytes.data())
    TROUPE_RETURN_IF_ERROR(copies_.Spend(tensor.size_bytes()));
  return tensor;
}

}  // namespace troupe::onnx
