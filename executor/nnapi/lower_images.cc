// Operations on images. Those that come channels-first are transposed there and back, and the
// passes cancel the transposes between layers.
#include <utility>
#include <vector>

#include "executor/nnapi/lowering.h"
#include "graph/formats/lowering/tensorflow_ops.h"

namespace troupe::nnapi {
namespace {

// Applies `layer`, which works on channels-last images, to the first input in whichever layout it
// has.
Values InLayout(Operator& op, bool channels_first, absl::FunctionRef<Value(Value)> layer) {
  if (!channels_first) return Only(layer(op.input(0)));
  const Value y = layer(op.builder().Transpose(op.input(0), {0, 2, 3, 1}));
  return Only(op.builder().Transpose(op.AsOutput(y), {0, 3, 1, 2}));
}

// NNAPI lists the width before the height.
std::vector<int64_t> HeightAndWidth(Operator& op, size_t first) {
  const int64_t width = op.Int(first);
  return {op.Int(first + 1), width};
}

// Reads a padding scheme (SAME or VALID) and then the strides, from input `first` on.
Attributes SchemeAndStrides(Operator& op, size_t first) {
  const int64_t scheme = op.Int(first);
  if (scheme != ANEURALNETWORKS_PADDING_SAME && scheme != ANEURALNETWORKS_PADDING_VALID) {
    op.Fail(Invalid("there is no padding scheme ", scheme));
  }
  return {{"padding", scheme == ANEURALNETWORKS_PADDING_SAME ? "same" : "explicit"},
          {"strides", HeightAndWidth(op, first + 1)}};
}

// Reads the left, right, top and bottom padding and then the strides, from input `first` on.
Attributes PadsAndStrides(Operator& op, size_t first) {
  return {{"pads", {op.Int(first + 2), op.Int(first), op.Int(first + 3), op.Int(first + 1)}},
          {"strides", HeightAndWidth(op, first + 4)}};
}

// The parameters of a convolution or a pool, in their order among the inputs: the padding as a
// scheme or as amounts, the strides, `own_count` that are particular to the operation, the
// activation, and optionally the layout and dilations.
struct Sliding {
  Sliding(Operator& op, size_t first, size_t own_count, bool may_dilate) {
    // The two forms of padding differ only in length. The input that follows the shorter form's
    // activation is a bool or absent, whereas in the longer form that input is an int32.
    const bool has_pads = op.type(first + 4 + own_count).dtype == DType::kInt32;
    attributes = has_pads ? PadsAndStrides(op, first) : SchemeAndStrides(op, first);
    own = first + (has_pads ? 6 : 3);
    const size_t rest = own + own_count;
    activation = op.Int(rest);
    channels_first = op.Flag(rest + 1);
    if (op.inputs().size() > rest + (may_dilate ? 4 : 2)) {
      op.Fail(Invalid("it has too many inputs for its form of padding"));
    }
    if (op.has_input(rest + 2)) attributes.Set({"dilations", HeightAndWidth(op, rest + 2)});
  }

  Attributes attributes;
  size_t own;  // The index of the first input that is particular to the operation.
  int64_t activation;
  bool channels_first;
};

Values EmitConv(Operator& op, Sliding sliding, Value weights, int64_t groups) {
  sliding.attributes.Set({"groups", groups});
  return InLayout(op, sliding.channels_first, [&](Value x) {
    return op.Activate(op.Emit("Conv", {x, weights, op.Bias(2)}, sliding.attributes),
                       sliding.activation);
  });
}

Values LowerConv(Operator& op) {
  return EmitConv(op, Sliding(op, 3, 0, /*may_dilate=*/true), op.input(1), 1);
}

Values LowerGroupedConv(Operator& op) {
  const Sliding sliding(op, 3, 1, /*may_dilate=*/false);
  return EmitConv(op, sliding, op.input(1), op.Int(sliding.own));
}

// The weights are [1,H,W,O].
Values LowerDepthwiseConv(Operator& op) {
  const Sliding sliding(op, 3, 1, /*may_dilate=*/true);
  const int64_t multiplier = op.Int(sliding.own);
  if (multiplier < 1) return op.Fail(Invalid("the depth multiplier is ", multiplier));
  if (op.LastSize(1) < 0) return op.Fail(Unsupported("the number of filters must be known"));
  return EmitConv(op, sliding, op.builder().Transpose(op.input(1), {3, 1, 2, 0}),
                  op.LastSize(1) / multiplier);
}

// The height and width in an output's shape.
Value SpatialSizes(Operator& op, Value shape, bool channels_first) {
  return op.Emit("Gather", {shape, channels_first ? op.List({2, 3}) : op.List({1, 2})});
}

// The form with a padding scheme also has the output's shape as an input. The form with explicit
// padding does not.
Values LowerTransposeConv(Operator& op) {
  const size_t count = op.inputs().size();
  const bool has_pads = count > 9;
  const bool channels_first = op.Flag(count - 1);
  const Attributes attributes = has_pads ? PadsAndStrides(op, 3) : SchemeAndStrides(op, 4);
  const Value sizes = has_pads ? Value() : SpatialSizes(op, op.input(3), channels_first);
  return InLayout(op, channels_first, [&](Value x) {
    const Value y = op.Emit("ConvTranspose", {x, op.input(1), op.Bias(2), sizes}, attributes);
    return op.Activate(y, op.Int(count - 2));
  });
}

// The inputs are the output's shape, the weights and x.
Values LowerTransposeConvEx(Operator& op) {
  const Value sizes = SpatialSizes(op, op.input(0), false);
  return op.Emit("ConvTranspose", {op.input(2), op.input(1), Value(), sizes},
                 SchemeAndStrides(op, 3));
}

Values LowerPool(Operator& op) {
  Sliding sliding(op, 1, 2, /*may_dilate=*/false);
  sliding.attributes.Set({"window", HeightAndWidth(op, sliding.own)});
  return InLayout(op, sliding.channels_first, [&](Value x) {
    const bool is_l2 = op.target() == "L2";
    if (is_l2) x = op.Emit("Square", {x});
    x = op.Emit(is_l2 ? "AveragePool" : op.target(), {x}, sliding.attributes);
    return op.Activate(is_l2 ? op.Emit("Sqrt", {x})[0] : x, sliding.activation);
  });
}

// The output's height and width. Scales serve only to choose them; pixels are then placed by the
// ratio of the sizes, and not by the scales.
Value ResizedSizes(Operator& op, Value x) {
  GraphBuilder& builder = op.builder();
  const Value given =
      builder.Concat({builder.Reshape(op.input(2), {1}), builder.Reshape(op.input(1), {1})}, 0);
  if (op.type(1).dtype != DType::kFloat32) return given;
  return op.AsInt32(builder.Mul(builder.Cast(op.Sizes(x, 1, 3), DType::kFloat32), given));
}

Values LowerResize(Operator& op) {
  if (op.Flag(4) && op.Flag(5)) {
    return op.Fail(Invalid("align_corners and half_pixel_centers exclude each other"));
  }
  const absl::StatusOr<Attributes> attributes =
      tensorflow::ResizeAttributes(op.target(), op.Flag(4), op.Flag(5));
  if (!attributes.ok()) return op.Fail(attributes.status());
  return InLayout(op, op.Flag(3), [&](Value x) {
    return op.Emit("Resize", {x, ResizedSizes(op, x)}, *attributes);
  });
}

Values LowerBlockMove(Operator& op) {
  return InLayout(op, op.Flag(2), [&](Value x) {
    return op.Emit(op.target(), {x}, {{"block", op.Int(1)}});
  });
}

tensorflow::Blocks BlocksOf(Operator& op) {
  return {.sizes = op.AsList(op.input(1)), .count = 2, .rank = 4};
}

Values LowerSpaceToBatch(Operator& op) {
  return InLayout(op, op.Flag(3), [&](Value x) {
    const Value padded = op.Emit("Pad", {x, op.Pads(2), Value(), op.List({1, 2})});
    return tensorflow::SpaceToBatch(op.builder(), padded, BlocksOf(op));
  });
}

Values LowerBatchToSpace(Operator& op) {
  return InLayout(op, op.Flag(2),
                  [&](Value x) { return tensorflow::BatchToSpace(op.builder(), x, BlocksOf(op)); });
}

struct Moments {
  Value mean;
  Value variance;
};

Moments MomentsOver(Operator& op, Value x, std::vector<int64_t> axes) {
  const Value list = op.List(std::move(axes));
  const Value mean = op.Emit("ReduceMean", {x, list}, {{"keep_dims", true}});
  const Value squares = op.Emit("SquaredDifference", {x, mean});
  return {mean, op.Emit("ReduceMean", {squares, list}, {{"keep_dims", true}})};
}

// Inputs 1 and 2 are the scale and the offset.
Value Standardize(Operator& op, Value x, const Moments& moments, Value epsilon) {
  GraphBuilder& builder = op.builder();
  const Value factor =
      builder.Mul(op.Emit("Rsqrt", {builder.Add(moments.variance, epsilon)}), op.input(1));
  return builder.Add(builder.Mul(builder.Sub(x, moments.mean), factor), op.input(2));
}

Values LowerInstanceNorm(Operator& op) {
  return InLayout(op, op.Flag(4), [&](Value x) {
    return Standardize(op, x, MomentsOver(op, x, {1, 2}), op.input(3));
  });
}

// After x, the scale and the offset come the mean, the variance, a flag to compute those two from x
// instead, the layout's name and epsilon.
Values LowerBatchNorm(Operator& op) {
  return InLayout(op, op.String(6) == "NCHW", [&](Value x) {
    const Moments moments =
        op.Flag(5) ? MomentsOver(op, x, {0, 1, 2}) : Moments{op.input(3), op.input(4)};
    return Standardize(op, x, moments, op.input(7));
  });
}

constexpr Lowering kImageLowerings[] = {
    {TROUPE_NN(AVERAGE_POOL_2D), 7, 11, LowerPool, "AveragePool"},
    {TROUPE_NN(BATCH_TO_SPACE_ND), 2, 3, LowerBatchToSpace},
    {TROUPE_NN(CONV_2D), 7, 13, LowerConv},
    {TROUPE_NN(DEPTH_TO_SPACE), 2, 3, LowerBlockMove, "DepthToSpace"},
    {TROUPE_NN(DEPTHWISE_CONV_2D), 8, 14, LowerDepthwiseConv},
    {TROUPE_NN(FUSED_BATCH_NORM_V3_EX), 8, 8, LowerBatchNorm},
    {TROUPE_NN(GROUPED_CONV_2D), 9, 12, LowerGroupedConv},
    {TROUPE_NN(INSTANCE_NORMALIZATION), 5, 5, LowerInstanceNorm},
    {TROUPE_NN(L2_POOL_2D), 7, 11, LowerPool, "L2"},
    {TROUPE_NN(MAX_POOL_2D), 7, 11, LowerPool, "MaxPool"},
    {TROUPE_NN(RESIZE_BILINEAR), 3, 6, LowerResize, "linear"},
    {TROUPE_NN(RESIZE_NEAREST_NEIGHBOR), 4, 6, LowerResize, "nearest"},
    {TROUPE_NN(SPACE_TO_BATCH_ND), 3, 4, LowerSpaceToBatch},
    {TROUPE_NN(SPACE_TO_DEPTH), 2, 3, LowerBlockMove, "SpaceToDepth"},
    {TROUPE_NN(TRANSPOSE_CONV_2D), 9, 11, LowerTransposeConv},
    {TROUPE_NN(TRANSPOSE_CONV_EX), 6, 6, LowerTransposeConvEx},
};

}  // namespace

absl::Span<const Lowering> ImageLowerings() { return kImageLowerings; }

}  // namespace troupe::nnapi
