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

// The negative axis from which `mean` covers all of `dims`, and nothing before. Axes of size 1 may
// be on either side.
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

// Whether `type` has one element for each row of `dims`, in place to be broadcast along it.
bool IsOnePerRow(const TensorType& type, Dims dims, int axis) {
  std::fill(dims.end() + axis, dims.end(), 1);
  return SurelySameDims(type.dims, dims);
}

// Whether `type` has one element for each of a row's, and leaves the shape of `dims` alone.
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
    if (!node.node().Is("ReduceMean")) continue;
    const std::optional<int> own = TrailingAxis(node, *dims);
    if (!own || !node.output(0).dims || node.attributes().Bool("keep_dims") != keep_dims) return {};
    const size_t rank = node.output(0).dims->size();
    if (*own != axis.value_or(*own) || rank != mean_rank.value_or(rank)) return std::nullopt;
    axis = own;
    mean_rank = rank;
  }
  const auto is_in_place = [&](NodeId id) {
    const NodeView node = match.editor->view(id);
    return node.node().op->elementwise || node.node().Is("ReduceMean") ||
           IsOnePerRow(node.output(0), *dims, *axis);
  };
  return axis && std::ranges::all_of(match.nodes, is_in_place) ? axis : std::nullopt;
}

bool HasRowFactors(const Match& match, int axis) {
  const std::optional<Dims>& dims = match.type(kX).dims;
  return dims && std::ranges::all_of(std::array{kScale, kBias}, [&](Slot slot) {
           return match.values[slot] == kNoValue || IsOneRow(match.type(slot), *dims, axis);
         });
}

absl::StatusOr<ValueId> EmitNorm(const Match& match, std::string_view op, int axis, float epsilon) {
  if (!HasRowFactors(match, axis)) return kNoValue;
  std::vector<ValueId> inputs = {match.values[kX], match.values[kScale], match.values[kBias]};
  while (inputs.back() == kNoValue) inputs.pop_back();
  return Emit(match, op, inputs, {{"axis", axis}, {"epsilon", epsilon}});
}

Rule::Rewrite BecomesNorm(std::string_view op, bool keep_dims) {
  return [=](const Match& match) -> absl::StatusOr<ValueId> {
    const std::optional<int> axis = NormalizedAxis(match, keep_dims);
    return axis ? EmitNorm(match, op, *axis, match.scalar) : kNoValue;
  };
}

// Moves the root's multiplication or addition into the normalisation before it.
absl::StatusOr<ValueId> AbsorbIntoNorm(Match match) {
  const Node& norm = match.editor->node(match.nodes[1]);
  const bool scales = match.root().Is("Mul");
  const std::optional<Dims>& dims = match.type(kX).dims;
  if (!dims || norm.input(2) != kNoValue || (scales && norm.input(1) != kNoValue)) return kNoValue;
  if (!scales) match.values[kScale] = norm.input(1);
  const int64_t axis = norm.attributes.Int("axis");
  return EmitNorm(match, norm.op_name(), axis < 0 ? axis : axis - std::ssize(*dims),
                  norm.attributes.Float("epsilon"));
}

// Means either keep their dimensions, or are reshaped before they meet x again.
class NormPatterns {
 public:
  explicit NormPatterns(bool keep_dims) : keep_dims_(keep_dims) {}

  Pattern LayerNorm() const {
    const Pattern mean = Mean(x_);
    const Pattern centred = Op("Sub", {x_, Spread(mean)});
    const Pattern direct =
        Mean(AnyOf({Squared(centred), Op("SquaredDifference", {x_, Spread(mean)})}));
    // The second is Keras's, which takes off the rounding error of the mean.
    const Pattern by_moments = AnyOf({Op("Sub", {Mean(Squared(x_)), Squared(mean)}),
                                      Op("Sub", {direct, Squared(Mean(centred))})});
    const Pattern variance = AnyOf({direct, by_moments, Op("Relu", {by_moments}),
                                    Op("Clamp", {by_moments}, {{"min", 0.0}, {"max", HUGE_VAL}})});
    return AnyOf({Divided(centred, variance), AsBatchNorm(mean, variance)});
  }

  Pattern RmsNorm() const { return Divided(x_, Mean(Squared(x_))); }

 private:
  static Pattern Mean(const Pattern& of) { return Op("ReduceMean", {of}); }
  static Pattern Squared(const Pattern& of) { return Product(1, {of, of}); }
  static Pattern Root(std::string_view op, const Pattern& variance) {
    return Op(op, {Op("Add", {variance, Scalar()})});
  }

  Pattern Spread(const Pattern& statistic) const {
    if (keep_dims_) return statistic;
    const Pattern reshaped = AnyOf({Op("Reshape", {statistic}), Op("Unsqueeze", {statistic})});
    return AnyOf({reshaped, Op("Expand", {reshaped})});
  }

  Pattern SpreadRoot(std::string_view op, const Pattern& variance) const {
    if (keep_dims_) return Root(op, variance);
    return AnyOf({Spread(Root(op, variance)), Root(op, Spread(variance))});
  }

  Pattern Divided(const Pattern& value, const Pattern& variance) const {
    const Pattern inverse = SpreadRoot("Rsqrt", variance);
    return AnyOf({Op("Div", {value, SpreadRoot("Sqrt", variance)}), Op("Mul", {value, inverse}),
                  Op("Mul", {value, Op("Mul", {inverse, kScale})})});
  }

  // TensorFlow's x * k + (bias - mean * k).
  Pattern AsBatchNorm(const Pattern& mean, const Pattern& variance) const {
    const Pattern inverse = Root("Rsqrt", variance);
    const auto with = [&](const Pattern& k) {
      const Pattern shift = Op("Mul", {mean, k});
      const Pattern offset =
          keep_dims_ ? AnyOf({Op("Neg", {shift}), Op("Sub", {kBias, shift})}) : Op("Neg", {shift});
      return Op("Add", {Op("Mul", {x_, Spread(k)}), Spread(offset)});
    };
    return keep_dims_ ? AnyOf({with(inverse), with(Op("Mul", {inverse, kScale}))}) : with(inverse);
  }

  Pattern x_ = kX;
  bool keep_dims_;
};

std::vector<Rule> NormRules() {
  std::vector<Rule> rules;
  for (const bool keep_dims : {true, false}) {
    rules.push_back({NormPatterns(keep_dims).LayerNorm(), BecomesNorm("LayerNorm", keep_dims)});
    rules.push_back({NormPatterns(keep_dims).RmsNorm(), BecomesNorm("RmsNorm", keep_dims)});
  }
  const Pattern layer_norm = Op("LayerNorm", {kX});
  rules.push_back({Op("Mul", {AnyOf({layer_norm, Op("RmsNorm", {kX})}), kScale}), AbsorbIntoNorm});
  rules.push_back({Op("Add", {layer_norm, kBias}), AbsorbIntoNorm});
  return rules;
}

}  // namespace
}  // namespace pattern

absl::Status RecognizeNorms(Editor& editor) { return pattern::Apply(editor, pattern::NormRules()); }

}  // namespace troupe
