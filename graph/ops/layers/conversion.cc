#include "graph/ops/layers/conversion.h"

#include "graph/base/dtype.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/layers/quantization.h"

namespace troupe {

bool HoldsRealNumbers(const TensorType& type) { return IsFloat(type.dtype) || type.quantization; }

bool SameElements(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && a.quantization == b.quantization;
}

bool CanConvert(const TensorType& from, const TensorType& to) {
  return from.dtype == to.dtype || (HoldsRealNumbers(from) && HoldsRealNumbers(to));
}

ConversionStep FirstConversionStep(const TensorType& from, const TensorType& to) {
  const TensorType floats(DType::kFloat32);
  TensorType last = to;
  last.dims.reset();
  const auto stating = [](const TensorType& type, Attributes attributes = {}) {
    if (type.quantization) StoreQuantization(*type.quantization, attributes);
    return attributes;
  };
  if (!HoldsRealNumbers(from) || !HoldsRealNumbers(to)) return {OpId::kRelabel, stating(to), last};
  if (from.quantization) return {OpId::kDequantize, stating(from), floats};
  if (!to.quantization) return {OpId::kCast, {{attr::kTo, to.dtype}}, last};
  if (from.dtype != floats.dtype) return {OpId::kCast, {{attr::kTo, floats.dtype}}, floats};
  return {OpId::kQuantize, stating(to, {{attr::kTo, to.dtype}, {attr::kTies, "away"}}), last};
}

}  // namespace troupe
