// Operators that combine the elements of operands broadcast by NumPy's rule.
#include <cmath>
#include <string_view>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/layers/quantization.h"
#include "graph/ops/math/shape_arithmetic.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

absl::Status AddBroadcastOutput(Inference& node, DType dtype) {
  TensorType output = WithDType(node.input(0), dtype);
  for (int operand = 1; operand < node.num_inputs(); ++operand) {
    TROUPE_ASSIGN_OR_RETURN(output.dims, Broadcast(output.dims, node.input(operand).dims));
  }
  node.AddOutput(output, FollowElementwise(node, output));
  return absl::OkStatus();
}

absl::Status AddCombined(Inference& node, Takes takes, DType result) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, takes));
  TROUPE_RETURN_IF_ERROR(CheckSameDType(node, 1, 0));
  return AddBroadcastOutput(node, result);
}

template <Takes takes>
absl::Status InferBinary(Inference& node) {
  return AddCombined(node, takes, node.input(0).dtype);
}

template <Takes takes>
absl::Status InferComparison(Inference& node) {
  return AddCombined(node, takes, DType::kBool);
}

absl::Status InferPow(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, Takes::kNumbers));
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 1, Takes::kNumbers));
  return AddBroadcastOutput(node, node.input(0).dtype);
}

absl::Status InferSelect(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, Takes::kBools));
  TROUPE_RETURN_IF_ERROR(CheckSameDType(node, 2, 1));
  return AddBroadcastOutput(node, node.input(1).dtype);
}

absl::Status InferScaledAdd(Inference& node) {
  if (!IsByte(node.input(0).dtype)) {
    return Invalid("operand 0 must be int8 or uint8, not ", node.input(0).dtype);
  }
  for (const std::string_view name : {"a_factor", "b_factor", "shift"}) {
    if (!std::isfinite(node.attributes().Float(name))) return Invalid(name, " must be finite");
  }
  return InferBinary<Takes::kIntegers>(node);
}

constexpr OpDef Binary(std::string_view name, std::string_view summary,
                       absl::Status (*infer)(Inference&) = InferBinary<Takes::kNumbers>,
                       AttributeDef attribute = {}) {
  return {.name = name,
          .summary = summary,
          .min_inputs = 2,
          .attributes = {attribute},
          .infer = infer,
          .elementwise = true};
}

constexpr auto kOrdersNumbers = InferComparison<Takes::kNumbers>;
constexpr auto kCombinesBools = InferBinary<Takes::kBools>;
constexpr auto kCombinesBits = InferBinary<Takes::kIntegers>;

constexpr OpDef kBinaryOps[] = {
    Binary("Add", "a, b: a + b. Integers wrap."),
    Binary("Sub", "a, b: a - b. Integers wrap."),
    Binary("Mul", "a, b: a * b. Integers wrap."),
    Binary("Div", "a, b: a / b. Integers round towards zero, and b = 0 is an error for them."),
    Binary("FloorDiv", "a, b: a / b, rounded down. b = 0 is an error for integers."),
    Binary("Mod",
           "a, b: The remainder, with b's sign as in Python, or with a's as in C if truncated. "
           "b = 0 is an error for integers.",
           InferBinary<Takes::kNumbers>, IntAttribute("truncated")),
    Binary("Pow", "a, b: a to the power b, in a's dtype. b may have another.", InferPow),
    Binary("Min", "a, b: The lesser; NaN if either is."),
    Binary("Max", "a, b: The greater; NaN if either is."),
    Binary("Atan2", "y, x: The angle of the point (x, y), in [-pi, pi].",
           InferBinary<Takes::kFloats>),
    Binary("SquaredDifference", "a, b: (a - b) * (a - b)."),
    Binary("PRelu", "x, slope: slope * x where x < 0, else x."),
    Binary("Equal", "a, b: a == b, also of bools and strings.", InferComparison<Takes::kAnything>),
    Binary("NotEqual", "a, b: a != b, also of bools and strings.",
           InferComparison<Takes::kAnything>),
    Binary("Less", "a, b: a < b.", kOrdersNumbers),
    Binary("LessEqual", "a, b: a <= b.", kOrdersNumbers),
    Binary("Greater", "a, b: a > b.", kOrdersNumbers),
    Binary("GreaterEqual", "a, b: a >= b.", kOrdersNumbers),
    Binary("And", "a, b: Whether both bools are true.", kCombinesBools),
    Binary("Or", "a, b: Whether either bool is true.", kCombinesBools),
    Binary("Xor", "a, b: Whether two bools differ.", kCombinesBools),
    Binary("BitwiseAnd", "a, b: a & b, of integers.", kCombinesBits),
    Binary("BitwiseOr", "a, b: a | b, of integers.", kCombinesBits),
    Binary("BitwiseXor", "a, b: a ^ b, of integers.", kCombinesBits),
    Binary("ShiftLeft", "a, b: a << b. A negative or too large b shifts all bits out.",
           kCombinesBits),
    Binary("ShiftRight",
           "a, b: a >> b, keeping the sign. A negative or too large b shifts all bits out.",
           kCombinesBits),
    {.name = "ScaledAdd",
     .summary = "a, b: a * a_factor + (b * b_factor + shift) of int8 or uint8, by two fused "
                "multiply-adds in float32, rounded to even and saturated.",
     .min_inputs = 2,
     .attributes = {FloatAttribute("a_factor", 1), FloatAttribute("b_factor", 1),
                    FloatAttribute("shift", 0)},
     .infer = InferScaledAdd,
     .elementwise = true},
    {.name = "Select",
     .summary = "condition, a, b: a where the condition is true, else b. Any dtype.",
     .min_inputs = 3,
     .infer = InferSelect,
     .elementwise = true},
};

}  // namespace

absl::Span<const OpDef> BinaryOps() { return kBinaryOps; }

}  // namespace troupe::ops
