#include "examples/serve/core/tensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

namespace example {
namespace {

using troupe::DType;
using troupe::Tensor;

static_assert(std::endian::native == std::endian::little, "raw contents are used as they are");

struct Datatype {
  std::string_view name;
  DType dtype;
};

constexpr Datatype kDatatypes[] = {
    {"BOOL", DType::kBool},     {"BYTES", DType::kString},  {"INT8", DType::kInt8},
    {"UINT8", DType::kUInt8},   {"INT16", DType::kInt16},   {"UINT16", DType::kUInt16},
    {"INT32", DType::kInt32},   {"UINT32", DType::kUInt32}, {"INT64", DType::kInt64},
    {"UINT64", DType::kUInt64}, {"FP16", DType::kFloat16},  {"BF16", DType::kBFloat16},
    {"FP32", DType::kFloat32},  {"FP64", DType::kFloat64},
};

// Precedes each element in the raw contents of type BYTES.
using Length = uint32_t;

absl::StatusOr<Tensor> SplitStrings(std::string_view raw) {
  std::vector<std::string> strings;
  while (raw.size() >= sizeof(Length)) {
    Length length;
    std::memcpy(&length, raw.data(), sizeof length);
    if (length > raw.size() - sizeof length) break;
    strings.emplace_back(raw.substr(sizeof length, length));
    raw.remove_prefix(sizeof length + length);
  }
  if (!raw.empty()) {
    return Invalid("element ", strings.size(), " is cut short");
  }
  return Tensor::FromVector(std::move(strings));
}

}  // namespace

std::string_view DatatypeOf(DType dtype) {
  const Datatype* type = std::ranges::find(kDatatypes, dtype, &Datatype::dtype);
  return type != std::end(kDatatypes) ? type->name : "INVALID";
}

absl::StatusOr<NamedTensor> DecodeInput(InputHeader header,
                                        absl::FunctionRef<absl::StatusOr<Tensor>(DType)> elements) {
  const auto decode = [&]() -> absl::StatusOr<Tensor> {
    SERVE_RETURN_IF_ERROR(RefuseSharedMemory(header.parameters));
    const Datatype* type = std::ranges::find(kDatatypes, header.datatype, &Datatype::name);
    if (type == std::end(kDatatypes))
      return Invalid("there is no datatype '", header.datatype, "'");
    // The elements are decoded before the shape is applied, so that memory use follows what was
    // sent and not what the shape claims.
    const absl::StatusOr<Tensor> vector = elements(type->dtype);
    if (!vector.ok()) return vector.status();
    const absl::StatusOr<Tensor> shaped = vector->Reshaped(std::move(header.shape));
    // Even a shape that is too large is a mistake, and not a shortage that a retry might outlast.
    return shaped.ok() ? shaped : Invalid(shaped.status().message());
  };
  absl::StatusOr<Tensor> tensor = decode();
  if (!tensor.ok()) return Within(absl::StrCat("input '", header.name, "'"), tensor.status());
  return NamedTensor{std::move(header.name), *std::move(tensor)};
}

absl::StatusOr<Tensor> RawElements(DType dtype, std::string_view raw) {
  if (dtype == DType::kString) return SplitStrings(raw);
  const size_t width = troupe::SizeOf(dtype);
  if (raw.size() % width != 0) {
    return Invalid(raw.size(), " bytes are not a whole number of elements");
  }
  if (dtype == DType::kBool && std::ranges::any_of(raw, [](uint8_t byte) { return byte > 1; })) {
    return Invalid("a BOOL must be 0 or 1");
  }
  const Tensor borrowed =
      Tensor::Wrap(dtype, {static_cast<int64_t>(raw.size() / width)}, raw.data());
  const bool aligned = reinterpret_cast<uintptr_t>(raw.data()) % width == 0;
  return aligned ? borrowed : borrowed.Clone();
}

Tensor RawContents(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor;
  std::vector<uint8_t> raw;
  raw.reserve(RawSize(tensor));
  for (const std::string& element : tensor.values<std::string>()) {
    const auto length =
        std::bit_cast<std::array<uint8_t, sizeof(Length)>>(static_cast<Length>(element.size()));
    raw.insert(raw.end(), length.begin(), length.end());
    raw.insert(raw.end(), element.begin(), element.end());
  }
  return Tensor::FromVector(std::move(raw));
}

size_t RawSize(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.size_bytes();
  size_t bytes = 0;
  for (const std::string& element : tensor.values<std::string>()) {
    bytes += sizeof(Length) + element.size();
  }
  return bytes;
}

absl::Status RefuseSharedMemory(const Parameters& parameters) {
  if (!parameters.rest().contains("shared_memory_region")) return absl::OkStatus();
  return absl::UnimplementedError("the parameter 'shared_memory_region' is not supported");
}

}  // namespace example
