// Describes the operators that move data as boxes for the strided copy.
#include "kernels/simd/movement/movement.h"

#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "kernels/common/element_map.h"
#include "kernels/common/operands.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/movement/strided_copy.h"
#include "kernels/simd/movement/transpose.h"
#include "kernels/simd/registry.h"

namespace troupe::simd {
namespace {

int64_t ElementSize(const NodeView& node) {
  return static_cast<int64_t>(SizeOf(node.input(0).dtype));
}

std::unique_ptr<BoundKernel> BindThroughView(const NodeView& node, const StridedView& view,
                                             Isa isa) {
  const AxisNumbers dense = RowMajorStrides(view.sizes);
  CopyBox box = {.from = view.offset};
  for (size_t i = 0; i < dense.size(); ++i) {
    box.axes.push_back({view.sizes[i], view.strides[i], dense[i]});
  }
  std::unique_ptr<BoundKernel> tiled = BindTiledTranspose(box, ElementSize(node), isa);
  return tiled != nullptr ? std::move(tiled) : BindStridedCopy({&box, 1}, ElementSize(node));
}

template <MakeStridedView kView>
std::unique_ptr<BoundKernel> BindStrided(const NodeView& node, Isa isa) {
  return BindThroughView(node, kView(node.input_shape(0), node.output_shape(0), node.attributes()),
                         isa);
}

std::unique_ptr<BoundKernel> BindSlice(const NodeView& node, Isa isa) {
  return BindThroughView(node,
                         SliceView(node.input_shape(0), ListOrEmpty(node, 1), ListOrEmpty(node, 2),
                                   ListOrEmpty(node, 3), ListOrEmpty(node, 4)),
                         isa);
}

std::unique_ptr<BoundKernel> BindConcat(const NodeView& node, Isa /*isa*/) {
  const Shape y = node.output_shape(0);
  const int axis = PositiveAxis(attr::kAxis.Of(node), y.size());
  const AroundAxes whole(y, axis);
  std::vector<CopyBox> boxes;
  int64_t at = 0;
  for (int i = 0; i < node.num_inputs(); ++i) {
    const int64_t length = node.input_shape(i)[axis] * whole.inner;
    const CopyAxis rows = {whole.outer, length, whole.size * whole.inner};
    boxes.push_back({.input = i, .to = at, .axes = {rows, {length, 1, 1}}});
    at += length;
  }
  return BindStridedCopy(boxes, ElementSize(node));
}

std::unique_ptr<BoundKernel> BindSplit(const NodeView& node, Isa /*isa*/) {
  const Shape x = node.input_shape(0);
  const int axis = PositiveAxis(attr::kAxis.Of(node), x.size());
  const AroundAxes whole(x, axis);
  std::vector<CopyBox> boxes;
  int64_t at = 0;
  for (int i = 0; i < node.num_outputs(); ++i) {
    const int64_t length = node.output_shape(i)[axis] * whole.inner;
    const CopyAxis rows = {whole.outer, whole.size * whole.inner, length};
    boxes.push_back({.output = i, .from = at, .axes = {rows, {length, 1, 1}}});
    at += length;
  }
  return BindStridedCopy(boxes, ElementSize(node));
}

// Along one axis of a Pad's result, the `size` positions from `at` on come from the operand's
// positions `source`, `source + step` and so on.
struct PadSegment {
  int64_t at;
  int64_t size;
  int64_t source;
  int64_t step;
};

// A pad that is many times as large as its operand would need a box for each repetition. That is
// rare, and is left to the reference kernel.
constexpr size_t kMaxPadBoxes = 512;

std::vector<PadSegment> FindPadSegments(const PaddedAxis& axis, PadMode mode, int64_t size) {
  std::vector<PadSegment> segments;
  for (int64_t at = 0; at < size && segments.size() <= kMaxPadBoxes; at += segments.back().size) {
    PadSegment segment = {at, 1, axis.Source(mode, at), 0};
    const int64_t end = at < axis.before ? axis.before : size;
    if (at == axis.before && axis.kept > 0) {
      segment = {at, axis.kept, axis.first, 1};
    } else if (mode == PadMode::kConstant || mode == PadMode::kEdge || axis.kept == 1) {
      segment.size = end - at;
    } else if (at + 1 < end) {
      segment.step = axis.Source(mode, at + 1) - segment.source;
      while (at + segment.size < end &&
             axis.Source(mode, at + segment.size) == segment.source + segment.size * segment.step) {
        ++segment.size;
      }
    }
    segments.push_back(segment);
  }
  return segments;
}

std::unique_ptr<BoundKernel> BindPad(const NodeView& node, Isa /*isa*/) {
  constexpr int kValueOperand = 2;
  const Shape x = node.input_shape(0);
  const Shape y = node.output_shape(0);
  const AxisNumbers from = RowMajorStrides(x);
  const AxisNumbers to = RowMajorStrides(y);
  const PaddedAxes axes = ResolvePads(x, ListOrEmpty(node, 1), ListOrEmpty(node, 3));
  const PadMode mode = PadModeOf(node.attributes());

  // Each axis splits every box that copies into one box for each segment. A segment that is filled
  // with the pad value covers all later axes, so it is not split again.
  std::vector<CopyBox> boxes;
  std::vector<CopyBox> copies(1);
  for (size_t axis = 0; axis < y.size(); ++axis) {
    const std::vector<PadSegment> segments = FindPadSegments(axes[axis], mode, y[axis]);
    if (copies.size() * segments.size() > kMaxPadBoxes) return nullptr;
    for (const CopyBox& outer : std::exchange(copies, {})) {
      for (const PadSegment& segment : segments) {
        CopyBox box = outer;
        box.to += segment.at * to[axis];
        if (segment.source != PaddedAxis::kFill) {
          box.from += segment.source * from[axis];
          box.axes.push_back({segment.size, segment.step * from[axis], to[axis]});
          copies.push_back(std::move(box));
          continue;
        }
        for (CopyAxis& loop : box.axes) loop.from = 0;
        box.axes.push_back({segment.size * to[axis], 0, 1});
        boxes.push_back({.input = kValueOperand, .to = box.to, .axes = std::move(box.axes)});
      }
    }
  }
  boxes.insert(boxes.begin(), copies.begin(), copies.end());
  return BindStridedCopy(boxes, ElementSize(node));
}

using BindMovement = std::unique_ptr<BoundKernel> (*)(const NodeView&, Isa);

template <BindMovement kBind>
absl::StatusOr<std::unique_ptr<Kernel>> PackMovement(PackContext& context) {
  if (context.input(0).dtype == DType::kString) return nullptr;
  return KernelBoundBy([isa = context.isa()](const NodeView& node) {
    const bool is_empty = Product(node.input_shape(0)) == 0 || Product(node.output_shape(0)) == 0;
    return is_empty ? nullptr : kBind(node, isa);
  });
}

constexpr Entry kMovementKernels[] = {
    {OpId::kTranspose, PackMovement<BindStrided<TransposeView>>},
    {OpId::kExpand, PackMovement<BindStrided<ExpandView>>},
    {OpId::kTile, PackMovement<BindStrided<TileView>>},
    {OpId::kDepthToSpace, PackMovement<BindStrided<DepthToSpaceView>>},
    {OpId::kSpaceToDepth, PackMovement<BindStrided<SpaceToDepthView>>},
    {OpId::kSlice, PackMovement<BindSlice>},
    {OpId::kConcat, PackMovement<BindConcat>},
    {OpId::kSplit, PackMovement<BindSplit>},
    {OpId::kPad, PackMovement<BindPad>},
    {OpId::kGather, PackMovement<BindGather>},
    {OpId::kGatherElements, PackMovement<BindGatherElements>},
    {OpId::kResize, PackMovement<BindResize>},
};

}  // namespace

absl::Span<const Entry> MovementKernels() { return kMovementKernels; }

}  // namespace troupe::simd
