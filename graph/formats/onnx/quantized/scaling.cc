#include "graph/formats/onnx/quantized/scaling.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/formats/lowering/quantized_values.h"
#include "graph/ir/infer.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/layers/quantization.h"

namespace troupe::onnx {
namespace {

// Quantize or Dequantize, where `stored` is the type of the integers.
absl::StatusOr<Value> Convert(Emitter& e, std::string_view op, Value x, const Scaling& scaling,
                              DType stored, Attributes attributes = {}) {
  if (!scaling.zero_point.is_left_out() && e.DTypeOf(scaling.zero_point) != stored) {
    return Invalid("the zero point must be ", stored, ", not ", e.DTypeOf(scaling.zero_point));
  }
  attributes.Set({"axis", scaling.axis});
  TensorType type = ops::WithDType(e.builder().TypeOf(x), stored);
  type.quantization = scaling.Known(e);
  const auto by_operands = [&]() -> Value {
    const Value scale =
        scaling.in_steps ? e.Number(1, DType::kFloat32) : e.Cast(scaling.scale, DType::kFloat32);
    return e.Op(op, {x, scale, scaling.zero_point}, std::move(attributes));
  };
  if (!type.quantization) return by_operands();
  if (type.quantization->scales.size() > 1) {
    if (type.dims) {
      TROUPE_ASSIGN_OR_RETURN(type.quantization->axis,
                              NormalizeAxis(scaling.axis, std::ssize(*type.dims)));
    } else {
      type.quantization->axis =
          static_cast<int>(std::clamp<int64_t>(scaling.axis, INT8_MIN, INT8_MAX));
    }
  } else {
    attributes.Set({"axis", 0});
  }
  std::vector<float>& scales = type.quantization->scales;
  const Tensor* weights = e.builder().ConstantOf(x);
  if (weights != nullptr && IsInteger(weights->dtype()))
    MendScalesOfZeros(*weights, *type.quantization);
  // A quantised type must have positive scales, because the passes rely on integers being in the
  // order of what they stand for. Other scales are left as operands, which may be any numbers. Here
  // they become 1, as do those that are not to be applied, so that the rest of the type is checked.
  bool are_positive = true;
  for (float& scale : scales) {
    if (!std::isfinite(scale) || (scale > 0 && !scaling.in_steps)) continue;
    if (!scaling.in_steps) are_positive = false;
    scale = 1;
  }
  TROUPE_RETURN_IF_ERROR(Annotate(ValidateType(type), Cat("quantisation by '", scaling.name, "'")));
  if (!are_positive) return by_operands();
  StoreQuantization(*type.quantization, attributes);
  return e.Op(op, {x}, std::move(attributes))[0];
}

}  // namespace

std::optional<Quantization> Scaling::Known(const Emitter& e) const {
  const Tensor* scales = e.builder().ConstantOf(scale);
  const Tensor* zeros = e.builder().ConstantOf(zero_point);
  if (!scales || scales->rank() > 1 || scales->dtype() != DType::kFloat32) return std::nullopt;
  if (!zero_point.is_left_out() && !(zeros && IsInteger(zeros->dtype()))) return std::nullopt;
  const absl::Span<const float> numbers = scales->values<float>();
  Quantization known = {.scales = {numbers.begin(), numbers.end()}};
  for (const int64_t zero : zeros ? ToInt64s(*zeros) : IntList{0}) {
    known.zero_points.push_back(
        static_cast<int32_t>(std::clamp<int64_t>(zero, INT32_MIN, INT32_MAX)));
  }
  // Either of the two may be a single value that applies to every channel.
  if (known.zero_points.size() == 1)
    known.zero_points.assign(numbers.size(), int32_t{known.zero_points[0]});
  if (numbers.size() == 1) known.scales.assign(known.zero_points.size(), numbers[0]);
  return known;
}

absl::StatusOr<Value> Dequantized(Emitter& e, Value x, const Scaling& scaling) {
  return Convert(e, "Dequantize", x, scaling, e.DTypeOf(x));
}

Lowered Quantized(Emitter& e, Value x, const Scaling& scaling, DType fallback) {
  const DType to = scaling.zero_point.is_left_out() ? fallback : e.DTypeOf(scaling.zero_point);
  TROUPE_ASSIGN_OR_RETURN(const Value y,
                          Convert(e, "Quantize", x, scaling, to, {{"to", to}, {"plain", true}}));
  return y;
}

absl::StatusOr<Value> RealInput(Lowering& n, int index, int64_t axis) {
  return Dequantized(n, n.Input(index), Scaling::At(n, index + 1, axis));
}

}  // namespace troupe::onnx
