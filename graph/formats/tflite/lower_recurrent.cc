// Recurrent layers. Quantised ones compute in float32 and round only their outputs, except for the
// LSTMs that integer_lstm.h handles.
#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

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
Value JoinGates(Operator& op, int first, bool with_candidate = true) {
  const auto gate = [&](int offset) { return op.Real(op.Weights(first + offset)); };
  const Value forget = gate(1);
  const Value input = op.has_input(kLstmWeights) ? gate(0) : op.Op("Neg", {forget})[0];
  if (!with_candidate) return op.Concat({input, gate(2), forget}, 0);
  return op.Concat({input, gate(3), forget, gate(2)}, 0);
}

// An int16 cell saturates after each step, even if the layer does not ask for a bound.
float CellClip(const Operator& op, float stated) {
  const TensorType cell = op.type(kLstmCellState);
  if (!cell.quantization || cell.dtype != DType::kInt16) return stated;
  const float reach = cell.quantization->scales[0] * INT16_MAX;
  return stated > 0 ? std::min(stated, reach) : reach;
}

Lowered LowerSequenceLstm(Operator& op) {
  const auto& options = op.options<schema::UnidirectionalSequenceLSTMOptions>();
  if (op.has_input(kLstmProjection)) return Unsupported("a projection is not supported");
  if (op.has_input(kLstmLayerNorms + 1)) return Unsupported("layer normalisation is not supported");
  if (options.diagonal_recurrent_tensors()) {
    return Unsupported("diagonal recurrent weights are not supported");
  }
  if (IsIntegerLstm(op)) return LowerIntegerLstm(op);
  TROUPE_ASSIGN_OR_RETURN(const std::string function, GateFunctionName(options.activation()));
  const Value peepholes =
      op.has_input(kLstmPeepholes + 1) ? JoinGates(op, kLstmPeepholes, false) : Value();
  return Values(EmitRecurrence(
      op,
      {op.input(0), JoinGates(op, kLstmWeights), JoinGates(op, kLstmRecurrentWeights),
       JoinGates(op, kLstmBiases),
       /*lengths=*/Value(), op.input(kLstmOutputState), op.input(kLstmCellState), peepholes},
      options.time_major(),
      {{"activations", Attribute::Strings{"Sigmoid", function, function}},
       {"cell_clip", CellClip(op, options.cell_clip())}}));
}

// The inputs after x are the weights, the recurrent weights, the bias and the state.
Lowered EmitRnn(Operator& op, Value x, schema::Activation activation, bool time_major) {
  TROUPE_ASSIGN_OR_RETURN(const std::string function, GateFunctionName(activation));
  return Values(EmitRecurrence(
      op, {x, op.Weights(1), op.Weights(2), op.input(3), /*lengths=*/Value(), op.input(4)},
      time_major, {{"activations", Attribute::Strings{function}}}));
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
    {Code::RNN, 4, 5, LowerRnn, "Rnn", Operands(4)},
    {Code::UNIDIRECTIONAL_SEQUENCE_LSTM, 1, kLstmInputCount, LowerSequenceLstm, "Lstm",
     Operands(kLstmOutputState, kLstmCellState)},
    {Code::UNIDIRECTIONAL_SEQUENCE_RNN, 4, 5, LowerSequenceRnn, "Rnn", Operands(4)},
};

}  // namespace

absl::Span<const Lowering> RecurrentLowerings() { return kRecurrentLowerings; }

}  // namespace troupe::tflite
