#include "graph/formats/common/shared_bytes.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "graph/base/constant_memory.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

absl::StatusOr<Tensor> CopyAsBools(absl::Span<const std::byte> bytes, Shape shape) {
  TROUPE_ASSIGN_OR_RETURN(Tensor copy, Tensor::Zeros(DType::kBool, std::move(shape)));
  std::ranges::transform(bytes, copy.mutable_data<bool>(),
                         [](std::byte byte) { return byte != std::byte{0}; });
  return copy;
}

}  // namespace

SharedBytes SharedBytes::Aligned() const {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(uint64_t) == 0) return *this;
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {*copy, copy};
}

absl::StatusOr<SharedBytes> SharedBytes::Slice(uint64_t offset, uint64_t size) const {
  TROUPE_RETURN_IF_ERROR(CheckByteRange(offset, size, bytes.size()));
  return SharedBytes{bytes.subspan(offset, size), owner};
}

absl::StatusOr<Tensor> SharedBytes::AsTensor(DType dtype, Shape shape) const {
  TROUPE_ASSIGN_OR_RETURN(const size_t size, RawTensorBytes(dtype, shape, bytes.size()));
  if (size == 0) return Tensor::Zeros(dtype, std::move(shape));

  const absl::Span<const std::byte> used = bytes.first(size);
  if (dtype == DType::kBool && std::ranges::max(used) > std::byte{1}) {
    return CopyAsBools(used, std::move(shape));
  }
  if (reinterpret_cast<uintptr_t>(used.data()) % SizeOf(dtype) == 0) {
    return Tensor::Wrap(dtype, std::move(shape), used.data(), owner);
  }
  TROUPE_ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> copy, AllocateConstantBlock(size));
  std::ranges::copy(used, copy.get());
  return Tensor::Wrap(dtype, std::move(shape), copy.get(), copy);
}

absl::Status CheckByteRange(uint64_t offset, uint64_t size, uint64_t available) {
  if (offset <= available && size <= available - offset) return absl::OkStatus();
  return Invalid(size, " bytes at offset ", offset, " do not fit in the ", available,
                 " that there are; the file may be truncated");
}

absl::StatusOr<size_t> RawTensorBytes(DType dtype, const Shape& shape, uint64_t available) {
  if (dtype == DType::kUnknown || dtype == DType::kString) {
    return Invalid("raw bytes cannot hold elements of type ", dtype);
  }
  TROUPE_ASSIGN_OR_RETURN(const int64_t count, CheckedSize(dtype, shape));
  const size_t needed = static_cast<size_t>(count) * SizeOf(dtype);
  if (needed > available)
    return Invalid(dtype, shape, " needs ", needed, " bytes, but has ", available);
  return needed;
}

}  // namespace troupe
