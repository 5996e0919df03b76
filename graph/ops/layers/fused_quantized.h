// The private operators that compute on 8-bit tensors. Each stands for a float operator, whose
// operands and attributes it has, together with the Dequantize nodes before it and the Quantize
// node after it. That one's attributes (to, scales, zero_points, plain) describe the output, which
// is float32 without them.
#ifndef TROUPE_GRAPH_OPS_LAYERS_FUSED_QUANTIZED_H_
#define TROUPE_GRAPH_OPS_LAYERS_FUSED_QUANTIZED_H_

#include <cstdint>
#include <optional>

#include "graph/ir/op_id.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/recurrent.h"

namespace troupe {

// After the float operator's operands come the float32 scales and the integer zero points of its
// first two, or of a recurrent layer's w and r. An operand that has no scale is not quantised.
// Weights have a scale and an int32 zero point for each output channel, and all others have one;
// but the uint8 input of a layer that gives floats may have one for each row of a product, or for
// each image. Where the output is bytes, all these and the bias are constants.
enum QuantizedOperand : int {
  kFirstScale = RecurrentOperand::kPeepholes + 1,
  kFirstZeroPoint,
  kSecondScale,
  kSecondZeroPoint,
  kQuantizedOperands,
};

// Deeper sums of products of two bytes could leave int32.
inline constexpr int64_t kMaxIntegerDepth = 32768;

// The operator on 8-bit tensors whose `float_form` is `float_op`, if there is one.
std::optional<OpId> QuantizedFormOf(OpId float_op);

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_FUSED_QUANTIZED_H_
