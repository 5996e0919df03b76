// Finds layer and RMS normalisation that an exporter has written out in small operators.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/passes/editing/pattern.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace pattern {
namespace {

// If `mean` reduces exactly the trailing axes of `dims`, returns the first of them as a negative
// axis. Axes of size 1 are ignored, since reducing them changes nothing.
std::optional<int> TrailingAxis(const NodeView& mean, const Dims& dims) {
  const std::optional<std::vector<int64_t>> listed = mean.ints(1);
  if (!listed) return std::nullopt;
  const int rank = static_cast<int>(dims.size());
  std::optional<int> first;
  for (int axis = -rank; axis < 0; ++axis) {
    if (dims[axis + rank].size() == 1) continue;
    const bool reduced =
        std::ranges::count(*listed, axis) + std::ranges::count(*listed, axis + rank) > 0;
    if (first && !reduced) return std::nullopt;
    if (!first && reduced) first = axis;
  }
  return first;
}

// Whether `type` is `dims` with the axes from `axis` on reduced to 1, as a mean or a variance is.
bool IsOnePerRow(const TensorType& type, Dims dims, int axis) {
  std::fill(dims.end() + axis, dims.end(), 1);
  return SurelySameDims(type.dims, dims);
}

// Whether `type` covers exactly the axes of `dims` from `axis` on, as a scale or a bias does, and
// does not raise the rank.
bool IsOneRow(const TensorType& type, Dims dims, int axis) {
  if (!type.dims || type.dims->size() > dims.size() || std::ssize(*type.dims) < -axis) return false;
  std::fill(dims.begin(), dims.end() + axis, 1);
  return std::equal(type.dims->rbegin(), type.dims->rend(), dims.rbegin(), SurelyEqual);
}

// The axis from which the match normalises, if all its means and reshapes agree on one.
std::optional<int> NormalizedAxis(const Match& match, bool keep_dims) {
  const std::optional<Dims>& dims = match.type(kX).dims;
  if (!dims || match.type(kX).dtype != DType::kFloat32) return std::nullopt;
  std::optional<int> axis;
  std::optional<size_t> mean_rank;
  for (const NodeId id : match.nodes) {
    const NodeView node = match.editor->view(id);
    if (!node.node().Is(OpId::kReduceMean)) continue;
    const std::optional<int> own = TrailingAxis(node, *dims);
    if (!own || !node.output(0).dims || attr::kKeepDims.Of(node) != keep_dims) return {};
    const size_t rank = node.output(0).dims->size();
    if (*own != axis.value_or(*own) || rank != mean_rank.value_or(rank)) return std::nullopt;
    axis = own;
    mean_rank = rank;
  }
  const auto is_in_place = [&](NodeId id) {
    const NodeView node = match.editor->view(id);
    return node.node().op->elementwise || node.node().Is(OpId::kReduceMean) ||
           IsOnePerRow(node.output(0), *dims, *axis);
  };
  return axis && std::ranges::all_of(match.nodes, is_in_place) ? axis : std::nullopt;
}

bool HasRowFactors(const Match& match, int axis) {
  const std::optional<Dims>& dims = match.type(kX).dims;
  return dims && std::ranges::all_of(std::array{kScale, kBias}, [&](Variable variable) {
           return match.values[variable] == kNoValue || IsOneRow(match.type(variable), *dims, axis);
         });
}

absl::StatusOr<ValueId> EmitNorm(const Match& match, OpId op, int axis, float epsilon) {
  if (!HasRowFactors(match, axis)) return kNoValue;
  std::vector<ValueId> inputs = {match.values[kX], match.values[kScale], match.values[kBias]};
  while (inputs.back() == kNoValue) inputs.pop_back();
  return Emit(match, op, inputs, {{attr::kAxis, axis}, {attr::kEpsilon, epsilon}});
}

Rule::Rewrite BecomesNorm(OpId op, bool keep_dims) {
  return [=](const Match& match) -> absl::StatusOr<ValueId> {
    const std::optional<int> axis = NormalizedAxis(match, keep_dims);
    return axis ? EmitNorm(match, op, *axis, match.scalar) : kNoValue;
  };
}

// Moves the root's multiplication or addition into the normalisation before it.
absl::StatusOr<ValueId> AbsorbIntoNorm(Match match) {
  const Node& norm = match.editor->node(match.nodes[1]);
  const bool scales = match.root().Is(OpId::kMul);
  const std::optional<Dims>& dims = match.type(kX).dims;
  if (!dims || norm.input(2) != kNoValue || (scales && norm.input(1) != kNoValue)) return kNoValue;
  if (!scales) match.values[kScale] = norm.input(1);
  const int64_t axis = attr::kAxis.Of(norm);
  return EmitNorm(match, norm.op_id(), axis < 0 ? axis : axis - std::ssize(*dims),
                  attr::kEpsilon.Of(norm));
}

// The patterns for one style of export. With `keep_dims` the means keep their reduced axes. Without
// it, they are reshaped before they are combined with x.
class NormPatterns {
 public:
  explicit NormPatterns(bool keep_dims) : keep_dims_(keep_dims) {}

  Pattern LayerNorm() const {
    const Pattern mean = Mean(x_);
    const Pattern centred = Op(OpId::kSub, {x_, Spread(mean)});
    const Pattern direct =
        Mean(AnyOf({Squared(centred), Op(OpId::kSquaredDifference, {x_, Spread(mean)})}));
    // The second form is Keras's, which subtracts a correction for the rounding error of the mean.
    const Pattern by_moments = AnyOf({Op(OpId::kSub, {Mean(Squared(x_)), Squared(mean)}),
                                      Op(OpId::kSub, {direct, Squared(Mean(centred))})});
    const Pattern variance =
        AnyOf({direct, by_moments, Op(OpId::kRelu, {by_moments}),
               Op(OpId::kClamp, {by_moments}, {{attr::kMin, 0.0}, {attr::kMax, HUGE_VAL}})});
    return AnyOf({Divided(centred, variance), AsBatchNorm(mean, variance)});
  }

  Pattern RmsNorm() const { return Divided(x_, Mean(Squared(x_))); }

 private:
  static Pattern Mean(const Pattern& of) { return Op(OpId::kReduceMean, {of}); }
  static Pattern Squared(const Pattern& of) { return Product(1, {of, of}); }
  static Pattern Root(OpId op, const Pattern& variance) {
    return Op(op, {Op(OpId::kAdd, {variance, Scalar()})});
  }

  Pattern Spread(const Pattern& statistic) const {
    if (keep_dims_) return statistic;
    const Pattern reshaped =
        AnyOf({Op(OpId::kReshape, {statistic}), Op(OpId::kUnsqueeze, {statistic})});
    return AnyOf({reshaped, Op(OpId::kExpand, {reshaped})});
  }

  Pattern SpreadRoot(OpId op, const Pattern& variance) const {
    if (keep_dims_) return Root(op, variance);
    return AnyOf({Spread(Root(op, variance)), Root(op, Spread(variance))});
  }

  Pattern Divided(const Pattern& value, const Pattern& variance) const {
    const Pattern inverse = SpreadRoot(OpId::kRsqrt, variance);
    return AnyOf({Op(OpId::kDiv, {value, SpreadRoot(OpId::kSqrt, variance)}),
                  Op(OpId::kMul, {value, inverse}),
                  Op(OpId::kMul, {value, Op(OpId::kMul, {inverse, kScale})})});
  }

  // TensorFlow's x * k + (bias - mean * k).
  Pattern AsBatchNorm(const Pattern& mean, const Pattern& variance) const {
    const Pattern inverse = Root(OpId::kRsqrt, variance);
    const auto with = [&](const Pattern& k) {
      const Pattern shift = Op(OpId::kMul, {mean, k});
      const Pattern offset = keep_dims_
                                 ? AnyOf({Op(OpId::kNeg, {shift}), Op(OpId::kSub, {kBias, shift})})
                                 : Op(OpId::kNeg, {shift});
      return Op(OpId::kAdd, {Op(OpId::kMul, {x_, Spread(k)}), Spread(offset)});
    };
    return keep_dims_ ? AnyOf({with(inverse), with(Op(OpId::kMul, {inverse, kScale}))})
                      : with(inverse);
  }

  Pattern x_ = kX;
  bool keep_dims_;
};

std::vector<Rule> NormRules() {
  std::vector<Rule> rules;
  for (const bool keep_dims : {true, false}) {
    rules.push_back(
        {NormPatterns(keep_dims).LayerNorm(), BecomesNorm(OpId::kLayerNorm, keep_dims)});
    rules.push_back({NormPatterns(keep_dims).RmsNorm(), BecomesNorm(OpId::kRmsNorm, keep_dims)});
  }
  const Pattern layer_norm = Op(OpId::kLayerNorm, {kX});
  rules.push_back(
      {Op(OpId::kMul, {AnyOf({layer_norm, Op(OpId::kRmsNorm, {kX})}), kScale}), AbsorbIntoNorm});
  rules.push_back({Op(OpId::kAdd, {layer_norm, kBias}), AbsorbIntoNorm});
  return rules;
}

}  // namespace
}  // namespace pattern

absl::Status RecognizeNorms(Editor& editor) { return pattern::Apply(editor, pattern::NormRules()); }

}  // namespace troupe
