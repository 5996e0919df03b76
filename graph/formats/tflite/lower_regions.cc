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

// The start indices are clamped so that the whole update lies within the tensor.
Lowered LowerDynamicUpdateSlice(Operator& op) {
  const Value update_shape = op.Op("Shape", {op.input(1)});
  const Value room = op.Sub(op.Op("Shape", {op.input(0)}), update_shape);
  const Value before = op.Op("Min", {op.builder().Relu(op.AsList(op.input(2))), room});
  const Value pads = op.Concat({before, op.Sub(room, before)}, 0);
  const Value covered = op.Op("Pad", {op.Filled(op.Number(1, DType::kBool), update_shape), pads});
  return op.Op("Select", {covered, op.Op("Pad", {op.input(1), pads}), op.input(0)});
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
