// For the operators that only move data: which element of the operand each element of the result
// comes from. Inference has validated all arguments.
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

// The result's elements, in order, are the operand's at `offset + dot(index, strides)`, as `index`
// steps through `sizes` in row-major order.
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
  // Maps an index of the result to the operand's index, or to kFill if it takes the pad value.
  int64_t Source(PadMode mode, int64_t index) const;

  int64_t before = 0;
  int64_t first = 0;
  int64_t kept = 0;
};
using PaddedAxes = absl::InlinedVector<PaddedAxis, kMaxRank>;

// Returns an entry for each axis of `x`. `axes` is empty if that operand was left out.
PaddedAxes ResolvePads(const Shape& x, absl::Span<const int64_t> pads,
                       absl::Span<const int64_t> axes);

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_ELEMENT_MAP_H_
