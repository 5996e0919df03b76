// Where the operators that only move data find each element of their result. All arguments have
// passed inference.
#ifndef TROUPE_KERNELS_COMMON_ELEMENT_MAP_H_
#define TROUPE_KERNELS_COMMON_ELEMENT_MAP_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "graph/base/size_limits.h"
#include "kernels/common/axes.h"
#include "troupe/attributes.h"
#include "troupe/type.h"

namespace troupe {

// A result's elements in order are those at `offset + dot(index, strides)` in the operand, for each
// index within `sizes`.
struct StridedView {
  int64_t offset = 0;
  AxisNumbers sizes;
  AxisNumbers strides;
};

// `axes` and `steps` are empty if they were left out.
StridedView SliceView(const Shape& x, absl::Span<const int64_t> starts,
                      absl::Span<const int64_t> ends, absl::Span<const int64_t> axes,
                      absl::Span<const int64_t> steps);

// These share a signature: the operand's shape, the result's, and the node's attributes. The result
// must not be empty.
using MakeStridedView = StridedView (*)(const Shape&, const Shape&, const Attributes&);
StridedView TransposeView(const Shape& x, const Shape& y, const Attributes& attributes);
StridedView ExpandView(const Shape& x, const Shape& y, const Attributes& attributes);
StridedView TileView(const Shape& x, const Shape& y, const Attributes& attributes);
StridedView DepthToSpaceView(const Shape& x, const Shape& y, const Attributes& attributes);
StridedView SpaceToDepthView(const Shape& x, const Shape& y, const Attributes& attributes);

enum class PadMode : uint8_t { kConstant, kReflect, kSymmetric, kEdge, kWrap };
PadMode PadModeOf(const Attributes& attributes);

// Along one axis, a Pad keeps `kept` elements from `first` on, and adds `before` ahead of them.
struct PaddedAxis {
  static constexpr int64_t kFill = -1;
  // The index in the operand for one in the result, or kFill for the constant.
  int64_t Source(PadMode mode, int64_t index) const;

  int64_t before = 0;
  int64_t first = 0;
  int64_t kept = 0;
};
using PaddedAxes = absl::InlinedVector<PaddedAxis, kMaxRank>;

// One for each axis of `x`. `axes` is empty if it was left out.
PaddedAxes ResolvePads(const Shape& x, absl::Span<const int64_t> pads,
                       absl::Span<const int64_t> axes);

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_ELEMENT_MAP_H_
