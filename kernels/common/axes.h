// Helpers that regroup a shape's axes, so that a kernel can loop over a tensor of any rank.
#ifndef TROUPE_KERNELS_COMMON_AXES_H_
#define TROUPE_KERNELS_COMMON_AXES_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "graph/base/size_limits.h"
#include "troupe/type.h"

namespace troupe {

// A list with room for two numbers for each axis, so it never allocates.
using AxisNumbers = absl::InlinedVector<int64_t, 2 * kMaxRank>;

inline int PositiveAxis(int64_t axis, size_t rank) {
  return static_cast<int>(axis < 0 ? axis + static_cast<int64_t>(rank) : axis);
}

AxisNumbers RowMajorStrides(absl::Span<const int64_t> shape);

// A shape seen as [outer, size, inner]: the products of the sizes before a range of axes, within
// it, and after it.
struct AroundAxes {
  AroundAxes(absl::Span<const int64_t> shape, size_t begin, size_t end);
  AroundAxes(absl::Span<const int64_t> shape, size_t axis) : AroundAxes(shape, axis, axis + 1) {}
  AroundAxes(int64_t outer, int64_t size, int64_t inner) : outer(outer), size(size), inner(inner) {}
  // `axis` may be negative.
  static AroundAxes Of(absl::Span<const int64_t> shape, int64_t axis) {
    return {shape, static_cast<size_t>(PositiveAxis(axis, shape.size()))};
  }

  // A line is the `size` elements that differ only in the middle index. They lie `inner` apart.
  int64_t lines() const { return outer * inner; }
  int64_t LineStart(int64_t line) const { return line / inner * size * inner + line % inner; }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

// Bit i of a mask stands for axis i.
static_assert(kMaxRank <= 32);
inline constexpr uint32_t kAllAxes = ~0u;
uint32_t MaskOfAxes(absl::Span<const int64_t> axes, size_t rank);

// A subset of a tensor's axes, innermost first. Adjacent axes are merged into one, and axes of size
// 1 are left out.
struct AxisSubset {
  static AxisSubset Of(const Shape& shape, uint32_t mask);

  // The offset in the tensor of position `index`, where the subset's `count` positions are numbered
  // in row-major order.
  int64_t Offset(int64_t index) const;

  int rank = 0;
  int64_t count = 1;
  std::array<int64_t, kMaxRank> sizes = {1};
  std::array<int64_t, kMaxRank> strides = {1};
};

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_AXES_H_
