// Where the elements lie that a reduction folds together.
#ifndef TROUPE_KERNELS_REDUCTION_AXES_H_
#define TROUPE_KERNELS_REDUCTION_AXES_H_

#include <array>
#include <cstdint>

#include "graph/size_limits.h"
#include "troupe/type.h"

namespace troupe {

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

}  // namespace troupe

#endif  // TROUPE_KERNELS_REDUCTION_AXES_H_
