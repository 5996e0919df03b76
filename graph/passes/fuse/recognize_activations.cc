// Finds activation functions that an exporter has written out in small operators.
#include <cmath>
#include <numbers>

#include "graph/passes/editing/pattern.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace pattern {
namespace {

Pattern GeluByErf(const Pattern& x) {
  const Pattern erf = Op("Erf", {Product(1 / std::numbers::sqrt2, {x})});
  return AnyOf({Product(0.5, {x, Op("Add", {erf, 1.0})}),
                Product(1, {x, Op("Add", {Product(0.5, {erf}), 0.5})})});
}

Pattern GeluByTanh(const Pattern& x) {
  constexpr double kCubic = 0.044715;
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Pattern argument = AnyOf({Product(slope, {Op("Add", {x, Product(kCubic, {x, x, x})})}),
                                  Product(slope, {x, Op("Add", {1.0, Product(kCubic, {x, x})})})});
  return Product(0.5, {x, Op("Add", {Op("Tanh", {argument}), 1.0})});
}

absl::StatusOr<ValueId> EmitSwish(const Match& match) {
  return Emit(match, "Swish", {match.values[kX]}, {{"alpha", match.factor}});
}

std::vector<Rule> ActivationRules() {
  const Pattern x = kX;
  const Pattern ramp = Op("Clamp", {Op("Add", {x, 3.0})}, {{"min", 0.0}, {"max", 6.0}});
  const Attributes sixth = {{"alpha", 1.0 / 6}, {"beta", 0.5}};
  return {
      {GeluByErf(x), Becomes("Gelu")},
      {GeluByTanh(x), Becomes("Gelu", {{"approximate", "tanh"}})},
      {Product(1, {x, Op("Sigmoid", {Multiple({x})})}), EmitSwish},
      {Product(1, {x, Op("Tanh", {Op("Softplus", {x})})}), Becomes("Mish")},
      {AnyOf({Product(1.0 / 6, {x, ramp}), Product(1, {x, Op("HardSigmoid", {x}, sixth)})}),
       Becomes("HardSwish")},
      {Product(1.0 / 6, {ramp}), Becomes("HardSigmoid", sixth)},
  };
}

}  // namespace
}  // namespace pattern

absl::Status RecognizeActivations(Editor& editor) {
  return pattern::Apply(editor, pattern::ActivationRules());
}

}  // namespace troupe
