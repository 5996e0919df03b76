// Operators store a Quantization in their attributes, because kernels see a node's attributes but
// not its operands' types.
#ifndef TROUPE_GRAPH_OPS_LAYERS_QUANTIZATION_H_
#define TROUPE_GRAPH_OPS_LAYERS_QUANTIZATION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/ir/op_def.h"

namespace troupe {

constexpr bool Is8Bit(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

inline bool IsQuantizedAlongAxis(const TensorType& type) {
  return type.quantization && type.quantization->scales.size() > 1;
}

// From the attributes `scales`, `zero_points` (by default zeros) and `axis`. Nothing if there are
// no scales.
std::optional<Quantization> QuantizationIn(const Attributes& attributes);
void StoreQuantization(const Quantization& quantization, Attributes& attributes);

namespace ops {

inline constexpr AttributeDef kQuantizationScales = OptionalAttribute(attr::kScales);
inline constexpr AttributeDef kQuantizationZeroPoints = OptionalAttribute(attr::kZeroPoints);

// A view of a node's first `count` operands in which the 8-bit ones appear as float32. It lets an
// integer operator reuse the inference of its float counterpart.
class FloatOperands {
 public:
  FloatOperands(const NodeView& node, int count);

  NodeView view() const;

 private:
  const Node& node_;
  std::vector<std::optional<ValueInfo>> operands_;
};

}  // namespace ops
}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_QUANTIZATION_H_
