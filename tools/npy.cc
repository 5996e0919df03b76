#include "tools/npy.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/base/dtype.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/formats/common/byte_source.h"
#include "tools/npy_header.h"
#include "tools/output.h"
#include "tools/utf8.h"

namespace troupe::tools {
namespace {

constexpr std::pair<DType, char> kNumPyKinds[] = {
    {DType::kBool, 'b'},   {DType::kInt8, 'i'},    {DType::kInt16, 'i'},   {DType::kInt32, 'i'},
    {DType::kInt64, 'i'},  {DType::kUInt8, 'u'},   {DType::kUInt16, 'u'},  {DType::kUInt32, 'u'},
    {DType::kUInt64, 'u'}, {DType::kFloat16, 'f'}, {DType::kFloat32, 'f'}, {DType::kFloat64, 'f'},
};

absl::StatusOr<DType> DTypeIn(const NpyHeader& header) {
  if (header.kind == 'S' || header.kind == 'U') return DType::kString;
  for (const auto& [dtype, kind] : kNumPyKinds) {
    if (kind == header.kind && SizeOf(dtype) == header.item_bytes) return dtype;
  }
  return Unsupported("elements of NumPy type '", std::string(1, header.kind), header.item_bytes,
                     "' are not supported");
}

// Where the element that is `index`th in C order lies in Fortran order.
int64_t FortranPosition(int64_t index, const Shape& shape) {
  int64_t position = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position = position * shape[axis] + index % shape[axis];
  }
  return position;
}

// Copies `count` stored items to `items`, in C order and little-endian.
void CopyItems(const NpyHeader& header, std::string_view stored, int64_t count, char* items) {
  const size_t width = header.item_bytes;
  if (header.fortran_order) {
    for (int64_t i = 0; i < count; ++i) {
      stored.copy(&items[i * width], width, FortranPosition(i, header.shape) * width);
    }
  } else {
    stored.copy(items, count * width);
  }
  if (header.big_endian && header.kind != 'S') {
    const size_t word = header.kind == 'U' ? kBytesPerCodePoint : width;
    for (char* at = items; at != items + count * width; at += word) std::reverse(at, at + word);
  }
}

// NumPy pads strings with zeros.
absl::StatusOr<std::string> StringIn(std::string_view item, char kind) {
  std::optional<std::string> text(item);
  if (kind == 'U') {
    std::u32string code_points(item.size() / kBytesPerCodePoint, 0);
    std::memcpy(code_points.data(), item.data(), item.size());
    text = EncodeUtf8(code_points);
  }
  if (!text) return Invalid("a string is not valid Unicode");
  text->erase(text->find_last_not_of('\0') + 1);
  return *std::move(text);
}

// Each string as the UTF-32 bytes that NumPy stores, or nothing unless all strings are valid UTF-8.
std::optional<std::vector<std::string>> AsCodePoints(absl::Span<const std::string> strings) {
  std::vector<std::string> items;
  for (const std::string& text : strings) {
    const std::optional<std::u32string> decoded = DecodeUtf8(text);
    if (!decoded) return std::nullopt;
    items.emplace_back(reinterpret_cast<const char*>(decoded->data()),
                       decoded->size() * kBytesPerCodePoint);
  }
  return items;
}

absl::Status WriteStrings(const std::string& path, const Tensor& tensor) {
  absl::Span<const std::string> items = tensor.values<std::string>();
  NpyHeader header = {.kind = 'S', .item_bytes = 1, .shape = tensor.shape()};
  const std::optional<std::vector<std::string>> unicode = AsCodePoints(items);
  if (unicode) {
    items = *unicode;
    header.kind = 'U';
    header.item_bytes = kBytesPerCodePoint;
  }
  for (const std::string& item : items)
    header.item_bytes = std::max(header.item_bytes, item.size());
  std::string padded;
  for (const std::string& item : items)
    padded.append(item).append(header.item_bytes - item.size(), 0);
  return WriteFile(path, {header.Serialize(), padded});
}

absl::Status WriteWidened(const std::string& path, const Tensor& tensor) {
  TROUPE_ASSIGN_OR_RETURN(Tensor wide, Tensor::Zeros(DType::kFloat32, tensor.shape()));
  std::ranges::transform(tensor.values<BFloat16>(), wide.mutable_data<float>(),
                         [](BFloat16 value) { return ToFloat(value); });
  return WriteNpy(path, wide);
}

// The header is checked first, so that a wrong or oversized file is refused without being read.
absl::StatusOr<SharedBytes> ReadWithinLimits(const std::string& path, const Limits& limits) {
  constexpr uint64_t kMaxHeaderBytes = 1 << 20;
  TROUPE_ASSIGN_OR_RETURN(const ByteSource file, ByteSource::Open(path));
  TROUPE_ASSIGN_OR_RETURN(const SharedBytes start, file.Read(kMaxHeaderBytes));
  std::string_view text = start.text();
  TROUPE_ASSIGN_OR_RETURN(const NpyHeader header, NpyHeader::Consume(text));
  TROUPE_ASSIGN_OR_RETURN(const DType dtype, DTypeIn(header));
  TROUPE_RETURN_IF_ERROR(CheckedSize(dtype, header.shape, limits).status());
  return file.Read();
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(std::string_view file, const Limits& limits) {
  TROUPE_ASSIGN_OR_RETURN(const NpyHeader header, NpyHeader::Consume(file));
  TROUPE_ASSIGN_OR_RETURN(const DType dtype, DTypeIn(header));
  TROUPE_ASSIGN_OR_RETURN(const int64_t count, CheckedSize(dtype, header.shape, limits));
  const size_t width = header.item_bytes;
  if (file.size() / width < static_cast<size_t>(count)) {
    return Invalid("the file is truncated: it holds ", file.size() / width, " of the ", count,
                   " elements of ", dtype, header.shape);
  }

  TROUPE_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype, header.shape));
  if (dtype == DType::kString) {
    std::string items(count * width, '\0');
    CopyItems(header, file, count, items.data());
    for (int64_t i = 0; i < count; ++i) {
      TROUPE_ASSIGN_OR_RETURN(tensor.mutable_data<std::string>()[i],
                              StringIn({&items[i * width], width}, header.kind));
    }
    return tensor;
  }
  char* const items = tensor.mutable_data<char>();
  CopyItems(header, file, count, items);
  if (dtype == DType::kBool)
    std::replace_if(
        items, items + count, [](char byte) { return byte != 0; }, 1);
  return tensor;
}

absl::StatusOr<Tensor> ReadNpy(const std::string& path, const Limits& limits) {
  const absl::StatusOr<SharedBytes> file = ReadWithinLimits(path, limits);
  absl::StatusOr<Tensor> tensor = file.ok() ? ParseNpy(file->text(), limits) : file.status();
  if (!tensor.ok()) return Annotate(tensor.status(), path);
  return tensor;
}

absl::Status WriteNpy(const std::string& path, const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return WriteStrings(path, tensor);
  if (tensor.dtype() == DType::kBFloat16) return WriteWidened(path, tensor);
  for (const auto& [dtype, kind] : kNumPyKinds) {
    if (dtype != tensor.dtype()) continue;
    const NpyHeader header = {.kind = kind, .item_bytes = SizeOf(dtype), .shape = tensor.shape()};
    return WriteFile(path, {header.Serialize(), {tensor.data<char>(), tensor.size_bytes()}});
  }
  return Invalid(path, ": there is no tensor to write");
}

}  // namespace troupe::tools
