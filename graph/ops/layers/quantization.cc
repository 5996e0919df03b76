// Conversions between floats and quantised integers, and products of integers with zero points.
#include "graph/ops/layers/quantization.h"

#include <algorithm>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ir/infer.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/layers/linear.h"
#include "graph/ops/movement/movement.h"
#include "graph/ops/registry.h"

namespace troupe {

std::optional<Quantization> QuantizationIn(const Attributes& attributes) {
  const absl::Span<const float> scales = attr::kScales.Of(attributes);
  if (scales.empty()) return std::nullopt;
  const auto narrow = [](int64_t number) {
    return static_cast<int32_t>(std::clamp<int64_t>(number, INT32_MIN, INT32_MAX));
  };
  Quantization quantization{.scales = {scales.begin(), scales.end()}};
  for (const int64_t zero : attr::kZeroPoints.Of(attributes)) {
    quantization.zero_points.push_back(narrow(zero));
  }
  if (quantization.zero_points.empty()) quantization.zero_points.resize(scales.size());
  if (scales.size() > 1) quantization.axis = narrow(attr::kAxis.Of(attributes));
  return quantization;
}

void StoreQuantization(const Quantization& quantization, Attributes& attributes) {
  const auto& [scales, zero_points, axis] = quantization;
  attributes.Set({attr::kScales, scales});
  attributes.Set({attr::kZeroPoints, Attribute::Ints(zero_points.begin(), zero_points.end())});
  if (scales.size() > 1) attributes.Set({attr::kAxis, axis});
}

namespace ops {

FloatOperands::FloatOperands(const NodeView& node, int count) : node_(node.node()) {
  operands_.resize(count);
  for (int i = 0; i < count; ++i) {
    if (!node.has_input(i)) continue;
    operands_[i] = Is8Bit(node.input(i).dtype)
                       ? ValueInfo{.type = WithDType(node.input(i), DType::kFloat32)}
                       : node.input_info(i);
  }
}

NodeView FloatOperands::view() const {
  std::vector<const ValueInfo*> inputs;
  inputs.reserve(operands_.size());
  for (const auto& operand : operands_) inputs.push_back(operand ? &*operand : nullptr);
  return {node_, std::move(inputs)};
}

namespace {

// Operand 0 as `dtype`, with the quantisation that the attributes state, if any.
absl::StatusOr<TensorType> StatedType(const NodeView& node, DType dtype) {
  TensorType type = WithDType(node.input(0), dtype);
  type.quantization = QuantizationIn(node.attributes());
  if (!type.quantization) {
    if (attr::kZeroPoints.Of(node).empty()) return type;
    return Invalid("there are zero_points but no scales");
  }
  if (type.dims && type.quantization->axis < 0) {
    TROUPE_ASSIGN_OR_RETURN(type.quantization->axis,
                            NormalizeAxis(type.quantization->axis, std::ssize(*type.dims)));
  }
  TROUPE_RETURN_IF_ERROR(ValidateType(type));
  return type;
}

// Checks the shape of a scale or zero point operand. It may have one element, or the shape of the
// axes of x that start at `axis`, or the whole shape of x.
absl::Status CheckSpread(const NodeView& node, int index, std::string_view role) {
  if (CheckSingleElement(node, index, role).ok() || !node.input(0).dims) return absl::OkStatus();
  const Dims& x = *node.input(0).dims;
  const Dims& given = *node.input(index).dims;
  if (std::ranges::equal(given, x, MaybeEqual)) return absl::OkStatus();
  TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(attr::kAxis.Of(node), std::ssize(x)));
  if (std::ranges::equal(given, absl::MakeSpan(x).subspan(axis, given.size()), MaybeEqual)) {
    return absl::OkStatus();
  }
  return Invalid(role, " of shape ", given, " does not match axis ", axis, " of ", x);
}

// Checks a Quantize or a Dequantize, and returns the type of its integer tensor.
absl::StatusOr<TensorType> IntegerSide(const NodeView& node, DType dtype) {
  if (!IsInteger(dtype)) return Invalid("only integers can be quantised, not ", dtype);
  TROUPE_ASSIGN_OR_RETURN(TensorType type, StatedType(node, dtype));
  if (type.quantization) {
    if (!node.has_input(1) && !node.has_input(2)) return type;
    return Invalid("scales and zero points are attributes or operands, not both");
  }
  if (!node.has_input(1)) return Invalid("there is no scale");
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 1, Takes::kFloats));
  TROUPE_RETURN_IF_ERROR(CheckSpread(node, 1, "the scale"));
  TROUPE_RETURN_IF_ERROR(CheckSpread(node, 2, "the zero point"));
  if (node.has_input(2) && node.input(2).dtype != dtype) {
    return Invalid("the zero point must be ", dtype, ", not ", node.input(2).dtype);
  }
  return type;
}

absl::Status InferQuantize(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, Takes::kFloats));
  TROUPE_ASSIGN_OR_RETURN(TensorType type, IntegerSide(node, attr::kTo.Of(node)));
  if (attr::kPlain.Of(node)) type.quantization.reset();
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

absl::Status InferDequantize(Inference& node) {
  TROUPE_RETURN_IF_ERROR(IntegerSide(node, node.input(0).dtype).status());
  node.AddOutput(WithDType(node.input(0), DType::kFloat32));
  return absl::OkStatus();
}

absl::Status InferRelabel(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(TensorType type, StatedType(node, node.input(0).dtype));
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

absl::Status InferDynamicQuantize(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, Takes::kFloats));
  const int64_t batch_axes = attr::kBatchAxes.Of(node);
  TensorType scales(DType::kFloat32);
  scales.dims = batch_axes == 0 ? Dims() : node.input(0).dims;
  if (batch_axes < 0 || (scales.dims && batch_axes > std::ssize(*scales.dims))) {
    return Invalid("batch_axes ", batch_axes, " is out of range for ", node.input(0));
  }
  if (scales.dims) scales.dims->resize(batch_axes);
  node.AddOutput(WithDType(node.input(0), DType::kUInt8));
  node.AddOutput(scales);
  node.AddOutput(WithDType(scales, DType::kUInt8));
  return absl::OkStatus();
}

// Checks that operand `index` is 8-bit, and that its zero point, which is operand `index + 2`, has
// one element or one for each index along `axis`.
absl::Status CheckZeroPoints(const NodeView& node, int index, int axis) {
  if (!Is8Bit(node.input(index).dtype)) {
    return Invalid("operand ", index, " must be int8 or uint8, not ", node.input(index).dtype);
  }
  TROUPE_RETURN_IF_ERROR(CheckSameDType(node, index + 2, index));
  const std::optional<Dims>& dims = node.input(index).dims;
  if (CheckSingleElement(node, index + 2, "").ok() || !dims) return absl::OkStatus();
  const Dims& zeros = *node.input(index + 2).dims;
  if (zeros.size() == 1 && dims->size() >= 2 &&
      MaybeEqual(zeros[0], (*dims)[axis < 0 ? axis + dims->size() : axis])) {
    return absl::OkStatus();
  }
  return Invalid("zero points of shape ", zeros, " do not match ", *dims);
}

absl::Status InferIntegerMatMul(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckZeroPoints(node, 0, -2));
  TROUPE_RETURN_IF_ERROR(CheckZeroPoints(node, 1, -1));
  TROUPE_ASSIGN_OR_RETURN(const TensorType type, MatMulType(FloatOperands(node, 2).view()));
  node.AddOutput(WithDType(type, DType::kInt32));
  return absl::OkStatus();
}

absl::Status InferIntegerConv(Inference& node) {
  TROUPE_RETURN_IF_ERROR(CheckSingleElement(node, 2, "the input's zero point"));
  TROUPE_RETURN_IF_ERROR(CheckZeroPoints(node, 0, 0));
  TROUPE_RETURN_IF_ERROR(CheckZeroPoints(node, 1, 0));
  TROUPE_ASSIGN_OR_RETURN(const TensorType type, ConvType(FloatOperands(node, 2).view()));
  node.AddOutput(WithDType(type, DType::kInt32));
  return absl::OkStatus();
}

constexpr OpDef kQuantizationOps[] = {
    {.id = OpId::kQuantize,
     .summary = "x, [scale], [zero point]: round(x / scale) + zero point as the integer type `to`, "
                "saturated; NaN gives the zero point. Ties go to even, or away from zero. With "
                "`scales` and `zero_points` (one, or one for each index along `axis`) the result "
                "is quantised, unless `plain` is set. With operands instead, which may also have "
                "the shape of x or of several axes from `axis` on, it is plain.",
     .max_inputs = 3,
     .attributes = {RequiredAttribute(attr::kTo), kQuantizationScales, kQuantizationZeroPoints,
                    IntAttribute(attr::kAxis), ChoiceAttribute(attr::kTies, "even|away"),
                    OptionalAttribute(attr::kPlain)},
     .infer = InferQuantize},
    {.id = OpId::kDequantize,
     .summary = "x, [scale], [zero point]: (x - zero point) * scale as float32. Both are given as "
                "for Quantize, or else come from the type of x.",
     .max_inputs = 3,
     .attributes = {kQuantizationScales, kQuantizationZeroPoints, IntAttribute(attr::kAxis)},
     .infer = InferDequantize},
    {.id = OpId::kRelabel,
     .summary = "x: The same integers, quantised by `scales`, `zero_points` and `axis`, or plain "
                "if there are none.",
     .attributes = {kQuantizationScales, kQuantizationZeroPoints, IntAttribute(attr::kAxis)},
     .infer = InferRelabel,
     .view = true},
    {.id = OpId::kDynamicQuantize,
     .summary = "x: x as plain uint8, then the float32 scale and the uint8 zero point that spread "
                "the range of x and 0 over all 256 values. If `symmetric`, the largest magnitude "
                "is 127 steps from a zero point of 128. The scale is 1 if the range is empty. Each "
                "index of the first `batch_axes` axes has a scale and a zero point of its own.",
     .attributes = {IntAttribute(attr::kBatchAxes), OptionalAttribute(attr::kSymmetric)},
     .infer = InferDynamicQuantize},
    {.id = OpId::kIntegerMatMul,
     .summary = "a, b, [a's zero point], [b's]: MatMul of int8 or uint8 less their zero points, as "
                "int32. There may be one for each row of a, and for each column of b.",
     .min_inputs = 2,
     .max_inputs = 4,
     .infer = InferIntegerMatMul,
     .operations = MatMulOperations},
    {.id = OpId::kIntegerConv,
     .summary = "x, w, [x's zero point], [w's]: Conv of int8 or uint8 less their zero points, as "
                "int32. There may be one for each filter of w.",
     .min_inputs = 2,
     .max_inputs = 4,
     .attributes = {kWindowStrides, kWindowDilations, kWindowPads, kWindowPadding, kConvGroups},
     .infer = InferIntegerConv,
     .has_window = true,
     .operations = ConvOperations},
};

}  // namespace

absl::Span<const OpDef> QuantizationOps() { return kQuantizationOps; }

}  // namespace ops
}  // namespace troupe
