// Slicing and padding.
#include <cstdint>
#include <vector>

#include "graph/formats/lowering/tensorflow_ops.h"
#include "graph/formats/tflite/lowering.h"

namespace troupe::tflite {
namespace {

using schema::Code;

Lowered LowerSlice(Operator& op) {
  const Value starts = op.AsList(op.input(1));
  return Only(tensorflow::Slice(op.builder(), op.input(0), starts, op.AsList(op.input(2))));
}

Lowered LowerStridedSlice(Operator& op) {
  const auto& options = op.options<schema::StridedSliceOptions>();
  tensorflow::Subscript subscript = {.starts = op.AsList(op.input(1)),
                                     .ends = op.AsList(op.input(2)),
                                     .open_start_mask = options.begin_mask(),
                                     .open_end_mask = options.end_mask(),
                                     .index_mask = options.shrink_axis_mask(),
                                     .new_axis_mask = options.new_axis_mask(),
                                     .ellipsis_mask = options.ellipsis_mask(),
                                     .ends_are_lengths = options.offset()};
  TROUPE_ASSIGN_OR_RETURN(subscript.steps, op.ConstantInts(3, "the strides"));
  TROUPE_ASSIGN_OR_RETURN(const Value y,
                          tensorflow::StridedSlice(op.builder(), op.input(0), subscript));
  return Only(y);
}

Lowered LowerReverse(Operator& op) {
  return Only(tensorflow::Reverse(op.builder(), op.input(0), op.AsList(op.input(1))));
}

Lowered LowerPad(Operator& op) {
  return op.Op("Pad", {op.input(0), op.BeginsThenEnds(op.input(1)), op.input(2)});
}

Lowered LowerMirrorPad(Operator& op) {
  const schema::MirrorPadMode mode = op.options<schema::MirrorPadOptions>().mode();
  if (mode != schema::MirrorPadMode::REFLECT && mode != schema::MirrorPadMode::SYMMETRIC) {
    return Invalid("unknown mode ", static_cast<int>(mode));
  }
  return op.Op("Pad", {op.input(0), op.BeginsThenEnds(op.input(1))},
               {{"mode", mode == schema::MirrorPadMode::REFLECT ? "reflect" : "symmetric"}});
}

// The start indices are clamped so that the whole update lies within the tensor. As a scatter, it
// can update a variable in place.
Lowered LowerDynamicUpdateSlice(Operator& op) {
  const int rank = op.rank(0);
  const Value shape = op.ShapeOf(op.input(0));
  const Value update = op.OfRank(op.input(1), rank);
  const Value room = op.Sub(shape, op.ShapeOf(update));
  const Value starts = op.Op("Min", {op.builder().Relu(op.AsList(op.input(2))), room});
  Value places = op.Index(0);
  for (int axis = 0; axis < rank; ++axis) {
    const Value along =
        op.Add(op.Iota(op.SizeOf(update, axis)), op.Gather(starts, op.Index(axis), 0));
    places = op.Add(op.Mul(places, op.SizeOf(op.input(0), axis)), op.AlongAxis(along, rank, axis));
  }
  places = op.Checked(places, op.Op("GreaterEqual", {room, op.Index(0)}),
                      "the update is larger than the operand");
  const auto flat = [&](Value x) { return op.Regroup(x, {-1}); };
  return Only(
      op.Reshape(op.Op("ScatterElements", {flat(op.input(0)), flat(places), flat(update)}), shape));
}

constexpr Lowering kRegionLowerings[] = {
    {Code::DYNAMIC_UPDATE_SLICE, 3, 3, LowerDynamicUpdateSlice},
    {Code::MIRROR_PAD, 2, 2, LowerMirrorPad},
    {Code::PAD, 2, 3, LowerPad},
    {Code::PADV2, 2, 3, LowerPad},
    {Code::REVERSE_V2, 2, 2, LowerReverse},
    {Code::SLICE, 3, 3, LowerSlice},
    {Code::STRIDED_SLICE, 4, 4, LowerStridedSlice},
};

}  // namespace

absl::Span<const Lowering> RegionLowerings() { return kRegionLowerings; }

}  // namespace troupe::tflite
