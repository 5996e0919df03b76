// Pooling, resizing and moving blocks of pixels.
#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "graph/formats/lowering/tensorflow_ops.h"
#include "graph/formats/tflite/lowering.h"

namespace troupe::tflite {
namespace {

using schema::Code;

absl::StatusOr<Value> EmitPool(Operator& op, std::string_view pool, Value x) {
  const auto& options = op.options<schema::Pool2DOptions>();
  TROUPE_ASSIGN_OR_RETURN(
      Attributes attributes,
      WindowAttributes(options.padding(), {options.stride_h(), options.stride_w()}));
  attributes.Set({"window", {options.window_h(), options.window_w()}});
  return op.Op(pool, {x}, std::move(attributes))[0];
}

Lowered LowerPool(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const Value pooled, EmitPool(op, op.target(), op.input(0)));
  return op.Activate(pooled, op.options<schema::Pool2DOptions>().activation());
}

Lowered LowerL2Pool(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const Value mean,
                          EmitPool(op, "AveragePool", op.Op("Square", op.inputs())));
  return op.Activate(op.Op("Sqrt", {mean}), op.options<schema::Pool2DOptions>().activation());
}

template <class Options>
Lowered LowerResize(Operator& op) {
  const auto& options = op.options<Options>();
  TROUPE_ASSIGN_OR_RETURN(Attributes attributes,
                          tensorflow::ResizeAttributes(op.target(), options.align_corners(),
                                                       options.half_pixel_centers()));
  return op.Op("Resize", op.inputs(), std::move(attributes));
}

template <class Options>
Lowered LowerBlockMove(Operator& op) {
  return op.Op(op.target(), op.inputs(), {{"block", op.options<Options>().block_size()}});
}

absl::StatusOr<tensorflow::Blocks> BlocksOf(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, op.ConstantInts(1, "the blocks"));
  if (sizes.empty() || std::ssize(sizes) >= op.rank(0) || std::ranges::min(sizes) < 1) {
    return Invalid("blocks of ", sizes, " do not suit an input of shape ", op.dims(0));
  }
  return tensorflow::Blocks{op.Ints(sizes), std::ssize(sizes), op.rank(0)};
}

Values PadBlockedAxes(Operator& op, Value x, Value pads, const tensorflow::Blocks& blocks) {
  std::vector<int64_t> axes(blocks.count);
  std::iota(axes.begin(), axes.end(), 1);
  return op.Op("Pad", {x, pads, Value(), op.Ints(std::move(axes))});
}

Lowered LowerSpaceToBatch(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const tensorflow::Blocks blocks, BlocksOf(op));
  const Value padded = PadBlockedAxes(op, op.input(0), op.BeginsThenEnds(op.input(2)), blocks);
  return Only(tensorflow::SpaceToBatch(op.builder(), padded, blocks));
}

// A negative pad crops.
Lowered LowerBatchToSpace(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const tensorflow::Blocks blocks, BlocksOf(op));
  const Value whole = tensorflow::BatchToSpace(op.builder(), op.input(0), blocks);
  return PadBlockedAxes(op, whole, op.Op("Neg", {op.BeginsThenEnds(op.input(2))}), blocks);
}

constexpr Lowering kSpatialLowerings[] = {
    {Code::AVERAGE_POOL_2D, 1, 1, LowerPool, "AveragePool"},
    {Code::BATCH_TO_SPACE_ND, 3, 3, LowerBatchToSpace},
    {Code::DEPTH_TO_SPACE, 1, 1, LowerBlockMove<schema::DepthToSpaceOptions>, "DepthToSpace"},
    {Code::L2_POOL_2D, 1, 1, LowerL2Pool},
    {Code::MAX_POOL_2D, 1, 1, LowerPool, "MaxPool"},
    {Code::RESIZE_BILINEAR, 2, 2, LowerResize<schema::ResizeBilinearOptions>, "linear"},
    {Code::RESIZE_NEAREST_NEIGHBOR, 2, 2, LowerResize<schema::ResizeNearestNeighborOptions>,
     "nearest"},
    {Code::SPACE_TO_BATCH_ND, 3, 3, LowerSpaceToBatch},
    {Code::SPACE_TO_DEPTH, 1, 1, LowerBlockMove<schema::SpaceToDepthOptions>, "SpaceToDepth"},
};

}  // namespace

absl::Span<const Lowering> SpatialLowerings() { return kSpatialLowerings; }

}  // namespace troupe::tflite
