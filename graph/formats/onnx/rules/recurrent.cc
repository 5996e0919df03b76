// RNN, GRU and LSTM.
#include <utility>
#include <vector>

#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

Lowered LowerRecurrent(Lowering& n, std::string_view op, Attributes attributes) {
  const int64_t hidden = n.Int("hidden_size", n.KnownDim(n.Input(2), -1).value_or(0));
  if (n.KnownDim(n.Input(2), -1).value_or(hidden) != hidden) {
    return Invalid("hidden_size ", hidden, " contradicts the recurrence weights, ",
                   n.builder().TypeOf(n.Input(2)));
  }
  attributes.Set({"direction", n.String("direction", "forward")});
  attributes.Set({"clip", n.Float("clip", 0)});
  attributes.Set({"activations", n.Strings("activations")});
  attributes.Set({"activation_alpha", n.Floats("activation_alpha")});
  attributes.Set({"activation_beta", n.Floats("activation_beta")});
  std::vector<Value> inputs = n.InputsFrom(0);
  if (!n.Flag("layout")) return n.Op(op, inputs, std::move(attributes));

  // The batch comes first in the sequence and in the states, going in and coming out.
  for (const int index : {0, 5, 6}) {
    if (n.has_input(index)) inputs[index] = n.Transpose(inputs[index], {1, 0, 2});
  }
  std::vector<Value> outputs;
  for (const Value output : n.Op(op, inputs, std::move(attributes))) {
    outputs.push_back(
        n.Transpose(output, outputs.empty() ? IntList{2, 0, 1, 3} : IntList{1, 0, 2}));
  }
  return outputs;
}

Lowered LowerGru(Lowering& n) {
  return LowerRecurrent(n, "Gru", {{"linear_before_reset", n.Flag("linear_before_reset")}});
}

Lowered LowerLstm(Lowering& n) {
  return LowerRecurrent(n, "Lstm", {{"input_forget", n.Flag("input_forget")}});
}

constexpr Rule kRecurrentRules[] = {
    {"GRU", LowerGru},
    {"LSTM", LowerLstm},
    {"RNN", [](Lowering& n) { return LowerRecurrent(n, "Rnn", {}); }},
};

}  // namespace

absl::Span<const Rule> RecurrentRules() { return kRecurrentRules; }

}  // namespace troupe::onnx
