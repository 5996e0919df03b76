// Pooling, resizing and moving blocks of pixels.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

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
  return op.Emit(pool, {x}, std::move(attributes))[0];
}

Lowered LowerPool(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const Value pooled, EmitPool(op, op.target(), op.input(0)));
  return op.Activate(pooled, op.options<schema::Pool2DOptions>().activation());
}

Lowered LowerL2Pool(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const Value mean,
                          EmitPool(op, "AveragePool", op.Emit("Square", op.inputs())));
  return op.Activate(op.Emit("Sqrt", {mean}), op.options<schema::Pool2DOptions>().activation());
}

template <class Options>
Lowered LowerResize(Operator& op) {
  const auto& options = op.options<Options>();
  if (options.align_corners() && options.half_pixel_centers()) {
    return Invalid("align_corners and half_pixel_centers exclude each other");
  }
  const bool nearest = op.target() == "nearest";
  const char* coordinates = options.align_corners() ? "align_corners" : "asymmetric";
  if (options.half_pixel_centers()) coordinates = nearest ? "tf_half_pixel_for_nn" : "half_pixel";
  Attributes attributes = {
      {"axes", {1, 2}}, {"mode", std::string(op.target())}, {"coordinates", coordinates}};
  if (nearest) {
    attributes.Set({"rounding", options.align_corners() ? "round_prefer_ceil" : "floor"});
  }
  return op.Emit("Resize", op.inputs(), std::move(attributes));
}

template <class Options>
Lowered LowerBlockMove(Operator& op) {
  return op.Emit(op.target(), op.inputs(), {{"block", op.options<Options>().block_size()}});
}

// What SPACE_TO_BATCH_ND and its inverse share. With two blocked axes they transpose between
// [N, H, block_h, W, block_w, rest...] and [block_h, block_w, N, H, W, rest...].
struct BatchBlocks {
  static absl::StatusOr<BatchBlocks> Of(Operator& op) {
    TROUPE_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, op.ConstantInts(1, "the blocks"));
    const auto count = std::ssize(sizes);
    if (count == 0 || count >= op.rank(0) || std::ranges::min(sizes) < 1) {
      return Invalid("blocks of ", sizes, " do not suit an input of shape ", op.dims(0));
    }
    BatchBlocks blocks = {.count = count, .sizes = op.Ints(sizes)};
    for (int64_t i = 0; i < count; ++i) {
      blocks.axes.push_back(i + 1);
      blocks.to_batch.push_back(2 * i + 2);
    }
    blocks.to_batch.push_back(0);
    for (int64_t i = 0; i < count; ++i) blocks.to_batch.push_back(2 * i + 1);
    for (int64_t i = 2 * count + 1; i < op.rank(0) + count; ++i) blocks.to_batch.push_back(i);
    blocks.to_space.resize(blocks.to_batch.size());
    for (size_t i = 0; i < blocks.to_batch.size(); ++i) blocks.to_space[blocks.to_batch[i]] = i;
    return blocks;
  }

  Value SpatialSizes(Operator& op, Value x) const {
    return op.Emit("Shape", {x}, {{"start", 1}, {"end", count + 1}});
  }
  // `x` reshaped to the `leading` sizes, followed by those of the input's unblocked axes.
  Value Regroup(Operator& op, Value x, std::vector<Value> leading) const {
    leading.push_back(op.Emit("Shape", {op.input(0)}, {{"start", count + 1}}));
    return op.Emit("Reshape", {x, op.builder().Concat(leading, 0)});
  }

  int64_t count;
  Value sizes;
  std::vector<int64_t> axes, to_batch, to_space;
};

Lowered LowerSpaceToBatch(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const BatchBlocks blocks, BatchBlocks::Of(op));
  const Value padded =
      op.Emit("Pad", {op.input(0), op.BeginsThenEnds(op.input(2)), Value(), op.Ints(blocks.axes)});
  const Value outer = op.builder().Div(blocks.SpatialSizes(op, padded), blocks.sizes);
  std::vector<Value> split = {op.Emit("Shape", {padded}, {{"end", 1}})};
  for (int64_t i = 0; i < blocks.count; ++i) {
    split.push_back(op.Part(outer, i, i + 1));
    split.push_back(op.Part(blocks.sizes, i, i + 1));
  }
  const Value moved = op.builder().Transpose(blocks.Regroup(op, padded, split), blocks.to_batch);
  return Only(blocks.Regroup(op, moved, {op.Ints({-1}), outer}));
}

// A negative pad crops.
Lowered LowerBatchToSpace(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const BatchBlocks blocks, BatchBlocks::Of(op));
  const Value outer = blocks.SpatialSizes(op, op.input(0));
  const Value split = blocks.Regroup(op, op.input(0), {blocks.sizes, op.Ints({-1}), outer});
  const Value whole = blocks.Regroup(op, op.builder().Transpose(split, blocks.to_space),
                                     {op.Ints({-1}), op.builder().Mul(outer, blocks.sizes)});
  const Value pads = op.Emit("Neg", {op.BeginsThenEnds(op.input(2))});
  return op.Emit("Pad", {whole, pads, Value(), op.Ints(blocks.axes)});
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
