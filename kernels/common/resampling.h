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

// How to round an interpolated value that lies halfway between two integers.
struct Ties {
  explicit Ties(const Attributes& attributes)
      : away(attr::kTies.Of(attributes) == "away"),
        origin(attr::kTies.Of(attributes) == "odd" ? 1 : 0) {}

  bool away;       // Round away from zero.
  int32_t origin;  // If not, round to the integer at an even distance from this.
};

// One axis that a Resize changes. It borrows the node's attributes.
struct ResampledAxis {
  // Where sample `index` of the result lies among those of the operand.
  double Coordinate(int64_t index) const;
  // Whether that sample lies outside the operand, and so takes the extrapolation value.
  bool IsOutside(int64_t index) const;
  int64_t Nearest(int64_t index) const;
  // Calls `add(source, weight)` for each term of a linear or cubic sample.
  void ForEachTap(int64_t index, absl::FunctionRef<void(int64_t, double)> add) const;

  const Attributes* attributes;
  int axis;
  int64_t from;  // The axis's size in the operand; `to` is its size in the result.
  int64_t to;
  double scale = 0;  // 0 if the scale is simply `to / from`.
  double roi_start = 0;
  double roi_end = 1;
};
using ResampledAxes = absl::InlinedVector<ResampledAxis, 4>;

// Lists the axes that a Resize from shape `x` to shape `y` changes, outermost first. The node must
// be valid and `y` not empty. Pass empty lists for operands that were left out.
ResampledAxes FindResampledAxes(const Attributes& attributes, const Shape& x, const Shape& y,
                                absl::Span<const int64_t> sizes, absl::Span<const float> scales,
                                absl::Span<const float> roi);

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_RESAMPLING_H_
