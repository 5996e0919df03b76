// Finds activation functions that an exporter has written out in small operators.
#include <cmath>
#include <numbers>

#include "graph/passes/editing/pattern.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace pattern {
namespace {

Pattern GeluByErf(const Pattern& x) {
  const Pattern erf = Op(OpId::kErf, {Product(1 / std::numbers::sqrt2, {x})});
  return AnyOf({Product(0.5, {x, Op(OpId::kAdd, {erf, 1.0})}),
                Product(1, {x, Op(OpId::kAdd, {Product(0.5, {erf}), 0.5})})});
}

Pattern GeluByTanh(const Pattern& x) {
  constexpr double kCubic = 0.044715;
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Pattern argument =
      AnyOf({Product(slope, {Op(OpId::kAdd, {x, Product(kCubic, {x, x, x})})}),
             Product(slope, {x, Op(OpId::kAdd, {1.0, Product(kCubic, {x, x})})})});
  return Product(0.5, {x, Op(OpId::kAdd, {Op(OpId::kTanh, {argument}), 1.0})});
}

absl::StatusOr<ValueId> EmitSwish(const Match& match) {
  return Emit(match, OpId::kSwish, {match.values[kX]}, {{attr::kAlpha, match.factor}});
}

std::vector<Rule> ActivationRules() {
  const Pattern x = kX;
  const Pattern ramp =
      Op(OpId::kClamp, {Op(OpId::kAdd, {x, 3.0})}, {{attr::kMin, 0.0}, {attr::kMax, 6.0}});
  const Pattern hard_sigmoid =
      Op(OpId::kHardSigmoid, {x}, {{attr::kAlpha, 1.0 / 6}, {attr::kBeta, 0.5}});
  const Attributes sixth = {{attr::kAlpha, 1.0 / 6}, {attr::kBeta, 0.5}};
  return {
      {GeluByErf(x), Becomes(OpId::kGelu)},
      {GeluByTanh(x), Becomes(OpId::kGelu, {{attr::kApproximate, "tanh"}})},
      {Product(1, {x, Op(OpId::kSigmoid, {Multiple({x})})}), EmitSwish},
      {Product(1, {x, Op(OpId::kTanh, {Op(OpId::kSoftplus, {x})})}), Becomes(OpId::kMish)},
      {AnyOf({Product(1.0 / 6, {x, ramp}), Product(1, {x, hard_sigmoid})}),
       Becomes(OpId::kHardSwish)},
      {Product(1.0 / 6, {ramp}), Becomes(OpId::kHardSigmoid, sixth)},
  };
}

}  // namespace
}  // namespace pattern

absl::Status RecognizeActivations(Editor& editor) {
  return pattern::Apply(editor, pattern::ActivationRules());
}

}  // namespace troupe
