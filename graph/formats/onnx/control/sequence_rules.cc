// The operators on sequences. Each keeps its sequence in the cheapest form that will do.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "graph/base/dims.h"
#include "graph/formats/onnx/control/sequences.h"
#include "graph/formats/onnx/lowering/closure.h"
#include "graph/formats/onnx/lowering/scope.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// A tensor that is split into more items than this stays whole, so that a graph's size does not
// grow with that of its data.
constexpr int64_t kMaxListedSlices = 64;

absl::StatusOr<Datum> SequenceInput(Lowering& n, int index = 0) {
  Datum input = n.AnyInput(index);
  if (!input.is_sequence()) return Invalid("input ", index, " must be a sequence");
  input.present = Value();
  return input;
}

// Positions may count from the end. Where `may_be_end` is set, the length itself is one too.
std::optional<int64_t> KnownPosition(const Emitter& e, const Datum& sequence, Value position,
                                     bool may_be_end = false) {
  const std::optional<int64_t> given = e.KnownInt(position);
  if (sequence.form != Datum::Form::kList || !given) return std::nullopt;
  const int64_t length = std::ssize(sequence.parts);
  if (*given < -length || *given >= length + (may_be_end ? 1 : 0)) return std::nullopt;
  return *given < 0 ? *given + length : *given;
}

// The same for any sequence and position, as a size.
Value PositionIn(Emitter& e, const Datum& sequence, Value position, bool may_be_end = false) {
  const Value length = LengthOf(e, sequence);
  const Value given = e.AsSize(position);
  const Value place = e.Select(e.Op("Less", {given, e.Index(0)}), e.Add(given, length), given);
  const Value is_inside = e.Op("And", {e.Op("GreaterEqual", {place, e.Index(0)}),
                                       e.Op(may_be_end ? "LessEqual" : "Less", {place, length})});
  return e.Checked(place, is_inside, "the position is outside the sequence");
}

Value Stacked(Emitter& e, ValueSpan items, int64_t axis) {
  ValueList parts;
  for (const Value item : items) parts.push_back(e.Unsqueeze(item, {axis}));
  return e.Concat(parts, axis);
}

bool IsListOfOneShape(const Emitter& e, const Datum& sequence) {
  return sequence.form == Datum::Form::kList && !sequence.parts.empty() &&
         std::ranges::all_of(e.TypesOf(sequence.parts), [&](const TensorType& type) {
           return SurelySameDims(type.dims, e.builder().TypeOf(sequence.parts[0]).dims);
         });
}

Lowered LowerSequenceAt(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const Datum sequence, SequenceInput(n));
  const Value position = n.Input(1);
  if (const std::optional<int64_t> known = KnownPosition(n, sequence, position))
    return sequence.parts[*known];
  if (IsListOfOneShape(n, sequence))
    return n.Gather(Stacked(n, sequence.parts, 0), n.AsScalar(position), 0);
  if (sequence.form == Datum::Form::kSlices) {
    const Value whole = sequence.parts[0];
    if (sequence.is_stack()) return n.Gather(whole, n.AsScalar(position), sequence.axis);
    const Value start = n.Gather(sequence.parts[1], n.AsSize(position), 0);
    const Value length = n.Gather(sequence.parts[2], n.AsSize(position), 0);
    return n.Slice(whole, sequence.axis, start, n.Add(start, length));
  }
  TROUPE_RETURN_IF_ERROR(CheckOneRank(n, sequence));
  const Value place = PositionIn(n, sequence, position);
  const Datum item = Subsequence(n, AsRagged(n, sequence), place, n.Add(place, n.Index(1)));
  return n.Reshape(item.parts[0], n.Gather(ShapesOf(n, item), n.Index(0), 0));
}

Lowered LowerSequenceInsert(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(Datum sequence, SequenceInput(n));
  const Value item = n.Input(1);
  const Value position = n.OptionalInput(2);
  if (sequence.form == Datum::Form::kList && !sequence.parts.empty() &&
      sequence.item_dtype != n.DTypeOf(item))
    return Invalid("an item of ", n.DTypeOf(item), " cannot join those of ", sequence.item_dtype);
  const Datum added = ListOf({item}, n.DTypeOf(item));
  if (position.is_left_out()) {
    if (sequence.form != Datum::Form::kList)
      TROUPE_RETURN_IF_ERROR(CheckOneRank(n, sequence, item));
    return Chained(n, sequence, added);
  }
  if (const std::optional<int64_t> known = KnownPosition(n, sequence, position, true)) {
    sequence.parts.insert(sequence.parts.begin() + *known, item);
    return ListOf(sequence.parts, added.item_dtype);
  }
  TROUPE_RETURN_IF_ERROR(CheckOneRank(n, sequence, item));
  const Value place = PositionIn(n, sequence, position, true);
  sequence = AsRagged(n, sequence);
  const Datum head = Chained(n, Subsequence(n, sequence, n.Ints({0}), place), added);
  return Chained(n, head, Subsequence(n, sequence, place, n.Ints({INT64_MAX})));
}

Lowered LowerSequenceErase(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(Datum sequence, SequenceInput(n));
  const Value position = n.has_input(1) ? n.Input(1) : n.Index(-1);
  if (const std::optional<int64_t> known = KnownPosition(n, sequence, position)) {
    sequence.parts.erase(sequence.parts.begin() + *known);
    return sequence;
  }
  TROUPE_RETURN_IF_ERROR(CheckOneRank(n, sequence));
  const Value place = PositionIn(n, sequence, position);
  sequence = AsRagged(n, sequence);
  const Datum head = Subsequence(n, sequence, n.Ints({0}), place);
  return Chained(n, head, Subsequence(n, sequence, n.Add(place, n.Index(1)), n.Ints({INT64_MAX})));
}

Lowered LowerSequenceConstruct(Lowering& n) {
  ValueList items = {n.Input(0)};
  for (int i = 1; i < n.num_inputs(); ++i) {
    if (n.DTypeOf(items.emplace_back(n.Input(i))) != n.DTypeOf(items[0]))
      return Invalid("inputs 0 and ", i, " differ in dtype");
  }
  return ListOf(items, n.DTypeOf(items[0]));
}

Lowered LowerSequenceLength(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const Datum sequence, SequenceInput(n));
  if (sequence.form == Datum::Form::kList) return n.Index(std::ssize(sequence.parts));
  return n.AsScalar(LengthOf(n, sequence));
}

absl::StatusOr<int64_t> SequenceAxis(Lowering& n, int64_t axis, std::optional<int> rank) {
  TROUPE_ASSIGN_OR_RETURN(const int normal,
                          NormalizeAxis(axis, rank.value_or(n.scope().options().limits.max_rank)));
  return rank ? normal : axis;
}

Lowered LowerSplitToSequence(Lowering& n) {
  const Value x = n.Input(0);
  TROUPE_ASSIGN_OR_RETURN(const int64_t axis, SequenceAxis(n, n.Int("axis", 0), n.RankOf(x)));
  const Value split = n.has_input(1) ? n.Input(1) : n.Index(1);
  // The standard ignores keepdims if there is a split. Yet PyTorch writes unbind with a split of 1,
  // and ONNX Runtime does as it means.
  const bool drops_axis =
      !n.Flag("keepdims", true) && n.RankOf(split) == 0 && n.KnownInt(split) == 1;
  const auto [lengths, starts] = SplitBounds(n, n.SizeOf(x, axis), split);
  const int64_t count = n.KnownDim(lengths, 0).value_or(0);
  if (count < 1 || count > kMaxListedSlices) {
    Datum slices = drops_axis ? Datum(Datum::Form::kSlices, {x})
                              : Datum(Datum::Form::kSlices, {x, starts, lengths});
    slices.axis = axis;
    return slices;
  }
  const Value sizes = n.RankOf(split) == 1 ? split : drops_axis ? Value() : lengths;
  return ListOfSlices(n, x, sizes, axis, count, drops_axis);
}

Lowered LowerConcatFromSequence(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const Datum sequence, SequenceInput(n));
  const bool stacks = n.Flag("new_axis");
  const int64_t given = n.Int("axis");
  if (sequence.form == Datum::Form::kList && !sequence.parts.empty())
    return stacks ? Stacked(n, sequence.parts, given) : n.Concat(sequence.parts, given);
  if (sequence.is_stack() && n.RankOf(sequence.parts[0])) {
    const int rank = *n.RankOf(sequence.parts[0]);
    TROUPE_ASSIGN_OR_RETURN(const int from, NormalizeAxis(sequence.axis, rank));
    TROUPE_ASSIGN_OR_RETURN(const int to, NormalizeAxis(given, stacks ? rank : rank - 1));
    const Value stack = n.MoveAxis(sequence.parts[0], rank, from, to);
    if (stacks) return stack;
    const Value length = n.Mul(n.SizeOf(stack, to), n.SizeOf(stack, to + 1));
    return n.Reshape(stack,
                     n.Concat({n.ShapeOf(stack, 0, to), length, n.ShapeOf(stack, to + 2, rank)}));
  }
  TROUPE_ASSIGN_OR_RETURN(const int64_t axis, SequenceAxis(n, given, std::nullopt));
  const Datum ragged = AsRagged(n, sequence);
  Value shapes = ShapesOf(n, ragged);
  if (stacks) {
    const Value cut = n.Ints({axis == -1 ? INT64_MAX : axis < 0 ? axis + 1 : axis});
    const Value ones = n.Op("Expand", {n.Index(1), n.Concat({n.SizeOf(shapes, 0), n.Ints({1})})});
    shapes = n.Concat(
        {n.Slice(shapes, 1, n.Ints({0}), cut), ones, n.Slice(shapes, 1, cut, n.Ints({INT64_MAX}))},
        1);
  }
  return ConcatRagged(n, ragged.parts[0], shapes, axis);
}

// The body is added once for each item.
Lowered LowerSequenceMap(Lowering& n) {
  TROUPE_RETURN_IF_ERROR(SequenceInput(n).status());
  const Body& body = n.Subgraph("body");
  TROUPE_ASSIGN_OR_RETURN(const Closure closure, Closure::Of(n.scope(), {&body}));
  DatumList inputs;
  for (int i = 0; i < n.num_inputs(); ++i) {
    TROUPE_ASSIGN_OR_RETURN(const Datum input, AsListIfCounted(n, n.AnyInput(i)));
    inputs.push_back(input);
    if (input.is_tensor()) continue;
    if (input.form != Datum::Form::kList || input.parts.empty())
      return Unsupported("input ", i,
                         " must have a length that is known before the run, and not 0");
    if (input.parts.size() != inputs[0].parts.size())
      return Invalid("inputs 0 and ", i, " differ in length");
  }
  DatumList lists(body.outputs.size(), ListOf({}, DType::kUnknown));
  for (size_t item = 0; item < inputs[0].parts.size(); ++item) {
    DatumList arguments;
    for (const Datum& input : inputs)
      arguments.emplace_back(input.parts[input.is_tensor() ? 0 : item]);
    TROUPE_ASSIGN_OR_RETURN(const DatumList outputs,
                            closure.Lower(body, n.builder(), arguments, closure.arguments()));
    TROUPE_ASSIGN_OR_RETURN(const ValueList results, TensorsOf(outputs));
    for (size_t i = 0; i < results.size(); ++i) {
      lists[i].parts.push_back(results[i]);
      lists[i].item_dtype = n.DTypeOf(results[i]);
    }
  }
  return absl::StatusOr<DatumList>(std::move(lists));
}

constexpr Rule kSequenceRules[] = {
    {"ConcatFromSequence", LowerConcatFromSequence},
    {"SequenceAt", LowerSequenceAt},
    {"SequenceConstruct", LowerSequenceConstruct},
    {"SequenceEmpty",
     [](Lowering& n) -> Lowered { return ListOf({}, n.Type("dtype", DType::kFloat32)); }},
    {"SequenceErase", LowerSequenceErase},
    {"SequenceInsert", LowerSequenceInsert},
    {"SequenceLength", LowerSequenceLength},
    {"SequenceMap", LowerSequenceMap},
    {"SplitToSequence", LowerSplitToSequence},
};

}  // namespace

absl::Span<const Rule> SequenceRules() { return kSequenceRules; }

}  // namespace troupe::onnx
