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
  if (!Is8Bit(node.input(0).dtype)) {
    return Invalid("operand 0 must be int8 or uint8, not ", node.input(0).dtype);
  }
  for (const FloatKey key : {attr::kAFactor, attr::kBFactor, attr::kShift}) {
    if (!std::isfinite(key.Of(node))) return Invalid(key.name, " must be finite");
  }
  return InferBinary<Takes::kIntegers>(node);
}

constexpr OpDef Binary(OpId id, std::string_view summary,
                       absl::Status (*infer)(Inference&) = InferBinary<Takes::kNumbers>,
                       AttributeDef attribute = {}) {
  return {.id = id,
          .summary = summary,
          .min_inputs = 2,
          .attributes = {attribute},
          .infer = infer,
          .elementwise = true};
}

constexpr OpDef Commutative(OpId id, std::string_view summary,
                            absl::Status (*infer)(Inference&) = InferBinary<Takes::kNumbers>) {
  OpDef op = Binary(id, summary, infer);
  op.commutative = true;
  return op;
}

constexpr auto kOrdersNumbers = InferComparison<Takes::kNumbers>;
constexpr auto kCombinesBools = InferBinary<Takes::kBools>;
constexpr auto kCombinesBits = InferBinary<Takes::kIntegers>;

constexpr OpDef kBinaryOps[] = {
    Commutative(OpId::kAdd, "a, b: a + b. Integers wrap."),
    Binary(OpId::kSub, "a, b: a - b. Integers wrap."),
    Commutative(OpId::kMul, "a, b: a * b. Integers wrap."),
    Binary(OpId::kDiv, "a, b: a / b. Integers round towards zero, and b = 0 is an error for them."),
    Binary(OpId::kFloorDiv, "a, b: a / b, rounded down. b = 0 is an error for integers."),
    Binary(OpId::kMod,
           "a, b: The remainder, with b's sign as in Python, or with a's as in C if truncated. "
           "b = 0 is an error for integers.",
           InferBinary<Takes::kNumbers>, OptionalAttribute(attr::kTruncated)),
    Binary(OpId::kPow, "a, b: a to the power b, in a's dtype. b may have another.", InferPow),
    Commutative(OpId::kMin, "a, b: The lesser; NaN if either is."),
    Commutative(OpId::kMax, "a, b: The greater; NaN if either is."),
    Binary(OpId::kAtan2, "y, x: The angle of the point (x, y), in [-pi, pi].",
           InferBinary<Takes::kFloats>),
    Commutative(OpId::kSquaredDifference, "a, b: (a - b) * (a - b)."),
    Binary(OpId::kPRelu, "x, slope: slope * x where x < 0, else x."),
    Commutative(OpId::kEqual, "a, b: a == b, also of bools and strings.",
                InferComparison<Takes::kAnything>),
    Commutative(OpId::kNotEqual, "a, b: a != b, also of bools and strings.",
                InferComparison<Takes::kAnything>),
    Binary(OpId::kLess, "a, b: a < b.", kOrdersNumbers),
    Binary(OpId::kLessEqual, "a, b: a <= b.", kOrdersNumbers),
    Binary(OpId::kGreater, "a, b: a > b.", kOrdersNumbers),
    Binary(OpId::kGreaterEqual, "a, b: a >= b.", kOrdersNumbers),
    Commutative(OpId::kAnd, "a, b: Whether both bools are true.", kCombinesBools),
    Commutative(OpId::kOr, "a, b: Whether either bool is true.", kCombinesBools),
    Commutative(OpId::kXor, "a, b: Whether two bools differ.", kCombinesBools),
    Commutative(OpId::kBitwiseAnd, "a, b: a & b, of integers.", kCombinesBits),
    Commutative(OpId::kBitwiseOr, "a, b: a | b, of integers.", kCombinesBits),
    Commutative(OpId::kBitwiseXor, "a, b: a ^ b, of integers.", kCombinesBits),
    Binary(OpId::kShiftLeft, "a, b: a << b. A negative or too large b shifts all bits out.",
           kCombinesBits),
    Binary(OpId::kShiftRight,
           "a, b: a >> b, keeping the sign. A negative or too large b shifts all bits out.",
           kCombinesBits),
    {.id = OpId::kScaledAdd,
     .summary = "a, b: a * a_factor + (b * b_factor + shift) of int8 or uint8, by two fused "
                "multiply-adds in float32, rounded to even and saturated.",
     .min_inputs = 2,
     .attributes = {FloatAttribute(attr::kAFactor, 1), FloatAttribute(attr::kBFactor, 1),
                    FloatAttribute(attr::kShift, 0)},
     .infer = InferScaledAdd,
     .elementwise = true},
    {.id = OpId::kSelect,
     .summary = "condition, a, b: a where the condition is true, else b. Any dtype.",
     .min_inputs = 3,
     .infer = InferSelect,
     .elementwise = true},
};

}  // namespace

absl::Span<const OpDef> BinaryOps() { return kBinaryOps; }

}  // namespace troupe::ops
