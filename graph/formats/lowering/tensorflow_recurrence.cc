#include "graph/formats/lowering/tensorflow_recurrence.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "graph/base/status.h"
#include "graph/formats/lowering/steps.h"
#include "graph/ops/layers/recurrent.h"

namespace troupe::tensorflow {
namespace {

// Offsets from the first of a kind of parameters.
constexpr int kInputGate = 0;
constexpr int kForgetGate = 1;
constexpr int kCandidate = 2;
constexpr int kOutputGate = 3;
constexpr int kGateCount = 4;

// The offset of a gate's peephole. The candidate has none, so the output gate's takes its place.
int PeepholeOf(int gate) { return gate == kOutputGate ? kCandidate : gate; }

// The activations that are not applied by their names, as the formats number them.
constexpr int64_t kNoActivation = 0;
constexpr int64_t kClampToOne = 2;
constexpr int64_t kRelu6 = 3;

// The name that the operators Lstm and Rnn have for an activation, or nothing.
std::string GateFunctionName(int64_t activation) {
  constexpr const char* kNames[] = {"Affine", "Relu", "", "", "Tanh", "", "Sigmoid"};
  return activation >= 0 && activation < std::ssize(kNames) ? kNames[activation] : "";
}

absl::StatusOr<Value> Activated(Emitter& e, Value x, int64_t activation) {
  if (activation == kNoActivation) return x;
  if (activation == kClampToOne) return e.Op("Clamp", {x}, {{"min", -1.0}, {"max", 1.0}})[0];
  if (activation == kRelu6) return e.Op("Clamp", {x}, {{"min", 0.0}, {"max", 6.0}})[0];
  const std::string name = GateFunctionName(activation);
  if (name.empty()) return Unsupported("the activation ", activation, " is not supported");
  return e.Op(name, {x})[0];
}

Value Bounded(Emitter& e, Value x, float limit) {
  return limit > 0 ? e.Op("Clamp", {x}, {{"min", -limit}, {"max", limit}})[0] : x;
}

Value TimesRows(Emitter& e, Value x, Value weights) {
  return e.Op("MatMul", {x, weights}, {{"transpose_b", true}});
}

// To [steps, batch, size], and back again.
Value SwapBatchAndTime(Emitter& e, Value x, const RecurrentOptions& options) {
  return options.time_major ? x : e.Transpose(x, {1, 0, 2});
}

Value ForEachRow(Emitter& e, Value state, Value sequence) {
  return e.Op("Expand", {state, e.Concat({e.ShapeOf(sequence, 1, 2), e.Ints({1})})});
}

// `operands` are those of Rnn or Lstm, with one bias and no axis for directions.
ValueList AsOneOperator(Emitter& e, std::string_view op, ValueList operands,
                        const RecurrentOptions& options, Attributes attributes) {
  using enum RecurrentOperand::Index;
  const Value x = operands[kX] = SwapBatchAndTime(e, operands[kX], options);
  Value& bias = operands[kBias];
  bias = e.Concat({bias, e.Op("Expand", {e.Like(bias, 0), e.ShapeOf(bias)})});
  for (size_t i = kW; i < operands.size(); ++i) {
    if (operands[i].is_left_out()) continue;
    operands[i] = e.Unsqueeze(operands[i], {0});
    if (i == kInitialH || i == kInitialC) operands[i] = ForEachRow(e, operands[i], x);
  }
  attributes.Set({"direction", options.reverse ? "reverse" : "forward"});
  const Values outputs = e.Op(op, operands, std::move(attributes));
  ValueList results = {SwapBatchAndTime(e, e.Squeeze(outputs[0], {1}), options)};
  for (size_t i = 1; i < (op == "Lstm" ? 3 : 2); ++i) results.push_back(e.Squeeze(outputs[i], {0}));
  return results;
}

// Multiplies all steps' inputs by `weights` at once, and then loops over those sums. `step` gives
// the next states, of which the first is also the output.
absl::StatusOr<ValueList> AsLoop(Emitter& e, Value x, Value weights, StepOperands operands,
                                 const RecurrentOptions& options, StepMaker step) {
  const auto in_order = [&](Value steps) { return options.reverse ? e.Reverse(steps, 0) : steps; };
  const Value sums = TimesRows(e, in_order(SwapBatchAndTime(e, e.OfRank(x, 3), options)), weights);
  operands.sequences = {sums};
  for (Value& state : operands.states) state = ForEachRow(e, state, sums);
  const auto with_output = [&](Emitter& body, const StepOperands& in) {
    absl::StatusOr<ValueList> next = step(body, in);
    if (next.ok()) next->push_back(next->front());
    return next;
  };
  TROUPE_ASSIGN_OR_RETURN(const ValueList last,
                          EmitSteps(e, options.new_builder(), operands, with_output));
  // The reshapes say what a loop's results cannot show before the run.
  const Value y =
      e.Reshape(last.back(), e.Concat({e.SizeOf(sums, 0), e.ShapeOf(operands.states[0])}));
  ValueList results = {SwapBatchAndTime(e, in_order(y), options)};
  for (size_t i = 0; i < operands.states.size(); ++i)
    results.push_back(e.Reshape(last[i], e.ShapeOf(operands.states[i])));
  return results;
}

// The gates' parameters in the order of the operator Lstm. A layer with no input gate uses 1 -
// forget in its place, and 1 - sigmoid(z) is sigmoid(-z).
Value JoinGates(Emitter& e, const ValueList& operands, int first) {
  const Value* const gates = &operands[first];
  const Value input = operands[kLstmWeights].is_left_out() ? e.Op("Neg", {gates[kForgetGate]})[0]
                                                           : gates[kInputGate];
  if (first == kLstmPeepholes)
    return e.Concat({input, gates[PeepholeOf(kOutputGate)], gates[kForgetGate]});
  return e.Concat({input, gates[kOutputGate], gates[kForgetGate], gates[kCandidate]});
}

// `in.shared` are the layer's operands, with all the recurrent weights joined in the place of the
// first.
absl::StatusOr<ValueList> LstmStep(Emitter& e, const StepOperands& in, int first_gate,
                                   const RecurrentOptions& options) {
  constexpr float kNormEpsilon = 1e-8f;
  const ValueList& operands = in.shared;
  const Value all =
      e.Add(TimesRows(e, in.states[0], operands[kLstmRecurrentWeights]), in.sequences[0]);
  const Values sums = e.Op("Split", {all}, {{"axis", -1}, {"count", kGateCount - first_gate}});
  const auto sum_of = [&](int gate, Value cell) {
    Value sum = sums[gate - first_gate];
    const Value peephole =
        gate == kCandidate ? Value() : operands[kLstmPeepholes + PeepholeOf(gate)];
    if (!peephole.is_left_out()) sum = e.Add(sum, e.Mul(cell, peephole));
    const Value norm = operands[kLstmLayerNorms + gate];
    const Value bias = operands[kLstmBiases + gate];
    if (norm.is_left_out()) return e.Add(sum, bias);
    return e.Op("LayerNorm", {sum, norm, bias}, {{"epsilon", kNormEpsilon}})[0];
  };
  Value cell = in.states[1];
  const Value forget = e.Op("Sigmoid", {sum_of(kForgetGate, cell)});
  const Value input = first_gate == kInputGate ? e.Op("Sigmoid", {sum_of(kInputGate, cell)})[0]
                                               : e.Sub(e.Like(forget, 1), forget);
  TROUPE_ASSIGN_OR_RETURN(const Value candidate,
                          Activated(e, sum_of(kCandidate, cell), options.activation));
  const Value kept = e.Mul(forget, cell);
  cell = Bounded(e, e.Add(kept, e.Mul(input, candidate)), options.cell_clip);
  TROUPE_ASSIGN_OR_RETURN(Value y, Activated(e, cell, options.activation));
  y = e.Mul(y, e.Op("Sigmoid", {sum_of(kOutputGate, cell)}));
  if (operands[kLstmProjection].is_left_out()) return ValueList{y, cell};
  y = TimesRows(e, y, operands[kLstmProjection]);
  if (const Value bias = operands[kLstmProjection + 1]; !bias.is_left_out()) y = e.Add(y, bias);
  return ValueList{Bounded(e, y, options.projection_clip), cell};
}

absl::StatusOr<ValueList> LstmAsLoop(Emitter& e, ValueList operands,
                                     const RecurrentOptions& options) {
  const int first_gate = operands[kLstmWeights].is_left_out() ? kForgetGate : kInputGate;
  const auto joined = [&](int first) {
    return e.Concat(ValueSpan(operands).subspan(first + first_gate, kGateCount - first_gate));
  };
  const Value x = operands[0];
  const Value weights = joined(kLstmWeights);
  const Value recurrent_weights = joined(kLstmRecurrentWeights);
  ValueList states = {std::exchange(operands[kLstmOutputState], Value()),
                      std::exchange(operands[kLstmCellState], Value())};
  std::fill_n(operands.begin(), kLstmPeepholes, Value());
  operands[kLstmRecurrentWeights] = recurrent_weights;
  return AsLoop(e, x, weights, {.states = std::move(states), .shared = std::move(operands)},
                options, [&](Emitter& body, const StepOperands& in) {
                  return LstmStep(body, in, first_gate, options);
                });
}

// A vector of one element would otherwise be broadcast. What is left out or not known passes.
absl::Status CheckVectorLength(const Emitter& e, Value vector, std::optional<int64_t> length,
                               std::string_view name) {
  if (vector.is_left_out()) return absl::OkStatus();
  if (e.RankOf(vector).value_or(1) != 1) return Invalid(name, " must be a vector");
  const std::optional<int64_t> given = e.KnownDim(vector, 0);
  if (!given || !length || *given == *length) return absl::OkStatus();
  return Invalid(name, " has ", *given, " elements, not ", *length);
}

// Where one direction's operands lie among those of a bidirectional layer.
struct DirectionOperands {
  ValueList own;
  ValueSpan auxiliary_weights;  // One for each of the first weights in `own`.
};

// With weights for it, both directions read an auxiliary input beside the main one. Without, the
// backward direction reads it instead.
absl::StatusOr<ValueList> BothDirections(RecurrentLayer& layer, Emitter& e, Value auxiliary,
                                         absl::Span<DirectionOperands> directions,
                                         RecurrentOptions options, bool merge) {
  ValueList outputs;
  ValueList states;
  for (auto& [own, auxiliary_weights] : directions) {
    options.reverse = !outputs.empty();
    bool is_crossed = false;
    for (size_t i = 0; i < auxiliary_weights.size() && !auxiliary.is_left_out(); ++i) {
      if (auxiliary_weights[i].is_left_out()) continue;
      own[1 + i] = e.Concat({own[1 + i], auxiliary_weights[i]}, -1);
      is_crossed = true;
    }
    if (is_crossed) own[0] = e.Concat({own[0], auxiliary}, -1);
    if (!is_crossed && options.reverse && !auxiliary.is_left_out()) own[0] = auxiliary;
    TROUPE_ASSIGN_OR_RETURN(const ValueList results, layer(e, own, options));
    outputs.push_back(results[0]);
    states.insert(states.end(), results.begin() + 1, results.end());
  }
  if (merge) outputs = {e.Concat(outputs, -1)};
  return Joined({outputs, states});
}

}  // namespace

absl::Status CheckLstm(const Emitter& e, ValueSpan operands) {
  constexpr const char* kGateNames[] = {"input", "forget", "candidate", "output"};
  const auto at = [&](size_t index) {
    return index < operands.size() ? e.UnlessEmpty(operands[index]) : Value();
  };
  const auto has = [&](size_t index) { return !at(index).is_left_out(); };
  const auto rows = [&](size_t index) {
    return has(index) ? e.KnownDim(at(index), 0) : std::nullopt;
  };
  const bool has_input_gate = has(kLstmWeights);
  if (has(kLstmRecurrentWeights) != has_input_gate || has(kLstmBiases) != has_input_gate)
    return Invalid("the input gate needs both its weights and its bias, or none of them");
  const std::optional<int64_t> cells = rows(kLstmWeights + kForgetGate);
  for (int gate = has_input_gate ? kInputGate : kForgetGate; gate < kGateCount; ++gate) {
    const std::string name = Cat("the ", kGateNames[gate], " gate");
    if (!has(kLstmWeights + gate) || !has(kLstmRecurrentWeights + gate) || !has(kLstmBiases + gate))
      return Invalid(name, " needs both its weights and its bias");
    TROUPE_RETURN_IF_ERROR(
        CheckVectorLength(e, at(kLstmBiases + gate), cells, Cat(name, "'s bias")));
    const auto check_optional = [&](int first, int offset, std::string_view kind) {
      if (has(first + offset) != has(first + kForgetGate))
        return Invalid("either all gates or none must have a ", kind);
      return CheckVectorLength(e, at(first + offset), cells, Cat(name, "'s ", kind));
    };
    TROUPE_RETURN_IF_ERROR(check_optional(kLstmLayerNorms, gate, "layer normalisation"));
    if (gate == kCandidate) continue;
    TROUPE_RETURN_IF_ERROR(check_optional(kLstmPeepholes, PeepholeOf(gate), "peephole"));
  }
  if (has(kLstmProjection + 1) && !has(kLstmProjection))
    return Invalid("the projection has a bias but no weights");
  return CheckVectorLength(e, at(kLstmProjection + 1), rows(kLstmProjection),
                           "the projection's bias");
}

absl::StatusOr<ValueList> Lstm(Emitter& e, ValueList operands, const RecurrentOptions& options) {
  TROUPE_RETURN_IF_ERROR(CheckLstm(e, operands));
  operands.resize(kLstmInputCount);
  const auto has = [&](int index) { return !operands[index].is_left_out(); };
  const std::string function = GateFunctionName(options.activation);
  if (function.empty() || has(kLstmProjection) || has(kLstmLayerNorms + kForgetGate))
    return LstmAsLoop(e, std::move(operands), options);
  const auto join = [&](int first) { return JoinGates(e, operands, first); };
  return AsOneOperator(
      e, "Lstm",
      {operands[0], join(kLstmWeights), join(kLstmRecurrentWeights), join(kLstmBiases),
       /*lengths=*/Value(), operands[kLstmOutputState], operands[kLstmCellState],
       has(kLstmPeepholes + kForgetGate) ? join(kLstmPeepholes) : Value()},
      options,
      {{"activations", Attribute::Strings{"Sigmoid", function, function}},
       {"cell_clip", options.cell_clip}});
}

absl::StatusOr<ValueList> Rnn(Emitter& e, ValueList operands, const RecurrentOptions& options) {
  operands.resize(kRnnInputCount);
  TROUPE_RETURN_IF_ERROR(
      CheckVectorLength(e, operands[kRnnBias], e.KnownDim(operands[kRnnWeights], 0), "the bias"));
  if (const std::string function = GateFunctionName(options.activation); !function.empty()) {
    operands.insert(operands.begin() + RecurrentOperand::kLengths, Value());
    return AsOneOperator(e, "Rnn", std::move(operands), options,
                         {{"activations", Attribute::Strings{function}}});
  }
  const auto step = [&](Emitter& body, const StepOperands& in) -> absl::StatusOr<ValueList> {
    const Value sum = body.Add(TimesRows(body, in.states[0], in.shared[0]), in.shared[1]);
    TROUPE_ASSIGN_OR_RETURN(const Value next,
                            Activated(body, body.Add(sum, in.sequences[0]), options.activation));
    return ValueList{next};
  };
  return AsLoop(e, operands[0], operands[kRnnWeights],
                {.states = {operands[kRnnState]},
                 .shared = {operands[kRnnRecurrentWeights], operands[kRnnBias]}},
                options, step);
}

absl::StatusOr<ValueList> OneStep(RecurrentLayer& layer, Emitter& e, ValueList operands,
                                  const RecurrentOptions& options) {
  operands[0] = e.Unsqueeze(operands[0], {0});
  absl::StatusOr<ValueList> results = layer(e, std::move(operands), options);
  if (results.ok()) (*results)[0] = (*results)[1];
  return results;
}

// The input is followed by each direction's 17 parameters, each one's two states, the auxiliary
// input, each one's four weights for that, and each one's four normalisations.
absl::StatusOr<ValueList> BidirectionalLstm(Emitter& e, ValueList operands,
                                            RecurrentOptions options, bool merge) {
  operands.resize(56);
  const ValueSpan all = operands;
  const auto direction = [&](size_t i) -> DirectionOperands {
    return {Joined({{all[0]},
                    all.subspan(1 + 17 * i, 17),
                    all.subspan(35 + 2 * i, 2),
                    all.subspan(48 + 4 * i, 4)}),
            all.subspan(40 + 4 * i, 4)};
  };
  DirectionOperands directions[] = {direction(0), direction(1)};
  return BothDirections(Lstm, e, all[39], absl::MakeSpan(directions), std::move(options), merge);
}

// The input is followed by each direction's four operands, the auxiliary input, and each one's
// weights for that.
absl::StatusOr<ValueList> BidirectionalRnn(Emitter& e, ValueList operands, RecurrentOptions options,
                                           bool merge) {
  operands.resize(12);
  const ValueSpan all = operands;
  const auto direction = [&](size_t i) -> DirectionOperands {
    return {Joined({{all[0]}, all.subspan(1 + 4 * i, 4)}), all.subspan(10 + i, 1)};
  };
  DirectionOperands directions[] = {direction(0), direction(1)};
  return BothDirections(Rnn, e, all[9], absl::MakeSpan(directions), std::move(options), merge);
}

Value ShiftedIn(Emitter& e, Value history, Value newest) {
  const Value rows = e.Op("Expand", {history, e.Concat({e.SizeOf(newest, 0), e.Ints({1})})});
  const Value memory = e.Div(e.SizeOf(history, 1), e.SizeOf(newest, 1));
  const Value by_filter = e.Reshape(rows, e.Concat({e.ShapeOf(newest), memory}));
  const Value older = e.Slice(by_filter, 2, e.Ints({1}), memory);
  return e.Op("Flatten", {e.Concat({older, e.Unsqueeze(newest, {2})}, 2)});
}

// Each unit sums `rank` neighbouring filters.
absl::StatusOr<Value> SvdfOutput(Emitter& e, Value history, Value time_weights, Value bias,
                                 int64_t rank, int64_t activation) {
  if (rank < 1) return Invalid("the rank must be positive, not ", rank);
  if (const std::optional<int64_t> filters = e.KnownDim(time_weights, 0))
    TROUPE_RETURN_IF_ERROR(CheckVectorLength(e, bias, *filters / rank, "the bias"));
  const Value terms = e.Mul(history, e.Regroup(time_weights, {1, -1}));
  const Value by_unit =
      e.Concat({e.SizeOf(history, 0), e.Div(e.SizeOf(time_weights, 0), e.Index(rank)),
                e.Mul(e.SizeOf(time_weights, 1), e.Index(rank))});
  const Value sums =
      e.Reduce("ReduceSum", e.Reshape(terms, by_unit), e.Ints({2}), /*keep_dims=*/false);
  return Activated(e, bias.is_left_out() ? sums : e.Add(sums, bias), activation);
}

}  // namespace troupe::tensorflow
