// Operators that map each element on its own.
#include <cmath>
#include <limits>

#include "graph/base/dtype.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/math/shape_arithmetic.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

absl::Status AddMapped(Inference& node, Takes takes, DType result) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, takes));
  const TensorType output = WithDType(node.input(0), result);
  node.AddOutput(output, FollowElementwise(node, output));
  return absl::OkStatus();
}

template <Takes takes>
absl::Status InferUnary(Inference& node) {
  return AddMapped(node, takes, node.input(0).dtype);
}

absl::Status InferFloatTest(Inference& node) {
  return AddMapped(node, Takes::kFloats, DType::kBool);
}

absl::Status InferClamp(Inference& node) {
  if (std::isnan(node.attributes().Float("min")) || std::isnan(node.attributes().Float("max"))) {
    return Invalid("min and max must not be NaN");
  }
  return InferUnary<Takes::kNumbers>(node);
}

absl::Status InferCast(Inference& node) {
  const DType to = node.attributes().Type("to");
  if (to == DType::kUnknown) return Invalid("to must be a known dtype");
  if (to == DType::kString || node.input(0).dtype == DType::kString) {
    return Unsupported("a cast from ", node.input(0).dtype, " to ", to, " is not supported");
  }
  return AddMapped(node, Takes::kNumbersOrBools, to);
}

constexpr OpDef Unary(std::string_view name, std::string_view summary,
                      absl::Status (*infer)(Inference&) = InferUnary<Takes::kFloats>,
                      AttributeDef first = {}, AttributeDef second = {}) {
  return {.name = name,
          .summary = summary,
          .attributes = {first, second},
          .infer = infer,
          .elementwise = true};
}

constexpr auto kMapsFloats = InferUnary<Takes::kFloats>;
constexpr auto kMapsNumbers = InferUnary<Takes::kNumbers>;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

constexpr OpDef kUnaryOps[] = {
    Unary("Abs", "x: The magnitude of any number. Integers wrap.", kMapsNumbers),
    Unary("Neg", "x: -x, of any number. Integers wrap.", kMapsNumbers),
    Unary("Sign", "x: -1, 0 or 1, of any number. NaN stays.", kMapsNumbers),
    Unary("Square", "x: x * x, of any number. Integers wrap.", kMapsNumbers),
    Unary("Floor", "x: Rounds down."),
    Unary("Ceil", "x: Rounds up."),
    Unary("Round", "x: Rounds to the nearest integer, ties to even."),
    Unary("Sqrt", "x: The square root."),
    Unary("Rsqrt", "x: 1 / sqrt(x)."),
    Unary("Reciprocal", "x: 1 / x."),
    Unary("Exp", "x: e to the power x."),
    Unary("Log", "x: The natural logarithm."),
    Unary("Sin", "x: The sine."),
    Unary("Cos", "x: The cosine."),
    Unary("Tan", "x: The tangent."),
    Unary("Asin", "x: The inverse sine."),
    Unary("Acos", "x: The inverse cosine."),
    Unary("Atan", "x: The inverse tangent."),
    Unary("Sinh", "x: The hyperbolic sine."),
    Unary("Cosh", "x: The hyperbolic cosine."),
    Unary("Tanh", "x: The hyperbolic tangent."),
    Unary("Asinh", "x: The inverse hyperbolic sine."),
    Unary("Acosh", "x: The inverse hyperbolic cosine."),
    Unary("Atanh", "x: The inverse hyperbolic tangent."),
    Unary("Erf", "x: The error function."),
    Unary("Sigmoid", "x: 1 / (1 + exp(-x))."),
    Unary("Relu", "x: max(x, 0), of any number. NaN stays.", kMapsNumbers),
    Unary("LeakyRelu", "x: alpha * x where x < 0, else x.", kMapsFloats,
          FloatAttribute("alpha", 0.01)),
    Unary("Elu", "x: alpha * (exp(x) - 1) where x < 0, else x.", kMapsFloats,
          FloatAttribute("alpha", 1)),
    Unary("Softplus", "x: log(1 + exp(x))."),
    Unary("HardSigmoid", "x: alpha * x + beta, held within [0, 1].", kMapsFloats,
          FloatAttribute("alpha", 0.2), FloatAttribute("beta", 0.5)),
    Unary("HardSwish", "x: x times (x / 6 + 1 / 2, held within [0, 1])."),
    Unary("Gelu", "x: x * (1 + erf(x / sqrt(2))) / 2, or its approximation by tanh.", kMapsFloats,
          ChoiceAttribute("approximate", "none|tanh")),
    Unary("Swish", "x: x * sigmoid(alpha * x).", kMapsFloats, FloatAttribute("alpha", 1)),
    Unary("Mish", "x: x * tanh(softplus(x))."),
    Unary("Clamp",
          "x: min(max(x, min), max), of any number. NaN stays. For integers the bounds are cast.",
          InferClamp, FloatAttribute("min", -kUnbounded), FloatAttribute("max", kUnbounded)),
    Unary("Not", "x: Negates bools.", InferUnary<Takes::kBools>),
    Unary("BitwiseNot", "x: Flips the bits of integers.", InferUnary<Takes::kIntegers>),
    Unary("IsNaN", "x: Whether a float is NaN.", InferFloatTest),
    Unary("IsInf", "x: Whether a float is infinite, of either sign.", InferFloatTest),
    Unary("Cast",
          "x: Converts between numbers and bools. Float to integer truncates and saturates, and "
          "NaN gives 0; integer to integer wraps; all but zero is true.",
          InferCast, RequiredAttribute("to", AttributeKind::kDType)),
};

}  // namespace

absl::Span<const OpDef> UnaryOps() { return kUnaryOps; }

}  // namespace troupe::ops
