// Slicing and padding. Bounds may be computed by the model, so the arithmetic on them is done by
// nodes; inference follows it wherever the bounds are known.
#include <bit>
#include <cstdint>
#include <vector>

#include "graph/formats/tflite/lowering.h"

namespace troupe::tflite {
namespace {

using schema::Code;

// Slice clamps these to the ends of an axis.
constexpr int64_t kPastLast = INT64_MAX;
constexpr int64_t kBeforeFirst = INT64_MIN;

Value SelectNegative(Operator& op, Value x, Value if_negative, Value otherwise) {
  return op.Emit("Select", {op.Emit("Less", {x, op.Ints({0})}), if_negative, otherwise});
}

// The end of `lengths` elements from `starts`. Counting up from a negative start must not wrap
// round to the beginning of the axis.
Value EndsAfter(Operator& op, Value starts, Value lengths) {
  const Value ends = op.builder().Add(starts, lengths);
  return SelectNegative(op, starts, SelectNegative(op, ends, ends, op.Ints({kPastLast})), ends);
}

// A size of -1 takes the rest of the axis.
Lowered LowerSlice(Operator& op) {
  const Value starts = op.AsList(op.input(1));
  const Value sizes = op.AsList(op.input(2));
  const Value ends =
      SelectNegative(op, sizes, op.Ints({kPastLast}), op.builder().Add(starts, sizes));
  return op.Emit("Slice", {op.input(0), starts, ends});
}

// STRIDED_SLICE's masks, read as a NumPy subscript. Axes after an ellipsis count from the end, so
// the rank need not be known.
struct Subscript {
  // For each entry that slices an axis.
  std::vector<int64_t> entries, axes, steps;
  std::vector<bool> open_start, open_end, single;
  std::vector<int64_t> first, last;  // What an open start and an open end stand for.

  std::vector<int64_t> dropped;   // Axes of the input.
  std::vector<int64_t> inserted;  // Axes of the output.
};

absl::StatusOr<Subscript> ReadSubscript(const schema::StridedSliceOptions& options,
                                        const std::vector<int64_t>& strides) {
  const auto count = static_cast<int>(strides.size());
  const uint32_t all = (uint32_t{1} << count) - 1;
  const uint32_t ellipsis = options.ellipsis_mask() & all;
  const uint32_t added = options.new_axis_mask() & all & ~ellipsis;
  const uint32_t shrunk = options.shrink_axis_mask() & all & ~ellipsis & ~added;
  if (std::popcount(ellipsis) > 1) return Invalid("there is more than one ellipsis");

  Subscript subscript;
  int input_axis = 0;
  int output_axis = 0;
  for (int i = 0; i < count; ++i) {
    const uint32_t bit = uint32_t{1} << i;
    if (ellipsis & bit) {
      input_axis = -std::popcount((all & ~added) >> (i + 1));
      output_axis = -std::popcount((all & ~shrunk) >> (i + 1));
      continue;
    }
    if (added & bit) {
      subscript.inserted.push_back(output_axis++);
      continue;
    }
    if (shrunk & bit) {
      subscript.dropped.push_back(input_axis);
    } else {
      ++output_axis;
    }
    subscript.entries.push_back(i);
    subscript.axes.push_back(input_axis++);
    subscript.steps.push_back(shrunk & bit ? 1 : strides[i]);
    subscript.open_start.push_back((options.begin_mask() & bit) != 0);
    subscript.open_end.push_back((options.end_mask() & bit) != 0);
    subscript.single.push_back((shrunk & bit) != 0);
    subscript.first.push_back(strides[i] > 0 ? 0 : -1);
    subscript.last.push_back(strides[i] > 0 ? kPastLast : kBeforeFirst);
  }
  return subscript;
}

Value EmitSubscriptSlice(Operator& op, const Subscript& subscript, bool ends_are_lengths) {
  const auto bounds_in = [&](int input) -> Value {
    return op.Emit("Gather", {op.AsList(op.input(input)), op.Ints(subscript.entries)});
  };
  const auto where = [&](const std::vector<bool>& mask, Value chosen, Value otherwise) -> Value {
    return op.Emit("Select", {op.builder().Constant(Tensor::FromVector(mask)), chosen, otherwise});
  };
  const Value starts = where(subscript.open_start, op.Ints(subscript.first), bounds_in(1));
  Value ends = ends_are_lengths ? EndsAfter(op, starts, bounds_in(2)) : bounds_in(2);
  ends = where(subscript.open_end, op.Ints(subscript.last), ends);
  if (!subscript.dropped.empty()) {
    ends = where(subscript.single, EndsAfter(op, starts, op.Ints({1})), ends);
  }
  return op.Emit("Slice",
                 {op.input(0), starts, ends, op.Ints(subscript.axes), op.Ints(subscript.steps)});
}

Lowered LowerStridedSlice(Operator& op) {
  const auto& options = op.options<schema::StridedSliceOptions>();
  TROUPE_ASSIGN_OR_RETURN(const std::vector<int64_t> strides, op.ConstantInts(3, "the strides"));
  TROUPE_ASSIGN_OR_RETURN(const Subscript subscript, ReadSubscript(options, strides));
  Value x = op.input(0);
  if (!subscript.entries.empty()) x = EmitSubscriptSlice(op, subscript, options.offset());
  if (!subscript.dropped.empty()) x = op.Emit("Squeeze", {x, op.Ints(subscript.dropped)});
  if (!subscript.inserted.empty()) x = op.Emit("Unsqueeze", {x, op.Ints(subscript.inserted)});
  return Only(x);
}

Lowered LowerReverse(Operator& op) {
  const Value axes = op.AsList(op.input(1));
  const Value count = op.Emit("Shape", {axes});
  const Value backwards = op.Filled(op.Ints({-1}), count);
  const Value ends = op.Filled(op.Ints({kBeforeFirst}), count);
  return op.Emit("Slice", {op.input(0), backwards, ends, axes, backwards});
}

Lowered LowerPad(Operator& op) {
  return op.Emit("Pad", {op.input(0), op.BeginsThenEnds(op.input(1)), op.input(2)});
}

Lowered LowerMirrorPad(Operator& op) {
  const schema::MirrorPadMode mode = op.options<schema::MirrorPadOptions>().mode();
  if (mode != schema::MirrorPadMode::REFLECT && mode != schema::MirrorPadMode::SYMMETRIC) {
    return Invalid("unknown mode ", static_cast<int>(mode));
  }
  return op.Emit("Pad", {op.input(0), op.BeginsThenEnds(op.input(1))},
                 {{"mode", mode == schema::MirrorPadMode::REFLECT ? "reflect" : "symmetric"}});
}

// The update is moved as far as it must be to fit.
Lowered LowerDynamicUpdateSlice(Operator& op) {
  const Value update_shape = op.Emit("Shape", {op.input(1)});
  const Value room = op.builder().Sub(op.Emit("Shape", {op.input(0)}), update_shape);
  const Value before = op.Emit("Min", {op.builder().Relu(op.AsList(op.input(2))), room});
  const Value pads = op.builder().Concat({before, op.builder().Sub(room, before)}, 0);
  const Value covered = op.Emit("Pad", {op.Filled(op.Scalar(1, DType::kBool), update_shape), pads});
  return op.Emit("Select", {covered, op.Emit("Pad", {op.input(1), pads}), op.input(0)});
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
