#include "examples/serve/tensors.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace example {
namespace {

using google::protobuf::RepeatedField;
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
    return absl::InvalidArgumentError(absl::StrCat("element ", strings.size(), " is cut short"));
  }
  return Tensor::FromVector(std::move(strings));
}

absl::StatusOr<Tensor> RawElements(DType dtype, std::string_view raw) {
  if (dtype == DType::kString) return SplitStrings(raw);
  const size_t width = troupe::SizeOf(dtype);
  if (raw.size() % width != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(raw.size(), " bytes are not a whole number of elements"));
  }
  if (dtype == DType::kBool && std::ranges::any_of(raw, [](uint8_t byte) { return byte > 1; })) {
    return absl::InvalidArgumentError("a BOOL must be 0 or 1");
  }
  const Tensor borrowed =
      Tensor::Wrap(dtype, {static_cast<int64_t>(raw.size() / width)}, raw.data());
  const bool aligned = reinterpret_cast<uintptr_t>(raw.data()) % width == 0;
  return aligned ? borrowed : borrowed.Clone();
}

template <class T>
Tensor Borrowed(const RepeatedField<T>& values) {
  return Tensor::Wrap({values.size()}, values.data());
}

template <class T, class Wide>
absl::StatusOr<Tensor> Narrowed(const RepeatedField<Wide>& values) {
  for (const Wide value : values) {
    if (!std::in_range<T>(value)) {
      return absl::InvalidArgumentError(absl::StrCat(value, " is out of its datatype's range"));
    }
  }
  return Tensor::FromVector(std::vector<T>(values.begin(), values.end()));
}

absl::StatusOr<Tensor> TypedElements(DType dtype, const inference::TensorContents& contents) {
  switch (dtype) {
    case DType::kBool:
      return Borrowed(contents.bool_contents());
    case DType::kInt8:
      return Narrowed<int8_t>(contents.int_contents());
    case DType::kUInt8:
      return Narrowed<uint8_t>(contents.uint_contents());
    case DType::kInt16:
      return Narrowed<int16_t>(contents.int_contents());
    case DType::kUInt16:
      return Narrowed<uint16_t>(contents.uint_contents());
    case DType::kInt32:
      return Borrowed(contents.int_contents());
    case DType::kUInt32:
      return Borrowed(contents.uint_contents());
    case DType::kInt64:
      return Borrowed(contents.int64_contents());
    case DType::kUInt64:
      return Borrowed(contents.uint64_contents());
    case DType::kFloat32:
      return Borrowed(contents.fp32_contents());
    case DType::kFloat64:
      return Borrowed(contents.fp64_contents());
    case DType::kString:
      return Tensor::FromVector(std::vector<std::string>(contents.bytes_contents().begin(),
                                                         contents.bytes_contents().end()));
    default:
      return absl::InvalidArgumentError("its datatype needs raw contents");
  }
}

}  // namespace

absl::StatusOr<Tensor> DecodeTensor(const inference::InputTensor& input, const std::string* raw) {
  const Datatype* type = std::ranges::find(kDatatypes, input.datatype(), &Datatype::name);
  if (type == std::end(kDatatypes)) {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no datatype '", input.datatype(), "'"));
  }
  if (raw != nullptr && input.contents().ByteSizeLong() > 0) {
    return absl::InvalidArgumentError("it has both raw and typed contents");
  }
  // The elements are decoded before the shape is applied, so that memory use follows what was sent
  // and not what the shape claims.
  const absl::StatusOr<Tensor> elements = raw != nullptr
                                              ? RawElements(type->dtype, *raw)
                                              : TypedElements(type->dtype, input.contents());
  if (!elements.ok()) return elements.status();
  return elements->Reshaped(troupe::Shape(input.shape().begin(), input.shape().end()));
}

std::string EncodeTensor(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) {
    return {tensor.data<char>(), tensor.data<char>() + tensor.size_bytes()};
  }
  std::string raw;
  for (const std::string& element : tensor.values<std::string>()) {
    const auto length = static_cast<Length>(element.size());
    raw.append(reinterpret_cast<const char*>(&length), sizeof length).append(element);
  }
  return raw;
}

size_t EncodedSize(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.size_bytes();
  size_t bytes = 0;
  for (const std::string& element : tensor.values<std::string>()) {
    bytes += sizeof(Length) + element.size();
  }
  return bytes;
}

inference::TensorMetadata Describe(const std::string& name, const troupe::TensorType& type) {
  inference::TensorMetadata metadata;
  metadata.set_name(name);
  for (const Datatype& datatype : kDatatypes) {
    if (datatype.dtype == type.dtype) metadata.set_datatype(std::string(datatype.name));
  }
  for (const troupe::Dim& dim : type.dims.value_or(troupe::Dims(1))) metadata.add_shape(dim.size());
  return metadata;
}

}  // namespace example
