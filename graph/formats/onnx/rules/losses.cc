// The two losses, which models also use to score sequences.
#include <string>

#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// `scores` is [N,classes,...], and the labels lack the second axis.
Value WeightedLoss(Lowering& n, Value scores) {
  Value labels = n.Cast(n.Input(1), DType::kInt64);
  Value ignored;
  const auto unless_ignored = [&](Value x) {
    return ignored.is_left_out() ? x : n.Select(ignored, n.Like(x, 0), x);
  };
  if (n.Has("ignore_index")) ignored = n.Op("Equal", {labels, n.Index(n.Int("ignore_index"))});
  labels = unless_ignored(labels);

  const Value picked = n.Op("GatherElements", {scores, n.Unsqueeze(labels, {1})}, {{"axis", 1}});
  const Value weights = n.has_input(2) ? n.Gather(n.Input(2), labels, 0)
                                       : n.Op("Expand", {n.Like(scores, 1), n.ShapeOf(labels)});
  const Value losses = unless_ignored(n.Mul(n.Op("Neg", {n.Squeeze(picked, {1})}), weights));

  const std::string reduction = n.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Value sum = n.Op("ReduceSum", {losses});
  return reduction == "sum" ? sum : n.Div(sum, n.Op("ReduceSum", {unless_ignored(weights)}));
}

Lowered LowerNegativeLogLikelihood(Lowering& n) { return WeightedLoss(n, n.Input(0)); }

Lowered LowerSoftmaxCrossEntropy(Lowering& n) {
  const Value log_probabilities = n.Op("LogSoftmax", {n.Input(0)}, {{"axis", 1}});
  return std::vector<Value>{WeightedLoss(n, log_probabilities), log_probabilities};
}

constexpr Rule kLossRules[] = {
    {"NegativeLogLikelihoodLoss", LowerNegativeLogLikelihood},
    {"SoftmaxCrossEntropyLoss", LowerSoftmaxCrossEntropy},
};

}  // namespace

absl::Span<const Rule> LossRules() { return kLossRules; }

}  // namespace troupe::onnx
