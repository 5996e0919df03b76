// How operators carry a Quantization, since reference kernels see attributes but no types.
#ifndef TROUPE_GRAPH_OPS_QUANTIZATION_H_
#define TROUPE_GRAPH_OPS_QUANTIZATION_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/op_def.h"

namespace troupe {

constexpr bool IsByte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

// From the attributes `scales`, `zero_points` (by default zeros) and `axis`, each after `prefix`.
// Nothing if there are no scales.
std::optional<Quantization> QuantizationIn(const Attributes& attributes,
                                           std::string_view prefix = "");
void StoreQuantization(const Quantization& quantization, Attributes& attributes,
                       std::string_view prefix = "");

namespace ops {

// A node's view in which the first `count` operands are float32, for the inference of the operator
// that an integer one stands for.
class FloatOperands {
 public:
  FloatOperands(const NodeView& node, int count);

  NodeView view() const;

 private:
  const Node& node_;
  std::vector<std::optional<ValueInfo>> operands_;
};

// Refuses operand `index` unless it is int8 or uint8.
absl::Status CheckBytes(const NodeView& node, int index);

}  // namespace ops
}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_QUANTIZATION_H_
