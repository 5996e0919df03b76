// Which samples of its operand a Resize reads, one axis at a time.
#ifndef TROUPE_KERNELS_COMMON_RESAMPLING_H_
#define TROUPE_KERNELS_COMMON_RESAMPLING_H_

#include <cstdint>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "graph/ir/attribute_keys.h"
#include "troupe/attributes.h"

namespace troupe {

// Keys' cubic convolution kernel.
double CubicWeight(double distance, double a);

// Where a sample of integers goes that lies halfway between two.
struct Ties {
  explicit Ties(const Attributes& attributes)
      : away(attr::kTies.Of(attributes) == "away"),
        origin(attr::kTies.Of(attributes) == "odd" ? 1 : 0) {}

  bool away;       // From zero.
  int32_t origin;  // Otherwise to an even distance from this.
};

// Borrows the node's attributes.
struct ResampledAxis {
  // Where sample `index` of the result lies among those of the operand.
  double Coordinate(int64_t index) const;
  // Whether it takes the extrapolation value instead.
  bool IsOutside(int64_t index) const;
  int64_t Nearest(int64_t index) const;
  // Calls `add(source, weight)` for each term of a linear or cubic sample.
  void ForEachTap(int64_t index, absl::FunctionRef<void(int64_t, double)> add) const;

  const Attributes* attributes;
  int axis;
  int64_t from;  // The sizes before and after.
  int64_t to;
  double scale = 0;  // 0 where it is just `to / from`.
  double roi_start = 0;
  double roi_end = 1;
};
using ResampledAxes = absl::InlinedVector<ResampledAxis, 4>;

// The axes that a valid Resize from `x` to a `y` that is not empty changes, outermost first. The
// lists are empty for operands that were left out.
ResampledAxes FindResampledAxes(const Attributes& attributes, const Shape& x, const Shape& y,
                                absl::Span<const int64_t> sizes, absl::Span<const float> scales,
                                absl::Span<const float> roi);

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_RESAMPLING_H_
