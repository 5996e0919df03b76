#include "graph/ops/element_kinds.h"

#include "graph/base/dtype.h"

namespace troupe::ops {

absl::Status CheckElements(const NodeView& node, int operand, Takes takes) {
  const DType dtype = node.input(operand).dtype;
  const auto require = [&](bool holds, const char* wanted) {
    return holds ? absl::OkStatus()
                 : Invalid("operand ", operand, " must hold ", wanted, ", not ", dtype);
  };
  switch (takes) {
    case Takes::kFloats:
      return require(IsFloat(dtype), "floats");
    case Takes::kIntegers:
      return require(IsInteger(dtype), "integers");
    case Takes::kBools:
      return require(dtype == DType::kBool, "bools");
    case Takes::kNumbers:
      return require(IsNumber(dtype), "numbers");
    case Takes::kNumbersOrBools:
      return require(IsNumber(dtype) || dtype == DType::kBool, "numbers or bools");
    case Takes::kAnything:
      break;
  }
  return absl::OkStatus();
}

absl::Status CheckSameDType(const NodeView& node, int operand, int like) {
  if (!node.has_input(operand) || node.input(operand).dtype == node.input(like).dtype) {
    return absl::OkStatus();
  }
  return Invalid("operands ", like, " and ", operand, " must have one dtype, not ",
                 node.input(like).dtype, " and ", node.input(operand).dtype);
}

TensorType WithDType(const TensorType& type, DType dtype) {
  TensorType result(dtype);
  result.dims = type.dims;
  return result;
}

}  // namespace troupe::ops
