#include "graph/ops/math/shape_arithmetic.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/size_limits.h"
#include "graph/ir/op_def.h"

namespace troupe::ops {
namespace {

constexpr bool HoldsSizes(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

// Arithmetic is followed only on numbers that fit int32, so that none can overflow int64.
bool IsSmallNumber(const Element& element) {
  return element.number && std::in_range<int32_t>(*element.number);
}

// The element as `dtype` holds it. It becomes unknown if it does not fit, since the kernel would
// wrap it.
Element FittedTo(DType dtype, Element element) {
  const bool wraps = dtype == DType::kInt32 && element.number && !IsSmallNumber(element);
  return wraps ? Element{} : std::move(element);
}

std::optional<int64_t> CombineNumbers(OpId op, int64_t a, int64_t b) {
  if (op == OpId::kAdd) return a + b;
  if (op == OpId::kSub) return a - b;
  if (op == OpId::kMul) return a * b;
  if (op == OpId::kMin) return std::min(a, b);
  if (op == OpId::kMax) return std::max(a, b);
  if (op == OpId::kEqual) return a == b;
  if (op == OpId::kNotEqual) return a != b;
  if (op == OpId::kLess) return a < b;
  if (op == OpId::kLessEqual) return a <= b;
  if (op == OpId::kGreater) return a > b;
  if (op == OpId::kGreaterEqual) return a >= b;
  if (op == OpId::kDiv && b != 0) return a / b;
  // For operands that are not negative, rounding down and rounding towards zero agree.
  if (op == OpId::kFloorDiv && a >= 0 && b > 0) return a / b;
  if (op == OpId::kMod && a >= 0 && b > 0) return a % b;
  return std::nullopt;
}

// `size` is a named dimension, so it is not negative.
Element CombineWithSize(OpId op, const Element& size, const Element& other) {
  const bool same = size.name == other.name;
  const bool negative = other.number && *other.number < 0;
  if (op == OpId::kEqual && (same || negative)) return {.number = same};
  if (op == OpId::kNotEqual && (same || negative)) return {.number = negative};
  if (op == OpId::kSub && same) return {.number = 0};
  if (op == OpId::kMul && other.number == 0) return other;
  if (op == OpId::kMin && (same || negative)) return other;
  const bool keeps_size =
      ((op == OpId::kAdd || op == OpId::kSub) && other.number == 0) ||
      ((op == OpId::kMul || op == OpId::kDiv || op == OpId::kFloorDiv) && other.number == 1) ||
      (op == OpId::kMax && (same || negative || other.number == 0));
  return keeps_size ? size : Element{};
}

Element CombineElements(OpId op, const Element& a, const Element& b) {
  if (IsSmallNumber(a) && IsSmallNumber(b)) {
    return {.number = CombineNumbers(op, *a.number, *b.number)};
  }
  if (!a.name.empty()) return CombineWithSize(op, a, b);
  return DefOf(op).commutative && !b.name.empty() ? CombineWithSize(op, b, a) : Element{};
}

Element MapElement(OpId op, const Element& x) {
  if (op == OpId::kCast || (op == OpId::kAbs && !x.name.empty())) return x;
  if (!IsSmallNumber(x)) return {};
  if (op == OpId::kAbs) return {.number = std::abs(*x.number)};
  if (op == OpId::kNeg) return {.number = -*x.number};
  if (op == OpId::kNot) return {.number = *x.number == 0};
  return {};
}

Element SelectElement(const Element& condition, const Element& a, const Element& b) {
  if (!condition.number) return {};
  return *condition.number != 0 ? a : b;
}

// The operand's elements, broadcast to `count`.
std::optional<Elements> BroadcastElements(const NodeView& node, int operand, size_t count) {
  const DType dtype = node.input(operand).dtype;
  if (!HoldsSizes(dtype) && dtype != DType::kBool) return std::nullopt;
  std::optional<Elements> elements = node.elements(operand);
  if (elements && elements->size() == 1) return Elements(count, elements->front());
  return elements && elements->size() == count ? elements : std::nullopt;
}

}  // namespace

std::optional<Elements> FollowElementwise(const NodeView& node, const TensorType& output) {
  const OpId op = node.node().op_id();
  if (!HoldsSizes(output.dtype) && (output.dtype != DType::kBool || op == OpId::kCast)) return {};
  const std::optional<Shape> shape = output.shape();
  if (!shape) return std::nullopt;
  const absl::StatusOr<int64_t> count = CheckedSize(output.dtype, *shape);
  if (!count.ok() || *count > kMaxTrackedElements) return std::nullopt;

  std::vector<Elements> operands;
  for (int operand = 0; operand < node.num_inputs(); ++operand) {
    std::optional<Elements> elements = BroadcastElements(node, operand, *count);
    if (!elements) return std::nullopt;
    operands.push_back(*std::move(elements));
  }
  const auto element_at = [&](int64_t i) {
    if (operands.size() == 1) return MapElement(op, operands[0][i]);
    if (operands.size() == 2) return CombineElements(op, operands[0][i], operands[1][i]);
    return SelectElement(operands[0][i], operands[1][i], operands[2][i]);
  };
  Elements result;
  for (int64_t i = 0; i < *count; ++i) result.push_back(FittedTo(output.dtype, element_at(i)));
  return result;
}

std::optional<Elements> FollowProduct(const NodeView& node) {
  const DType dtype = node.input(0).dtype;
  const std::optional<Elements> factors = node.elements(0);
  if (!HoldsSizes(dtype) || !factors) return std::nullopt;
  Element product = {.number = 1};
  for (const Element& factor : *factors) product = CombineElements(OpId::kMul, product, factor);
  return Elements{FittedTo(dtype, product)};
}

}  // namespace troupe::ops
