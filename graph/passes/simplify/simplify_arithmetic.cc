// Gives arithmetic its cheapest spelling, which is also the one that later passes look for.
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
  return match.root().attributes.Type("to") == match.type(kX).dtype ? match.values[kX] : kNoValue;
}

Rule::Rewrite OfFloat32(Rule::Rewrite rewrite) {
  return [rewrite = std::move(rewrite)](const Match& match) -> absl::StatusOr<ValueId> {
    return match.type(kX).dtype == DType::kFloat32 ? rewrite(match) : kNoValue;
  };
}

absl::StatusOr<ValueId> EmitCube(const Match& match) {
  TROUPE_ASSIGN_OR_RETURN(const ValueId square, Emit(match, "Square", {match.values[kX]}));
  return Emit(match, "Mul", {square, match.values[kX]});
}

absl::StatusOr<ValueId> EmitClamp(const Match& match, float low, float high) {
  return Emit(match, "Clamp", {match.values[kX]}, {{"min", low}, {"max", high}});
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
    return std::min(std::max(bound, outer.Float("min")), outer.Float("max"));
  };
  if (inner.Is("Relu")) return EmitClamp(match, held(0), held(kNoBound));
  return EmitClamp(match, held(inner.attributes.Float("min")), held(inner.attributes.Float("max")));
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
  return Emit(match, "ReduceMean", sum.node().inputs, sum.node().attributes);
}

std::vector<Rule> ArithmeticRules() {
  const Pattern x = kX;
  return {
      {Op("Cast", {x}), DropIdleCast},
      {AnyOf({Op("Add", {x, 0.0}), Op("Sub", {x, 0.0}), Op("Mul", {x, 1.0}), Op("Div", {x, 1.0}),
              Op("Pow", {x, 1.0}), Op("Clamp", {x}, {{"min", -kNoBound}, {"max", kNoBound}})}),
       JustX},
      {Op("Sub", {0.0, x}), Becomes("Neg")},
      {Op("Pow", {x, 2.0}), OfFloat32(Becomes("Square"))},
      {Op("Pow", {x, 3.0}), OfFloat32(EmitCube)},
      {Op("Pow", {x, 0.5}), OfFloat32(Becomes("Sqrt"))},
      {AnyOf({Op("Pow", {x, -1.0}), Op("Div", {1.0, x})}), OfFloat32(Becomes("Reciprocal"))},
      {AnyOf({Op("Pow", {x, -0.5}), Op("Reciprocal", {Op("Sqrt", {x})})}),
       OfFloat32(Becomes("Rsqrt"))},
      {Op("Max", {x, Scalar()}), OfFloat32(ClampFromBelow)},
      {Op("Min", {x, Scalar()}), OfFloat32(ClampFromAbove)},
      {Op("Clamp", {AnyOf({Op("Clamp", {x}), Op("Relu", {x})})}), OfFloat32(MergeClamps)},
      {Multiple({Op("ReduceSum", {x})}), SumToMean},
  };
}

}  // namespace
}  // namespace pattern

absl::Status SimplifyArithmetic(Editor& editor) {
  return pattern::Apply(editor, pattern::ArithmeticRules());
}

}  // namespace troupe
