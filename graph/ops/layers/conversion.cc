#include "graph/ops/layers/conversion.h"

#include "graph/base/dtype.h"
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
  if (!HoldsRealNumbers(from) || !HoldsRealNumbers(to)) return {"Relabel", stating(to), last};
  if (from.quantization) return {"Dequantize", stating(from), floats};
  if (!to.quantization) return {"Cast", {{"to", to.dtype}}, last};
  if (from.dtype != floats.dtype) return {"Cast", {{"to", floats.dtype}}, floats};
  return {"Quantize", stating(to, {{"to", to.dtype}, {"ties", "away"}}), last};
}

}  // namespace troupe
