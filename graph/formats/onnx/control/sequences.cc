#include "graph/formats/onnx/control/sequences.h"

#include <algorithm>
#include <climits>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/status.h"

namespace troupe::onnx {
namespace {

// The most slices that are made into a list where nothing else will do. Each adds nodes to the
// graph.
constexpr int64_t kMaxUnrolledSlices = 4096;

Value Flat(Emitter& e, Value x) { return e.Reshape(x, e.AsSize(e.Op("Size", {x}))); }
Value SumOfAll(Emitter& e, Value vector) { return e.Reduce("ReduceSum", vector, e.Ints({0})); }
Value ProductOfAll(Emitter& e, Value vector) { return e.Reduce("ReduceProd", vector, e.Ints({0})); }

Value SumsBefore(Emitter& e, Value vector) {
  return e.Op("CumSum", {vector, e.Index(0)}, {{"exclusive", true}});
}

// The part of a shape before `axis`, and that after it. Of a matrix of shapes, those columns.
Value Before(Emitter& e, Value shape, int64_t axis) {
  return e.Slice(shape, -1, e.Ints({0}), e.Ints({axis}));
}
Value After(Emitter& e, Value shape, int64_t axis) {
  return e.Slice(shape, -1, e.Ints({axis == -1 ? INT64_MAX : axis + 1}), e.Ints({INT64_MAX}));
}

// Some matrices of `rows` rows and the given `widths` lie one after another in a vector. This gives
// the place in that vector of each element of the matrix that has them side by side.
Value PlacesSideBySide(Emitter& e, Value rows, Value widths) {
  const Value starts = SumsBefore(e, widths);
  const Value total = SumOfAll(e, widths);
  const Value ends_here =
      e.Op("ScatterElements",
           {e.Op("Expand", {e.Index(0), e.Add(total, e.Index(1))}), e.Add(starts, widths),
            e.Op("Expand", {e.Index(1), e.ShapeOf(widths)})},
           {{"reduction", "add"}});
  const Value owner = e.Slice(e.Op("CumSum", {ends_here, e.Index(0)}), 0, e.Ints({0}), total);
  const Value first_row =
      e.Add(e.Iota(total), e.Mul(e.Gather(starts, owner, 0), e.Sub(rows, e.Index(1))));
  return e.Add(first_row, e.Mul(e.Unsqueeze(e.Iota(rows), {1}), e.Gather(widths, owner, 0)));
}

Datum Ragged(Value elements, Value shapes, std::optional<int> item_rank) {
  Datum ragged(Datum::Form::kRagged, {elements, shapes});
  ragged.item_rank = item_rank;
  return ragged;
}

Datum RaggedFromList(Emitter& e, const Datum& list) {
  if (list.parts.empty()) {
    const auto empty = [&](DType dtype, Shape shape) {
      return e.Constant(Tensor::Zeros(dtype, std::move(shape)).value_or(Tensor()));
    };
    return Ragged(empty(list.item_dtype, {0}), empty(DType::kInt64, {0, 0}), std::nullopt);
  }
  ValueList elements;
  ValueList shapes;
  for (const Value item : list.parts) {
    elements.push_back(Flat(e, item));
    shapes.push_back(e.Unsqueeze(e.ShapeOf(item), {0}));
  }
  return Ragged(e.Concat(elements), e.Concat(shapes), e.RankOf(list.parts[0]));
}

Datum RaggedFromSlices(Emitter& e, const Datum& slices) {
  const Value whole = slices.parts[0];
  const bool drops_axis = slices.is_stack();
  const Value count = drops_axis ? e.SizeOf(whole, slices.axis) : e.ShapeOf(slices.parts[2]);
  const Value one_column = e.Concat({count, e.Ints({1})});
  const Value lengths = drops_axis ? e.Op("Expand", {e.Index(1), count}) : slices.parts[2];
  const Value before = Before(e, e.ShapeOf(whole), slices.axis);
  const Value after = After(e, e.ShapeOf(whole), slices.axis);
  ValueList columns = {e.Op("Expand", {before, one_column}), e.Op("Expand", {after, one_column})};
  if (!drops_axis) columns.insert(columns.begin() + 1, e.Reshape(lengths, one_column));

  Value elements = Flat(e, whole);
  if (slices.axis != 0) {
    const Value places =
        PlacesSideBySide(e, ProductOfAll(e, before), e.Mul(lengths, ProductOfAll(e, after)));
    elements = e.Op("ScatterElements", {elements, Flat(e, places), elements});
  }
  std::optional<int> rank = e.RankOf(whole);
  if (rank && drops_axis) --*rank;
  return Ragged(elements, e.Concat(columns, 1), rank);
}

}  // namespace

// An empty sequence's matrix of shapes has no columns, so a loop or a branch forgets their number.
Value ShapesOf(Emitter& e, const Datum& ragged) {
  const Value shapes = ragged.parts[1];
  if (!ragged.item_rank) return shapes;
  return e.Reshape(shapes, e.Concat({e.SizeOf(shapes, 0), e.Ints({*ragged.item_rank})}));
}

Datum Subsequence(Emitter& e, const Datum& ragged, Value begin, Value end) {
  const Value sizes = e.Reduce("ReduceProd", ragged.parts[1], e.Ints({1}), /*keep_dims=*/false);
  const auto offset = [&](Value item) { return SumOfAll(e, e.Slice(sizes, 0, e.Ints({0}), item)); };
  return Ragged(e.Slice(ragged.parts[0], 0, offset(begin), offset(end)),
                e.Slice(ragged.parts[1], 0, begin, end), ragged.item_rank);
}

Value LengthOf(Emitter& e, const Datum& sequence) {
  if (sequence.form == Datum::Form::kList) return e.Ints({std::ssize(sequence.parts)});
  if (sequence.is_stack()) return e.SizeOf(sequence.parts[0], sequence.axis);
  return e.SizeOf(sequence.parts[1], 0);
}

std::pair<Value, Value> SplitBounds(Emitter& e, Value size, Value split) {
  if (e.RankOf(split) == 0) {
    Value step = e.Cast(split, DType::kInt64);
    if (e.KnownInt(split).value_or(0) < 1)
      step = e.Checked(step, e.Op("Greater", {step, e.Index(0)}), "split must be positive");
    const Value starts = e.Op("Range", {e.Index(0), e.AsScalar(size), step});
    return {e.Op("Min", {step, e.Sub(size, starts)}), starts};
  }
  const Value given = e.OfRank(e.Cast(split, DType::kInt64), 1);
  const Value fit = e.Op("And", {e.Op("Equal", {e.Op("Min", {e.Op("Relu", {given}), size}), given}),
                                 e.Op("Equal", {SumOfAll(e, given), size})});
  const Value lengths = e.Checked(given, fit, "split does not add up to the size of the axis");
  return {lengths, SumsBefore(e, lengths)};
}

Datum ListOfSlices(Emitter& e, Value x, Value sizes, int64_t axis, int64_t count, bool drops_axis) {
  ValueList items;
  for (const Value part : e.Op("Split", {x, sizes}, {{"axis", axis}, {"count", count}}))
    items.push_back(drops_axis ? e.Squeeze(part, {axis}) : part);
  return ListOf(items, e.DTypeOf(x));
}

Value ConcatRagged(Emitter& e, Value elements, Value shapes, int64_t axis) {
  const Value is_filled = e.Op("Greater", {e.SizeOf(shapes, 0), e.Index(0)});
  const Value first =
      e.Gather(shapes, e.Checked(e.Index(0), is_filled, "the sequence is empty"), 0);
  const Value axes = e.Iota(e.SizeOf(shapes, 1));
  const Value is_axis = e.Op("Equal", {axes, e.Gather(axes, e.Index(axis), 0)});
  const Value lengths = e.Gather(shapes, e.Index(axis), 1);
  const Value shape = e.Checked(e.Select(is_axis, SumOfAll(e, lengths), first),
                                e.Op("Or", {e.Op("Equal", {shapes, first}), is_axis}),
                                "the sequence's items differ in shape");
  if (axis == 0) return e.Reshape(elements, shape);
  const Value places = PlacesSideBySide(e, ProductOfAll(e, Before(e, first, axis)),
                                        e.Mul(lengths, ProductOfAll(e, After(e, first, axis))));
  return e.Reshape(e.Gather(elements, places, 0), shape);
}

Datum ListOf(ValueSpan items, DType dtype) {
  Datum list(Datum::Form::kList, items);
  list.item_dtype = dtype;
  return list;
}

absl::StatusOr<Datum> AsListIfCounted(Emitter& e, const Datum& datum) {
  if (datum.form != Datum::Form::kSlices) return datum;
  const bool drops_axis = datum.is_stack();
  const Value lengths = drops_axis ? Value() : datum.parts[2];
  const int64_t count =
      (drops_axis ? e.KnownDim(datum.parts[0], datum.axis) : e.KnownDim(lengths, 0)).value_or(0);
  if (count == 0) return datum;
  if (count > kMaxUnrolledSlices)
    return Unsupported("the sequence has ", count, " items, and the limit here is ",
                       kMaxUnrolledSlices);
  Datum list = ListOfSlices(e, datum.parts[0], lengths, datum.axis, count, drops_axis);
  list.present = datum.present;
  return list;
}

absl::Status CheckOneRank(const Emitter& e, const Datum& datum, Value added) {
  std::vector<std::optional<int>> ranks = {datum.item_rank};
  if (datum.form == Datum::Form::kList) {
    for (const Value item : datum.parts) ranks.push_back(e.RankOf(item));
  } else if (datum.form == Datum::Form::kSlices) {
    if (const std::optional<int> whole = e.RankOf(datum.parts[0]))
      ranks.emplace_back(*whole - (datum.is_stack() ? 1 : 0));
  }
  if (!added.is_left_out()) ranks.push_back(e.RankOf(added));
  std::optional<int> first;
  for (const std::optional<int> rank : ranks) {
    if (!first) first = rank;
    if (first && rank && *rank != *first)
      return Unsupported("the sequence's items must have one rank, not ", *first, " and ", *rank);
  }
  return absl::OkStatus();
}

Datum AsRagged(Emitter& e, const Datum& datum) {
  if (datum.form != Datum::Form::kList && datum.form != Datum::Form::kSlices) return datum;
  Datum ragged =
      datum.form == Datum::Form::kList ? RaggedFromList(e, datum) : RaggedFromSlices(e, datum);
  ragged.present = datum.present;
  return ragged;
}

Datum Chained(Emitter& e, const Datum& first, const Datum& second) {
  if (first.parts.empty()) return second;
  if (first.form == Datum::Form::kList && second.form == Datum::Form::kList)
    return ListOf(Joined({first.parts, second.parts}), first.item_dtype);
  const Datum a = AsRagged(e, first);
  const Datum b = AsRagged(e, second);
  return Ragged(e.Concat({a.parts[0], b.parts[0]}), e.Concat({a.parts[1], b.parts[1]}),
                b.item_rank ? b.item_rank : a.item_rank);
}

}  // namespace troupe::onnx
