// Rewrites arithmetic in its cheapest form, which is also the only form that later passes look for.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "graph/base/status.h"
#include "graph/passes/editing/pattern.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace pattern {
namespace {

constexpr float kNoBound = std::numeric_limits<float>::infinity();

absl::StatusOr<ValueId> JustX(const Match& match) { return match.values[kX]; }

absl::StatusOr<ValueId> DropIdleCast(const Match& match) {
  return attr::kTo.Of(match.root()) == match.type(kX).dtype ? match.values[kX] : kNoValue;
}

Rule::Rewrite OfFloat32(Rule::Rewrite rewrite) {
  return [rewrite = std::move(rewrite)](const Match& match) -> absl::StatusOr<ValueId> {
    return match.type(kX).dtype == DType::kFloat32 ? rewrite(match) : kNoValue;
  };
}

absl::StatusOr<ValueId> EmitCube(const Match& match) {
  TROUPE_ASSIGN_OR_RETURN(const ValueId square, Emit(match, OpId::kSquare, {match.values[kX]}));
  return Emit(match, OpId::kMul, {square, match.values[kX]});
}

absl::StatusOr<ValueId> EmitClamp(const Match& match, float low, float high) {
  return Emit(match, OpId::kClamp, {match.values[kX]}, {{attr::kMin, low}, {attr::kMax, high}});
}

absl::StatusOr<ValueId> ClampFromBelow(const Match& match) {
  return EmitClamp(match, match.scalar, kNoBound);
}

absl::StatusOr<ValueId> ClampFromAbove(const Match& match) {
  return EmitClamp(match, -kNoBound, match.scalar);
}

absl::StatusOr<ValueId> MergeClamps(const Match& match) {
  const Attributes& outer = match.root().attributes;
  const Node& inner = match.editor->node(match.nodes[1]);
  const auto held = [&](float bound) {
    return std::min(std::max(bound, attr::kMin.Of(outer)), attr::kMax.Of(outer));
  };
  if (inner.Is(OpId::kRelu)) return EmitClamp(match, held(0), held(kNoBound));
  return EmitClamp(match, held(attr::kMin.Of(inner)), held(attr::kMax.Of(inner)));
}

absl::StatusOr<ValueId> SumToMean(const Match& match) {
  const NodeView sum = match.editor->view(match.nodes.back());
  const std::optional<Dims>& dims = sum.input(0).dims;
  const std::optional<std::vector<int64_t>> axes = sum.ints(1);
  const std::optional<Dims>& result = sum.output(0).dims;
  if (!dims || !axes || !result || match.scalar_rank > std::ssize(*result)) return kNoValue;
  double count = 1;
  for (const int64_t axis : *axes) {
    const Dim& dim = (*dims)[axis < 0 ? axis + dims->size() : axis];
    if (!dim.is_constant()) return kNoValue;
    count *= dim.size();
  }
  if (match.nodes.size() < 2 || !(std::abs(match.factor * count - 1) < 1e-6)) return kNoValue;
  return Emit(match, OpId::kReduceMean, sum.node().inputs, sum.node().attributes);
}

std::vector<Rule> ArithmeticRules() {
  const Pattern x = kX;
  return {
      {Op(OpId::kCast, {x}), DropIdleCast},
      {AnyOf({Op(OpId::kAdd, {x, 0.0}), Op(OpId::kSub, {x, 0.0}), Op(OpId::kMul, {x, 1.0}),
              Op(OpId::kDiv, {x, 1.0}), Op(OpId::kPow, {x, 1.0}),
              Op(OpId::kClamp, {x}, {{attr::kMin, -kNoBound}, {attr::kMax, kNoBound}})}),
       JustX},
      {Op(OpId::kSub, {0.0, x}), Becomes(OpId::kNeg)},
      {Op(OpId::kPow, {x, 2.0}), OfFloat32(Becomes(OpId::kSquare))},
      {Op(OpId::kPow, {x, 3.0}), OfFloat32(EmitCube)},
      {Op(OpId::kPow, {x, 0.5}), OfFloat32(Becomes(OpId::kSqrt))},
      {AnyOf({Op(OpId::kPow, {x, -1.0}), Op(OpId::kDiv, {1.0, x})}),
       OfFloat32(Becomes(OpId::kReciprocal))},
      {AnyOf({Op(OpId::kPow, {x, -0.5}), Op(OpId::kReciprocal, {Op(OpId::kSqrt, {x})})}),
       OfFloat32(Becomes(OpId::kRsqrt))},
      {Op(OpId::kMax, {x, Scalar()}), OfFloat32(ClampFromBelow)},
      {Op(OpId::kMin, {x, Scalar()}), OfFloat32(ClampFromAbove)},
      {Op(OpId::kClamp, {AnyOf({Op(OpId::kClamp, {x}), Op(OpId::kRelu, {x})})}),
       OfFloat32(MergeClamps)},
      {Multiple({Op(OpId::kReduceSum, {x})}), SumToMean},
  };
}

}  // namespace
}  // namespace pattern

absl::Status SimplifyArithmetic(Editor& editor) {
  return pattern::Apply(editor, pattern::ArithmeticRules());
}

}  // namespace troupe
