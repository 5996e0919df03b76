// The operators that passes create to compute on 8-bit tensors. Each replaces a float operator
// together with the Dequantize nodes before it and the Quantize node after it. It has the float
// operator's operands and attributes, and also the Quantize's attributes (to, scales, zero_points
// and plain), which describe the output. If those are not set, the output is float32.
#ifndef TROUPE_GRAPH_OPS_LAYERS_FUSED_QUANTIZED_H_
#define TROUPE_GRAPH_OPS_LAYERS_FUSED_QUANTIZED_H_

#include <cstdint>
#include <optional>

#include "graph/ir/op_id.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/recurrent.h"

namespace troupe {

// The positions of the extra operands, which follow those of the float operator. They are the
// float32 scales and the integer zero points of its first two operands, or of a recurrent layer's w
// and r. An operand without a scale is not quantised. Weights have a scale and an int32 zero point
// for each output channel. Other operands have one of each, except that the uint8 input of a layer
// with a float output may have one for each row of a product, or for each image. If the output is
// 8-bit, all of these and the bias are constants.
enum QuantizedOperand : int {
  kFirstScale = RecurrentOperand::kPeepholes + 1,
  kFirstZeroPoint,
  kSecondScale,
  kSecondZeroPoint,
  kQuantizedOperands,
};

// The most products of two 8-bit values that can be summed without overflowing int32.
inline constexpr int64_t kMaxIntegerDepth = 32768;

// The operator on 8-bit tensors whose `float_form` is `float_op`, if there is one.
std::optional<OpId> QuantizedFormOf(OpId float_op);

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_FUSED_QUANTIZED_H_
