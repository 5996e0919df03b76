#ifndef TROUPE_GRAPH_FORMATS_COMMON_SHARED_BYTES_H_
#define TROUPE_GRAPH_FORMATS_COMMON_SHARED_BYTES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/tensor.h"

namespace troupe {

// Read-only bytes, and what keeps them alive. Copies share both.
struct SharedBytes {
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  // The same bytes at an address that is a multiple of 8, as FlatBuffers needs. They are copied
  // only if they are misaligned.
  SharedBytes Aligned() const;

  // Fails unless the range lies within the bytes.
  absl::StatusOr<SharedBytes> Slice(uint64_t offset, uint64_t size) const;

  // The first bytes as a tensor of numbers or bools; fails if there are too few. It points at them
  // where it can, and is a copy if they are misaligned or are bools other than 0 and 1.
  absl::StatusOr<Tensor> AsTensor(DType dtype, Shape shape) const;

  absl::Span<const std::byte> bytes;
  std::shared_ptr<const void> owner;  // Null if the memory is the caller's.
};

// Fails unless `size` bytes at `offset` lie within the first `available`.
absl::Status CheckByteRange(uint64_t offset, uint64_t size, uint64_t available);

// The number of bytes in a tensor of numbers or bools. Fails if that is more than `available`.
absl::StatusOr<size_t> RawTensorBytes(DType dtype, const Shape& shape, uint64_t available);

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_COMMON_SHARED_BYTES_H_
