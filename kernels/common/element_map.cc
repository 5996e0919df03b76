#include "kernels/common/element_map.h"

#include <algorithm>
#include <string_view>

#include "graph/ir/attribute_keys.h"
#include "graph/ops/movement/rearrange.h"
#include "graph/ops/movement/regions.h"

namespace troupe {
namespace {

StridedView PermutedView(absl::Span<const int64_t> shape, absl::Span<const int64_t> perm) {
  const AxisNumbers strides = RowMajorStrides(shape);
  StridedView view;
  for (const int64_t axis : perm) {
    view.sizes.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

int64_t IndexInPeriod(int64_t index, int64_t period) { return (index % period + period) % period; }

}  // namespace

StridedView SliceView(const Shape& x, absl::Span<const int64_t> starts,
                      absl::Span<const int64_t> ends, absl::Span<const int64_t> axes,
                      absl::Span<const int64_t> steps) {
  StridedView view = {0, {x.begin(), x.end()}, RowMajorStrides(x)};
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = axes.empty() ? i : PositiveAxis(axes[i], x.size());
    const AxisSlice slice = SliceAxis(x[axis], starts[i], ends[i], steps.empty() ? 1 : steps[i]);
    view.offset += slice.start * view.strides[axis];
    view.sizes[axis] = slice.count;
    view.strides[axis] *= slice.step;
  }
  return view;
}

StridedView TransposeView(const Shape& x, const Shape& /*y*/, const Attributes& attributes) {
  return PermutedView(x, TransposePermutation(attributes, static_cast<int>(x.size())));
}

StridedView ExpandView(const Shape& x, const Shape& y, const Attributes& /*attributes*/) {
  const AxisNumbers strides = RowMajorStrides(x);
  StridedView view = {0, {y.begin(), y.end()}, AxisNumbers(y.size() - x.size(), 0)};
  for (size_t axis = 0; axis < x.size(); ++axis) {
    view.strides.push_back(x[axis] == 1 ? 0 : strides[axis]);
  }
  return view;
}

StridedView TileView(const Shape& x, const Shape& y, const Attributes& /*attributes*/) {
  const AxisNumbers strides = RowMajorStrides(x);
  StridedView view;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    view.sizes.insert(view.sizes.end(), {y[axis] / x[axis], x[axis]});
    view.strides.insert(view.strides.end(), {0, strides[axis]});
  }
  return view;
}

StridedView DepthToSpaceView(const Shape& x, const Shape& y, const Attributes& attributes) {
  const int64_t block = attr::kBlock.Of(attributes);
  return attr::kMode.Of(attributes) == "dcr"
             ? PermutedView({x[0], x[1], x[2], block, block, y[3]}, {0, 1, 3, 2, 4, 5})
             : PermutedView({x[0], x[1], x[2], y[3], block, block}, {0, 1, 4, 2, 5, 3});
}

StridedView SpaceToDepthView(const Shape& x, const Shape& y, const Attributes& attributes) {
  const int64_t block = attr::kBlock.Of(attributes);
  const Shape blocks = {x[0], y[1], block, y[2], block, x[3]};
  return attr::kMode.Of(attributes) == "dcr" ? PermutedView(blocks, {0, 1, 3, 2, 4, 5})
                                             : PermutedView(blocks, {0, 1, 3, 5, 2, 4});
}

PadMode PadModeOf(const Attributes& attributes) {
  const std::string_view mode = attr::kMode.Of(attributes);
  if (mode == "reflect") return PadMode::kReflect;
  if (mode == "symmetric") return PadMode::kSymmetric;
  if (mode == "edge") return PadMode::kEdge;
  return mode == "wrap" ? PadMode::kWrap : PadMode::kConstant;
}

int64_t PaddedAxis::Source(PadMode mode, int64_t index) const {
  index -= before;
  if (index >= 0 && index < kept) return first + index;
  switch (mode) {
    case PadMode::kReflect:
      index = IndexInPeriod(index, std::max<int64_t>(2 * kept - 2, 1));
      return first + std::min(index, 2 * kept - 2 - index);
    case PadMode::kSymmetric:
      index = IndexInPeriod(index, 2 * kept);
      return first + std::min(index, 2 * kept - 1 - index);
    case PadMode::kEdge:
      return first + (index < 0 ? 0 : kept - 1);
    case PadMode::kWrap:
      return first + IndexInPeriod(index, kept);
    case PadMode::kConstant:
      break;
  }
  return kFill;
}

PaddedAxes ResolvePads(const Shape& x, absl::Span<const int64_t> pads,
                       absl::Span<const int64_t> axes) {
  PaddedAxes padded;
  for (const int64_t size : x) padded.push_back({.kept = size});
  const size_t count = pads.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    PaddedAxis& axis = padded[axes.empty() ? i : PositiveAxis(axes[i], x.size())];
    axis.before = std::max<int64_t>(pads[i], 0);
    axis.first = std::max<int64_t>(-pads[i], 0);
    axis.kept -= axis.first + std::max<int64_t>(-pads[count + i], 0);
    if (axis.kept < 0) axis = {.kept = 0};  // Only padding is left.
  }
  return padded;
}

}  // namespace troupe
