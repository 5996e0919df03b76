// The loops of a strided copy.
#ifndef TROUPE_KERNELS_SIMD_MOVEMENT_COPY_AXES_H_
#define TROUPE_KERNELS_SIMD_MOVEMENT_COPY_AXES_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "graph/base/size_limits.h"

namespace troupe::simd {

// A loop of `size` steps, each of which moves on by `from` elements in the source and by `to` in
// the target.
struct CopyAxis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};
// Outermost first.
using CopyAxes = absl::InlinedVector<CopyAxis, 4>;

// Returns an equivalent list with as few loops as possible.
inline CopyAxes Collapse(absl::Span<const CopyAxis> axes) {
  CopyAxes fewest;
  for (const CopyAxis& axis : axes) {
    if (axis.size == 1) continue;
    if (!fewest.empty() && fewest.back().from == axis.size * axis.from &&
        fewest.back().to == axis.size * axis.to) {
      fewest.back() = {fewest.back().size * axis.size, axis.from, axis.to};
    } else {
      fewest.push_back(axis);
    }
  }
  return fewest;
}

inline int64_t CountSteps(absl::Span<const CopyAxis> axes) {
  int64_t steps = 1;
  for (const CopyAxis& axis : axes) steps *= axis.size;
  return steps;
}

// Tracks the source and target offsets of nested loops, starting from any step. It borrows the
// axes.
class AxisWalk {
 public:
  AxisWalk(absl::Span<const CopyAxis> axes, int64_t step) : axes_(axes) {
    for (size_t i = axes.size(); i-- > 0; step /= axes[i].size) {
      index_[i] = step % axes[i].size;
      Move(axes[i], index_[i]);
    }
  }

  int64_t from() const { return from_; }
  int64_t to() const { return to_; }

  void Next() {
    for (size_t i = axes_.size(); i-- > 0;) {
      Move(axes_[i], 1);
      if (++index_[i] < axes_[i].size) return;
      Move(axes_[i], -axes_[i].size);
      index_[i] = 0;
    }
  }

 private:
  void Move(const CopyAxis& axis, int64_t steps) {
    from_ += steps * axis.from;
    to_ += steps * axis.to;
  }

  absl::Span<const CopyAxis> axes_;
  int64_t index_[2 * kMaxRank];  // A Tile has two loops for each axis.
  int64_t from_ = 0;
  int64_t to_ = 0;
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_MOVEMENT_COPY_AXES_H_
