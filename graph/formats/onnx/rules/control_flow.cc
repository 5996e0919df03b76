// If, Loop and Scan.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/formats/onnx/lowering/scope.h"
#include "graph/formats/onnx/rules/closure.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

using ValueSpan = absl::Span<const Value>;

ValueList Joined(std::initializer_list<ValueSpan> parts) {
  ValueList all;
  for (const ValueSpan part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Lowered LowerIf(Lowering& n) {
  const Body& then_body = n.Subgraph("then_branch");
  const Body& else_body = n.Subgraph("else_branch");
  TROUPE_ASSIGN_OR_RETURN(const Closure closure, Closure::Of(n.scope(), {&then_body, &else_body}));
  const Tensor* known = n.builder().ConstantOf(n.Input(0));
  if (known != nullptr && known->values<bool>().size() == 1) {
    const Body& taken = *known->data<bool>() ? then_body : else_body;
    return closure.Lower(taken, n.builder(), {}, closure.arguments());
  }
  const auto branch = [&](const Body& body) {
    return MakeSubgraph(n.scope().options(), n.TypesOf(closure.arguments()),
                        [&](Emitter& e, const ValueList& arguments) {
                          return closure.Lower(body, e.builder(), {}, arguments);
                        });
  };
  TROUPE_ASSIGN_OR_RETURN(const Graph then_graph, branch(then_body));
  TROUPE_ASSIGN_OR_RETURN(const Graph else_graph, branch(else_body));
  return n.Op("If", Joined({{n.AsScalar(n.Input(0))}, closure.arguments()}),
              {{"then", then_graph}, {"else", else_graph}});
}

// Makes unknown whatever part of the shape of `type` differs from that of `other`. Returns whether
// it changed anything.
bool Widen(TensorType& type, const TensorType& other) {
  if (!type.dims) return false;
  const Dims before = *type.dims;
  if (!other.dims || other.dims->size() != before.size()) {
    type.dims.reset();
    return true;
  }
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i] != (*other.dims)[i]) (*type.dims)[i] = Dim();
  }
  return *type.dims != before;
}

// The operands of Troupe's Loop. Its body has the same inputs, except that `trips` is then the
// number of the iteration.
struct LoopValues {
  Value trips;
  Value condition;
  ValueSpan carried;
  ValueSpan captured;
};

// Returns the condition, the carried values and the scanned ones.
using LoopBody = absl::FunctionRef<absl::StatusOr<ValueList>(Emitter&, const LoopValues&)>;

// Carried values may change shape, so the body is built again until its inputs' types cover its
// outputs'.
absl::StatusOr<ValueList> AddLoop(Emitter& outer, const BuilderOptions& options,
                                  const LoopValues& loop, LoopBody body) {
  const size_t count = loop.carried.size();
  const ValueList operands = Joined({loop.carried, loop.captured});
  std::vector<TensorType> types = outer.TypesOf(operands);
  types.insert(types.begin(), {{DType::kInt64, Dims()}, {DType::kBool, Dims()}});
  const auto make = [&](Emitter& e, const ValueList& inputs) {
    const ValueSpan rest = ValueSpan(inputs).subspan(2);
    return body(e, {inputs[0], inputs[1], rest.first(count), rest.subspan(count)});
  };
  while (true) {
    TROUPE_ASSIGN_OR_RETURN(const Graph graph, MakeSubgraph(options, types, make));
    bool widened = false;
    for (size_t i = 0; i < count; ++i) widened |= Widen(types[2 + i], graph.outputs()[1 + i].type);
    if (widened) continue;
    const Values outputs = outer.Op("Loop", Joined({{loop.trips, loop.condition}, operands}),
                                    {{"body", graph}, {"carried", count}});
    TROUPE_RETURN_IF_ERROR(outer.builder().status());
    return ValueList(outputs.begin(), outputs.end());
  }
}

// Some exporters' bodies take the iteration and the condition as vectors of one element.
Value AsDeclared(Emitter& e, Value scalar, const BodyInput& input) {
  const bool is_vector = input.type.ok() && input.type->dims && input.type->dims->size() == 1;
  return is_vector ? e.Unsqueeze(scalar, {0}) : scalar;
}

Lowered LowerLoop(Lowering& n) {
  const Body& body = n.Subgraph("body");
  const ValueList carried = n.InputsFrom(2);
  if (body.inputs.size() != 2 + carried.size() || body.outputs.size() < 1 + carried.size()) {
    return Invalid("a body with ", body.inputs.size(), " inputs and ", body.outputs.size(),
                   " outputs cannot carry ", carried.size(), " values");
  }
  TROUPE_ASSIGN_OR_RETURN(const Closure closure, Closure::Of(n.scope(), {&body}));
  const auto scalar = [&](int index) {
    return n.has_input(index) ? n.AsScalar(n.Input(index)) : Value();
  };
  const auto step = [&](Emitter& e, const LoopValues& in) {
    const Value counters[] = {AsDeclared(e, in.trips, body.inputs[0]),
                              AsDeclared(e, in.condition, body.inputs[1])};
    absl::StatusOr<ValueList> outputs =
        closure.Lower(body, e.builder(), Joined({counters, in.carried}), in.captured);
    if (outputs.ok()) outputs->front() = e.AsScalar(outputs->front());
    return outputs;
  };
  return AddLoop(n, n.scope().options(), {scalar(0), scalar(1), carried, closure.arguments()},
                 step);
}

// A Scan is a Loop whose body picks its own slices out of the sequences.
struct Scan {
  // `operands` are the states, the sequences and the closure's arguments.
  absl::StatusOr<ValueList> Add(Emitter& outer, ValueSpan operands) const {
    const ValueSpan captured = operands.subspan(states);
    const auto step = [&](Emitter& e, const LoopValues& in) -> absl::StatusOr<ValueList> {
      ValueList inputs(in.carried.begin(), in.carried.end());
      for (size_t i = 0; i < input_axes.size(); ++i) {
        const Value index = input_reversed[i] != 0 ? e.Sub(e.Index(-1), in.trips) : in.trips;
        inputs.push_back(e.Gather(in.captured[i], index, input_axes[i]));
      }
      TROUPE_ASSIGN_OR_RETURN(
          const ValueList outputs,
          closure.Lower(body, e.builder(), inputs, in.captured.subspan(input_axes.size())));
      return Joined({{in.condition}, outputs});
    };
    const Value trips = outer.AsScalar(outer.SizeOf(captured[0], input_axes[0]));
    return AddLoop(outer, options, {trips, Value(), operands.first(states), captured}, step);
  }

  // In opset 8 every input and output has a batch axis first, and each of its rows is scanned
  // alone.
  absl::StatusOr<ValueList> AddForEachRow(Emitter& outer, ValueSpan operands) const {
    const auto step = [&](Emitter& e, const LoopValues& in) -> absl::StatusOr<ValueList> {
      ValueList row(in.captured.begin(), in.captured.end());
      for (size_t i = 0; i < states + input_axes.size(); ++i)
        row[i] = e.Gather(row[i], in.trips, 0);
      TROUPE_ASSIGN_OR_RETURN(const ValueList outputs, Add(e, row));
      return Joined({{in.condition}, outputs});
    };
    const Value rows = outer.AsScalar(outer.SizeOf(operands[0], 0));
    return AddLoop(outer, options, {rows, Value(), {}, operands}, step);
  }

  const BuilderOptions& options;
  const Body& body;
  const Closure& closure;
  size_t states;
  IntList input_axes;
  IntList input_reversed;
};

absl::StatusOr<IntList> ListOrZeros(Lowering& n, std::string_view name, size_t count) {
  const IntList list = n.Has(name) ? n.List(name) : IntList(count);
  if (list.size() == count) return list;
  return Invalid(name, " has ", list.size(), " entries, not ", count);
}

// Loop stacks its scanned outputs in order along their first axis. This reverses them and moves
// that axis as the Scan's attributes ask.
absl::Status ArrangeScanOutputs(Lowering& n, absl::Span<Value> scanned) {
  TROUPE_ASSIGN_OR_RETURN(const IntList axes, ListOrZeros(n, "scan_output_axes", scanned.size()));
  TROUPE_ASSIGN_OR_RETURN(const IntList reversed,
                          ListOrZeros(n, "scan_output_directions", scanned.size()));
  for (size_t i = 0; i < scanned.size(); ++i) {
    if (reversed[i] != 0) scanned[i] = n.Reverse(scanned[i], 0);
    if (axes[i] == 0) continue;
    const std::optional<int> rank = n.RankOf(scanned[i]);
    if (!rank) return Unsupported("scan_output_axes needs outputs whose rank is known");
    TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axes[i], *rank));
    scanned[i] = n.MoveAxis(scanned[i], *rank, 0, axis);
  }
  return absl::OkStatus();
}

Lowered LowerScan(Lowering& n) {
  const bool batched = n.opset() < 9;
  if (batched && n.has_input(0)) return Unsupported("sequence_lens is not supported");
  const Body& body = n.Subgraph("body");
  const ValueList inputs = n.InputsFrom(batched ? 1 : 0);
  const int64_t sequences = n.Int("num_scan_inputs");
  if (sequences < 1 || sequences > std::ssize(inputs)) {
    return Invalid("num_scan_inputs is ", sequences, " but there are ", inputs.size(), " inputs");
  }
  const size_t states = inputs.size() - sequences;
  if (body.outputs.size() < states) return Invalid("the body does not return all its states");
  TROUPE_ASSIGN_OR_RETURN(const Closure closure, Closure::Of(n.scope(), {&body}));
  Scan scan{n.scope().options(), body, closure, states};
  TROUPE_ASSIGN_OR_RETURN(scan.input_axes, ListOrZeros(n, "scan_input_axes", sequences));
  TROUPE_ASSIGN_OR_RETURN(
      scan.input_reversed,
      ListOrZeros(n, batched ? "directions" : "scan_input_directions", sequences));
  const ValueList operands = Joined({inputs, closure.arguments()});
  if (batched) return scan.AddForEachRow(n, operands);
  TROUPE_ASSIGN_OR_RETURN(ValueList outputs, scan.Add(n, operands));
  TROUPE_RETURN_IF_ERROR(ArrangeScanOutputs(n, absl::MakeSpan(outputs).subspan(states)));
  return outputs;
}

constexpr Rule kControlFlowRules[] = {
    {"If", LowerIf},
    {"Loop", LowerLoop},
    {"Scan", LowerScan},
};

}  // namespace

absl::Span<const Rule> ControlFlowRules() { return kControlFlowRules; }

}  // namespace troupe::onnx
