// Recurrent layers over a whole sequence, from fresh state.
#include <string>
#include <utility>
#include <vector>

#include "graph/formats/tflite/lowering.h"
#include "graph/op_def.h"

namespace troupe::tflite {
namespace {

using schema::Code;

// The positions of UNIDIRECTIONAL_SEQUENCE_LSTM's inputs. Weights and biases come in the order
// input, forget, candidate, output; peepholes likewise, with none for the candidate.
enum LstmInput : uint8_t {
  kLstmWeights = 1,
  kLstmRecurrentWeights = 5,
  kLstmPeepholes = 9,
  kLstmBiases = 12,
  kLstmProjection = 16,
  kLstmOutputState = 18,
  kLstmCellState = 19,
  kLstmLayerNorms = 20,
  kLstmInputCount = 24,
};

absl::StatusOr<std::string> GateFunctionName(schema::Activation activation) {
  if (activation == schema::Activation::NONE) return "Affine";
  if (activation == schema::Activation::RELU) return "Relu";
  if (activation == schema::Activation::TANH) return "Tanh";
  return Unsupported("the activation ", static_cast<int>(activation), " ",
                     schema::EnumNameActivation(activation), " is not supported");
}

Value WithDirectionAxis(Operator& op, Value x) {
  return x.is_left_out() ? x : op.Emit("Unsqueeze", {x, op.Ints({0})})[0];
}

// `operands` are those of Rnn or Lstm after x, with the file's one bias and no axis for directions.
Lowered EmitRecurrence(Operator& op, std::vector<Value> operands, bool time_major,
                       Attributes attributes) {
  Value& bias = operands[2];
  const Value no_second_bias = op.Filled(op.Scalar(0, op.dtype(0)), op.Emit("Shape", {bias}));
  bias = op.builder().Concat({bias, no_second_bias}, 0);
  for (Value& operand : operands) operand = WithDirectionAxis(op, operand);

  const auto swap_batch_and_time = [&](Value x) {
    return time_major ? x : op.builder().Transpose(x, {1, 0, 2});
  };
  operands.insert(operands.begin(), swap_batch_and_time(op.input(0)));
  const Value y = op.Emit(op.target(), operands, std::move(attributes))[0];
  return Only(swap_batch_and_time(op.Emit("Squeeze", {y, op.Ints({1})})));
}

// The gates' parameters in Lstm's order. A layer with no input gate uses 1 - forget in its place,
// and 1 - sigmoid(z) is sigmoid(-z).
Value JoinGates(Operator& op, int first, bool with_candidate = true) {
  const Value forget = op.input(first + 1);
  const Value input = op.has_input(kLstmWeights) ? op.input(first) : op.Emit("Neg", {forget})[0];
  if (!with_candidate) return op.builder().Concat({input, op.input(first + 2), forget}, 0);
  return op.builder().Concat({input, op.input(first + 3), forget, op.input(first + 2)}, 0);
}

Lowered LowerSequenceLstm(Operator& op) {
  const auto& options = op.options<schema::UnidirectionalSequenceLSTMOptions>();
  if (op.has_input(kLstmProjection)) return Unsupported("a projection is not supported");
  if (op.has_input(kLstmLayerNorms + 1)) return Unsupported("layer normalisation is not supported");
  if (options.diagonal_recurrent_tensors()) {
    return Unsupported("diagonal recurrent weights are not supported");
  }
  TROUPE_ASSIGN_OR_RETURN(const std::string function, GateFunctionName(options.activation()));
  const Value peepholes =
      op.has_input(kLstmPeepholes + 1) ? JoinGates(op, kLstmPeepholes, false) : Value();
  return EmitRecurrence(
      op,
      {JoinGates(op, kLstmWeights), JoinGates(op, kLstmRecurrentWeights),
       JoinGates(op, kLstmBiases),
       /*lengths=*/Value(), op.input(kLstmOutputState), op.input(kLstmCellState), peepholes},
      options.time_major(),
      {{"activations", Attribute::Strings{"Sigmoid", function, function}},
       {"cell_clip", options.cell_clip()}});
}

// The inputs are x, the weights, the recurrent weights, the bias and the state.
Lowered LowerSequenceRnn(Operator& op) {
  const auto& options = op.options<schema::SequenceRNNOptions>();
  TROUPE_ASSIGN_OR_RETURN(const std::string function, GateFunctionName(options.activation()));
  return EmitRecurrence(op,
                        {op.input(1), op.input(2), op.input(3), /*lengths=*/Value(), op.input(4)},
                        options.time_major(), {{"activations", Attribute::Strings{function}}});
}

constexpr Lowering kRecurrentLowerings[] = {
    {Code::UNIDIRECTIONAL_SEQUENCE_LSTM, 1, kLstmInputCount, LowerSequenceLstm, "Lstm",
     Operands(kLstmOutputState, kLstmCellState)},
    {Code::UNIDIRECTIONAL_SEQUENCE_RNN, 4, 5, LowerSequenceRnn, "Rnn", Operands(4)},
};

}  // namespace

absl::Span<const Lowering> RecurrentLowerings() { return kRecurrentLowerings; }

}  // namespace troupe::tflite
