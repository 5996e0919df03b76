// Operations that move, make or measure tensors.
#include <vector>

#include "executor/nnapi/lowering.h"
#include "graph/formats/lowering/tensorflow_ops.h"

namespace troupe::nnapi {
namespace {

Values LowerExpandDims(Operator& op) {
  return op.Emit("Unsqueeze", {op.input(0), op.AsList(op.input(1))});
}

Values LowerTranspose(Operator& op) {
  if (!op.has_input(1)) return op.Emit("Transpose", {op.input(0)});
  return Only(op.builder().Transpose(op.input(0), op.Ints(1)));
}

Values LowerConcatenation(Operator& op) {
  const size_t count = op.inputs().size() - 1;
  return op.Emit("Concat", op.inputs().first(count), {{"axis", op.Int(count)}});
}

Values LowerPack(Operator& op) {
  return Only(tensorflow::Stack(op.builder(), op.inputs().subspan(1), op.Int(0)));
}

// The tensors are followed by their number and the axis.
Values LowerPackEx(Operator& op) {
  const size_t count = op.inputs().size() - 2;
  return Only(tensorflow::Stack(op.builder(), op.inputs().first(count), op.Int(count + 1)));
}

Values SplitEvenly(Operator& op, int64_t axis, int64_t count) {
  return op.Emit("Split", {op.input(0)}, {{"axis", axis}, {"count", count}});
}

Values LowerSplit(Operator& op) { return SplitEvenly(op, op.Int(1), op.Int(2)); }

Values LowerSplitV(Operator& op) {
  return op.Emit("Split", op.inputs().first(2), {{"axis", op.Int(2)}, {"count", op.num_outputs()}});
}

Values LowerUnpack(Operator& op) {
  return tensorflow::Unstack(op.builder(), op.input(0), op.Int(2), op.Int(1));
}

// The axis is split into groups, which are stacked on a new axis just after it. Restoring the shape
// then interleaves them.
Values LowerChannelShuffle(Operator& op) {
  const int64_t axis = op.Int(2);
  const Value dealt =
      tensorflow::Stack(op.builder(), SplitEvenly(op, axis, op.Int(1)), axis < 0 ? axis : axis + 1);
  return op.Emit("Reshape", {dealt, op.Sizes(op.input(0), 0)});
}

// Troupe's Gather counts a negative index from the end, but in NNAPI it is an error. So it is
// replaced by an index that is always out of range.
Values GatherFromStart(Operator& op, Value data, Value indices, int64_t axis) {
  const auto constant = [&](int32_t number) {
    return op.builder().Constant(Tensor::Scalar(number));
  };
  const Value is_negative = op.Emit("Less", {indices, constant(0)});
  const Value checked = op.Emit("Select", {is_negative, constant(INT32_MIN), indices});
  return op.Emit("Gather", {data, checked}, {{"axis", axis}});
}

Values LowerGather(Operator& op) {
  return GatherFromStart(op, op.input(0), op.input(2), op.Int(1));
}

Values LowerEmbeddingLookup(Operator& op) {
  return GatherFromStart(op, op.input(1), op.input(0), 0);
}

Values LowerSlice(Operator& op) {
  const Value starts = op.AsList(op.input(1));
  return Only(tensorflow::Slice(op.builder(), op.input(0), starts, op.AsList(op.input(2))));
}

Values LowerStridedSlice(Operator& op) {
  const auto mask = [&](size_t index) { return static_cast<int32_t>(op.Int(index)); };
  const absl::StatusOr<Value> y = tensorflow::StridedSlice(op.builder(), op.input(0),
                                                           {.starts = op.AsList(op.input(1)),
                                                            .ends = op.AsList(op.input(2)),
                                                            .steps = op.Ints(3),
                                                            .open_start_mask = mask(4),
                                                            .open_end_mask = mask(5),
                                                            .index_mask = mask(6)});
  return y.ok() ? op.Emit("Identity", {*y}) : op.Fail(y.status());
}

Values LowerReverse(Operator& op) {
  return Only(tensorflow::Reverse(op.builder(), op.input(0), op.AsList(op.input(1))));
}

// For a quantised tensor, the padding value is an int32 that gives the stored integer itself.
Values LowerPad(Operator& op) {
  const Value value = op.has_input(2) ? op.builder().Cast(op.input(2), op.type(0).dtype) : Value();
  return op.Emit("Pad", {op.input(0), op.Pads(1), value});
}

Values LowerMirrorPad(Operator& op) {
  const int64_t mode = op.Int(2);
  if (mode != 0 && mode != 1) return op.Fail(Invalid("there is no mode ", mode));
  return op.Emit("Pad", {op.input(0), op.Pads(1)}, {{"mode", mode == 0 ? "reflect" : "symmetric"}});
}

// Inputs 1 and 2 say how many diagonals to keep below and above the main one. A negative number
// keeps all.
Values LowerMatrixBandPart(Operator& op) {
  const auto diagonal = [&](int64_t count, int sign) {
    return op.builder().Constant(Tensor::Scalar<int64_t>(sign * (count < 0 ? INT32_MAX : count)));
  };
  const Value upper = op.Emit("Trilu", {op.input(0), diagonal(op.Int(1), -1)});
  return op.Emit("Trilu", {upper, diagonal(op.Int(2), 1)}, {{"lower", true}});
}

Values LowerFill(Operator& op) { return op.Emit("Expand", {op.input(1), op.input(0)}); }

Values LowerZerosLike(Operator& op) {
  const TensorType type = op.type(0);
  const Value zero = op.builder().Cast(op.builder().Constant(0.0f),
                                       type.quantization ? DType::kFloat32 : type.dtype);
  return op.Emit("Expand", {zero, op.Sizes(op.input(0), 0)});
}

Values LowerOneHot(Operator& op) {
  return Only(tensorflow::OneHot(op.builder(), op.input(0), op.input(1), op.input(2), op.input(3),
                                 op.IntOr(4, -1)));
}

Values LowerShape(Operator& op) { return op.AsInt32(op.Sizes(op.input(0), 0)); }

Values LowerRank(Operator& op) { return op.AsInt32(op.Emit("Size", {op.Sizes(op.input(0), 0)})); }

constexpr Lowering kMovementLowerings[] = {
    {TROUPE_NN(BROADCAST_TO_EX), 2, 2, LowerDirectly, "Expand"},
    {TROUPE_NN(CHANNEL_SHUFFLE), 3, 3, LowerChannelShuffle},
    {TROUPE_NN(CONCATENATION), 2, kAnyNumber, LowerConcatenation},
    {TROUPE_NN(EMBEDDING_LOOKUP), 2, 2, LowerEmbeddingLookup},
    {TROUPE_NN(EXPAND_DIMS), 2, 2, LowerExpandDims},
    {TROUPE_NN(FILL), 2, 2, LowerFill},
    {TROUPE_NN(FILL_EX), 2, 2, LowerFill},
    {TROUPE_NN(GATHER), 3, 3, LowerGather},
    {TROUPE_NN(MATRIX_BAND_PART_EX), 3, 3, LowerMatrixBandPart},
    {TROUPE_NN(MIRROR_PAD), 3, 3, LowerMirrorPad},
    {TROUPE_NN(ONE_HOT_EX), 4, 5, LowerOneHot},
    {TROUPE_NN(PACK), 2, kAnyNumber, LowerPack},
    {TROUPE_NN(PACK_EX), 3, kAnyNumber, LowerPackEx},
    {TROUPE_NN(PAD), 2, 2, LowerPad},
    {TROUPE_NN(PAD_V2), 3, 3, LowerPad},
    {TROUPE_NN(RANGE_EX), 3, 3, LowerDirectly, "Range"},
    {TROUPE_NN(RANK), 1, 1, LowerRank},
    {TROUPE_NN(RESHAPE), 2, 2, LowerDirectly, "Reshape"},
    {TROUPE_NN(REVERSE), 2, 2, LowerReverse},
    {TROUPE_NN(REVERSE_EX), 2, 2, LowerReverse},
    {TROUPE_NN(SHAPE_EX), 1, 1, LowerShape},
    {TROUPE_NN(SLICE), 3, 3, LowerSlice},
    {TROUPE_NN(SPLIT), 3, 3, LowerSplit},
    {TROUPE_NN(SPLIT_V_EX), 3, 4, LowerSplitV},
    {TROUPE_NN(SQUEEZE), 1, 2, LowerDirectly, "Squeeze"},
    {TROUPE_NN(STRIDED_SLICE), 7, 7, LowerStridedSlice},
    {TROUPE_NN(TILE), 2, 2, LowerDirectly, "Tile"},
    {TROUPE_NN(TRANSPOSE), 1, 2, LowerTranspose},
    {TROUPE_NN(UNPACK_EX), 3, 3, LowerUnpack},
    {TROUPE_NN(ZEROS_LIKE_EX), 1, 1, LowerZerosLike},
};

}  // namespace

absl::Span<const Lowering> MovementLowerings() { return kMovementLowerings; }

}  // namespace troupe::nnapi
