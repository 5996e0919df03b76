#include "graph/size_limits.h"

#include <algorithm>

#include "graph/status.h"

namespace troupe {

absl::StatusOr<int64_t> CheckedSize(DType dtype, absl::Span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("a tensor of rank ", shape.size(), " is past the limit of ", kMaxRank);
  }
  auto bytes = std::max<int64_t>(SizeOf(dtype), 1);
  int64_t size = 1;
  for (const int64_t dim : shape) {
    if (dim < 0) return Invalid("the shape ", shape, " has a negative dimension");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes) ||
        bytes > kMaxTensorBytes) {
      return absl::ResourceExhaustedError(
          Cat("a tensor of ", dtype, shape, " is past the limit of ", kMaxTensorBytes, " bytes"));
    }
    size *= dim;
  }
  return size;
}

}  // namespace troupe
