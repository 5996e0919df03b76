// Where the elements lie that a reduction folds together.
#ifndef TROUPE_KERNELS_REDUCTION_AXES_H_
#define TROUPE_KERNELS_REDUCTION_AXES_H_

#include <array>
#include <cstdint>

#include "absl/types/span.h"
#include "graph/size_limits.h"
#include "troupe/type.h"

namespace troupe {

// A tensor seen as [outer, size, inner].
struct AroundAxis {
  // `axis` is valid, and may be negative.
  static AroundAxis Of(const Shape& shape, int64_t axis);

  // Lines run along the middle axis, in steps of `inner`.
  int64_t lines() const { return outer * inner; }
  int64_t LineStart(int64_t line) const { return line / inner * size * inner + line % inner; }

  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

// Some of a tensor's axes, innermost first. Neighbours are merged, and those of size 1 left out.
struct AxisSubset {
  // Bit i of `mask` stands for axis i.
  static AxisSubset Of(const Shape& shape, uint32_t mask);

  // Of the `index`th of the `count` positions, in row-major order.
  int64_t Offset(int64_t index) const;

  int rank = 0;
  int64_t count = 1;
  std::array<int64_t, kMaxRank> sizes = {1};
  std::array<int64_t, kMaxRank> strides = {1};
};

inline constexpr uint32_t kAllAxes = ~0u;

// The bit for a valid axis, which may be negative.
constexpr uint32_t AxisBit(int64_t axis, int64_t rank) {
  return 1u << (axis < 0 ? axis + rank : axis);
}

}  // namespace troupe

#endif  // TROUPE_KERNELS_REDUCTION_AXES_H_
