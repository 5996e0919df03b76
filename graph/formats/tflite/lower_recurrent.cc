// Recurrent layers. Quantised ones compute in float32 and round only their outputs, except for the
// LSTMs that integer_lstm.h handles.
#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "graph/base/dtype.h"
#include "graph/formats/tflite/integer_lstm.h"
#include "graph/formats/tflite/lowering.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/recurrent.h"

namespace troupe::tflite {
namespace {

using schema::Code;
using Recurrent = RecurrentOperand;

absl::StatusOr<std::string> GateFunctionName(schema::Activation activation) {
  if (activation == schema::Activation::NONE) return "Affine";
  if (activation == schema::Activation::RELU) return "Relu";
  if (activation == schema::Activation::TANH) return "Tanh";
  return Unsupported("the activation ", static_cast<int>(activation), " ",
                     schema::EnumNameActivation(activation), " is not supported");
}

// `operands` are those of Rnn or Lstm, with the file's one bias and no axis for directions. The
// results are y and then the last states.
std::vector<Value> EmitRecurrence(Operator& op, std::vector<Value> operands, bool time_major,
                                  Attributes attributes) {
  GraphBuilder& builder = op.builder();
  const auto swap_batch_and_time = [&](Value x) {
    return time_major ? x : builder.Transpose(x, {1, 0, 2});
  };
  const Value x = operands[Recurrent::kX] = swap_batch_and_time(op.Real(operands[Recurrent::kX]));
  Value& bias = operands[Recurrent::kBias];
  const Value no_second_bias = op.Filled(op.Number(0, op.dtype(0)), op.Op("Shape", {bias}));
  bias = builder.Concat({op.Real(bias), no_second_bias}, 0);

  const Value first_axis = op.Ints({0});
  for (size_t i = Recurrent::kW; i < operands.size(); ++i) {
    if (operands[i].is_left_out()) continue;
    operands[i] = op.Op("Unsqueeze", {op.Real(operands[i]), first_axis});
    if (i != Recurrent::kInitialH && i != Recurrent::kInitialC) continue;
    // An initial state has one row whatever the batch size, so it is broadcast.
    const Value batch = op.Op("Shape", {x}, {{"start", 1}, {"end", 2}});
    operands[i] = op.Op("Expand", {operands[i], builder.Concat({batch, op.Ints({1})}, 0)});
  }
  const Values outputs = op.Op(op.target(), operands, std::move(attributes));
  std::vector<Value> results = {swap_batch_and_time(op.Op("Squeeze", {outputs[0], op.Ints({1})}))};
  for (size_t i = 1; i < (op.target() == "Lstm" ? 3 : 2); ++i) {
    results.push_back(op.Op("Squeeze", {outputs[i], first_axis}));
  }
  return results;
}

// The gates' parameters in Lstm's order. A layer with no input gate uses 1 - forget in its place,
// and 1 - sigmoid(z) is sigmoid(-z).
Value JoinGates(Operator& op, int first, bool has_input_gate, bool with_candidate = true) {
  const auto gate = [&](int offset) { return op.Real(op.Weights(first + offset)); };
  const Value forget = gate(1);
  const Value input = has_input_gate ? gate(0) : op.Op("Neg", {forget})[0];
  if (!with_candidate) return op.Concat({input, gate(2), forget}, 0);
  return op.Concat({input, gate(3), forget, gate(2)}, 0);
}

// An int16 cell saturates after each step, even if the layer does not ask for a bound.
float CellClip(const TensorType& cell, float stated) {
  if (!cell.quantization || cell.dtype != DType::kInt16) return stated;
  const float reach = cell.quantization->scales[0] * INT16_MAX;
  return stated > 0 ? std::min(stated, reach) : reach;
}

// One direction of an LSTM.
struct LstmPass {
  Value x;
  bool time_major = true;
  bool reverse = false;
  int shift = 0;  // How far its parameters lie past the positions in LstmInput.
  int states = kLstmOutputState;
};

template <class Options>
Lowered EmitLstm(Operator& op, const Options& options, const LstmPass& pass) {
  if (op.has_input(pass.shift + kLstmProjection))
    return Unsupported("a projection is not supported");
  TROUPE_ASSIGN_OR_RETURN(const std::string function, GateFunctionName(options.activation()));
  const auto join = [&](int first, bool with_candidate = true) {
    return JoinGates(op, pass.shift + first, op.has_input(pass.shift + kLstmWeights),
                     with_candidate);
  };
  const Value peepholes =
      op.has_input(pass.shift + kLstmPeepholes + 1) ? join(kLstmPeepholes, false) : Value();
  return Values(EmitRecurrence(
      op,
      {pass.x, join(kLstmWeights), join(kLstmRecurrentWeights), join(kLstmBiases),
       /*lengths=*/Value(), op.input(pass.states), op.input(pass.states + 1), peepholes},
      pass.time_major,
      {{"activations", Attribute::Strings{"Sigmoid", function, function}},
       {"direction", pass.reverse ? "reverse" : "forward"},
       {"cell_clip", CellClip(op.type(pass.states + 1), options.cell_clip())}}));
}

absl::Status RefuseLayerNorms(const Operator& op) {
  return op.has_input(kLstmLayerNorms + 1) ? Unsupported("layer normalisation is not supported")
                                           : absl::OkStatus();
}

// These layers' integer forms round within each step, in ways that are not implemented.
absl::Status RefuseQuantizedInput(const Operator& op) {
  return IsFloat(op.type(0).dtype)
             ? absl::OkStatus()
             : Unsupported("an input of ", op.type(0).dtype, " is not supported");
}

Lowered LowerSequenceLstm(Operator& op) {
  const auto& options = op.options<schema::UnidirectionalSequenceLSTMOptions>();
  if (op.has_input(kLstmProjection)) return Unsupported("a projection is not supported");
  TROUPE_RETURN_IF_ERROR(RefuseLayerNorms(op));
  if (options.diagonal_recurrent_tensors()) {
    return Unsupported("diagonal recurrent weights are not supported");
  }
  if (IsIntegerLstm(op)) return LowerIntegerLstm(op);
  return EmitLstm(op, options, {op.input(0), options.time_major()});
}

// One step, whose output is the new output state.
Lowered LowerLstm(Operator& op) {
  const auto& options = op.options<schema::LSTMOptions>();
  if (options.kernel_type() != 0) return Unsupported("the basic kernel is not supported");
  TROUPE_RETURN_IF_ERROR(RefuseLayerNorms(op));
  TROUPE_RETURN_IF_ERROR(RefuseQuantizedInput(op));
  if (op.rank(0) != 2) return Invalid("its input must be a matrix, not ", op.dims(0));
  TROUPE_ASSIGN_OR_RETURN(const Values results,
                          EmitLstm(op, options, {op.Unsqueeze(op.input(0), {0})}));
  return Values({results[1], results[1], results[2]});
}

// A stacked bidirectional layer may have an auxiliary input, at `index`, which its backward
// direction then reads. The inputs after that one would be weights for both directions to read it
// by.
absl::StatusOr<Value> BackwardInput(const Operator& op, size_t index) {
  TROUPE_RETURN_IF_ERROR(RefuseQuantizedInput(op));
  for (size_t i = index + 1; i < op.inputs().size(); ++i) {
    if (!op.UnlessEmpty(op.input(i)).is_left_out())
      return Unsupported("auxiliary weights are not supported");
  }
  const Value auxiliary = op.UnlessEmpty(op.input(index));
  return auxiliary.is_left_out() ? op.input(0) : auxiliary;
}

// The outputs of both directions, side by side if `merge` is set, and then their states.
Values JoinDirections(Operator& op, const Values& forward, const Values& backward, bool merge) {
  std::vector<Value> results = {forward[0], backward[0]};
  if (merge) results = {op.Concat(results, -1)};
  for (const Values* pass : {&forward, &backward})
    results.insert(results.end(), pass->begin() + 1, pass->end());
  return Values(std::move(results));
}

// The positions of BIDIRECTIONAL_SEQUENCE_LSTM's inputs, after the forward parameters.
enum BidirectionalLstmInput : uint8_t {
  kBackwardShift = 17,
  kForwardStates = 35,
  kBackwardStates = 37,
  kLstmAuxiliary = 39
};

Lowered LowerBidirectionalLstm(Operator& op) {
  const auto& options = op.options<schema::BidirectionalSequenceLSTMOptions>();
  if (op.inputs().size() < kLstmAuxiliary)
    return Invalid("it has only ", op.inputs().size(), " inputs");
  TROUPE_ASSIGN_OR_RETURN(const Value other, BackwardInput(op, kLstmAuxiliary));
  TROUPE_ASSIGN_OR_RETURN(
      const Values forward,
      EmitLstm(op, options,
               {.x = op.input(0), .time_major = options.time_major(), .states = kForwardStates}));
  TROUPE_ASSIGN_OR_RETURN(const Values backward, EmitLstm(op, options,
                                                          {.x = other,
                                                           .time_major = options.time_major(),
                                                           .reverse = true,
                                                           .shift = kBackwardShift,
                                                           .states = kBackwardStates}));
  return JoinDirections(op, forward, backward, options.merge_outputs());
}

// The inputs after x are the weights, the recurrent weights, the bias and the state. Those of the
// `reverse` direction come after them.
Lowered EmitRnn(Operator& op, Value x, schema::Activation activation, bool time_major,
                bool reverse = false) {
  TROUPE_ASSIGN_OR_RETURN(const std::string function, GateFunctionName(activation));
  const size_t first = reverse ? 5 : 1;
  return Values(EmitRecurrence(op,
                               {x, op.Weights(first), op.Weights(first + 1), op.input(first + 2),
                                /*lengths=*/Value(), op.input(first + 3)},
                               time_major,
                               {{"activations", Attribute::Strings{function}},
                                {"direction", reverse ? "reverse" : "forward"}}));
}

Lowered LowerBidirectionalRnn(Operator& op) {
  const auto& options = op.options<schema::BidirectionalSequenceRNNOptions>();
  TROUPE_ASSIGN_OR_RETURN(const Value other, BackwardInput(op, 9));
  // Here TFLite's kernel does not compute what it does with time first, so the meaning is in doubt.
  if (other != op.input(0) && !options.time_major())
    return Unsupported("an auxiliary input is not supported with the batch first");
  TROUPE_ASSIGN_OR_RETURN(const Values forward,
                          EmitRnn(op, op.input(0), options.activation(), options.time_major()));
  TROUPE_ASSIGN_OR_RETURN(const Values backward, EmitRnn(op, other, options.activation(),
                                                         options.time_major(), /*reverse=*/true));
  return JoinDirections(op, forward, backward, options.merge_outputs());
}

Lowered LowerSequenceRnn(Operator& op) {
  const auto& options = op.options<schema::SequenceRNNOptions>();
  return EmitRnn(op, op.input(0), options.activation(), options.time_major());
}

// One step, whose output is the new state.
Lowered LowerRnn(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(
      const Values results,
      EmitRnn(op, op.Op("Unsqueeze", {op.input(0), op.Ints({0})}),
              op.options<schema::RNNOptions>().activation(), /*time_major=*/true));
  return Values({results[1], results[1]});
}

constexpr Lowering kRecurrentLowerings[] = {
    {Code::BIDIRECTIONAL_SEQUENCE_LSTM, 1, 48, LowerBidirectionalLstm, "Lstm",
     uint64_t{0b1111} << kForwardStates},
    {Code::BIDIRECTIONAL_SEQUENCE_RNN, 9, 12, LowerBidirectionalRnn, "Rnn", Operands(4, 8)},
    {Code::LSTM, 1, kLstmInputCount, LowerLstm, "Lstm", Operands(kLstmOutputState, kLstmCellState)},
    {Code::RNN, 4, 5, LowerRnn, "Rnn", Operands(4)},
    {Code::UNIDIRECTIONAL_SEQUENCE_LSTM, 1, kLstmInputCount, LowerSequenceLstm, "Lstm",
     Operands(kLstmOutputState, kLstmCellState)},
    {Code::UNIDIRECTIONAL_SEQUENCE_RNN, 4, 5, LowerSequenceRnn, "Rnn", Operands(4)},
};

}  // namespace

absl::Span<const Lowering> RecurrentLowerings() { return kRecurrentLowerings; }

}  // namespace troupe::tflite
