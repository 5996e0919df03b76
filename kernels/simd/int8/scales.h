// The quantisations of a kernel's 8-bit operands and of its result.
#ifndef TROUPE_KERNELS_SIMD_INT8_SCALES_H_
#define TROUPE_KERNELS_SIMD_INT8_SCALES_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "graph/ir/node_view.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/fused_quantized.h"
#include "troupe/attributes.h"
#include "troupe/context.h"

namespace troupe::simd {

// Kernels take all bytes as unsigned. A signed one has its top bit flipped, which adds 128.
constexpr uint8_t SignFlip(DType dtype) { return dtype == DType::kInt8 ? 0x80 : 0; }

struct ByteInput {
  // `zero_point` has one element, an int32 or a byte of type `dtype`.
  ByteInput(DType dtype, const Tensor& scale, const Tensor& zero_point)
      : flip(SignFlip(dtype)),
        scale(*scale.data<float>()),
        zero(zero_point.dtype() == DType::kInt32 ? *zero_point.data<int32_t>() + flip
                                                 : *zero_point.data<uint8_t>() ^ flip) {}
  // Operand 0 or 1 of a node whose operands are laid out as QuantizedOperand says.
  ByteInput(const KernelContext& context, int operand)
      : ByteInput(context.input(operand).dtype(), context.input(kFirstScale + 2 * operand),
                  context.input(kFirstZeroPoint + 2 * operand)) {}
  // The same where its scale and its zero point are constants.
  ByteInput(const NodeView& node, int operand)
      : ByteInput(node.input(operand).dtype, *node.constant(kFirstScale + 2 * operand),
                  *node.constant(kFirstZeroPoint + 2 * operand)) {}
  // The integers as they are.
  explicit ByteInput(DType dtype) : flip(SignFlip(dtype)), zero(flip) {}

  uint8_t flip = 0;
  float scale = 1;
  int32_t zero = 0;  // After the flip.
};

// A result is stored as round(value / scale + zero), held between `low` and `high`.
struct ByteOutput {
  static ByteOutput Of(DType dtype) {
    return dtype == DType::kInt8 ? ByteOutput{.low = -128, .high = 127} : ByteOutput();
  }

  // For a node with the attributes of a Quantize, and perhaps of a clamp.
  static ByteOutput Of(const Attributes& attributes) {
    ByteOutput output = Of(attr::kTo.Of(attributes));
    output.scale = attr::kScales.Of(attributes)[0];
    output.zero = static_cast<float>(attr::kZeroPoints.Of(attributes)[0]);
    if (const Activation clamp = Activation::Of(attributes);
        clamp.kind == Activation::Kind::kClamp) {
      output.high = output.Stored(clamp.beta, output.high);
      output.low = output.Stored(clamp.alpha, output.low);
    }
    return output;
  }

  float scale = 1;
  float zero = 0;
  float low = 0;
  float high = 255;

 private:
  float Stored(float value, float if_nan) const {
    return std::isnan(value) ? if_nan : std::clamp(std::nearbyint(value / scale) + zero, low, high);
  }
};

// What makes a channel's sum of products into steps from the output's zero point:
//   float(sum + bias) * scale + shift.
// A bias that is a whole number of the sum's units leaves no shift. The result then has the bits
// that ONNX Runtime and XNNPACK compute.
struct ChannelScaling {
  // Of a layer from bytes to bytes. Its bias and its scales are constants.
  ChannelScaling(const NodeView& layer, int64_t channel, int64_t depth, float output_scale) {
    const float unit = *layer.constant(kFirstScale)->data<float>() *
                       layer.constant(kSecondScale)->data<float>()[channel];
    scale = std::min(unit / output_scale, std::numeric_limits<float>::max());
    if (!layer.has_input(kLayerBias)) return;
    const float real = layer.constant(kLayerBias)->data<float>()[channel];
    const float units = std::nearbyint(real / unit);
    if (std::abs(units) < static_cast<double>(INT32_MAX - depth * 255 * 255)) {
      bias = static_cast<int32_t>(units);
    }
    shift = (real - static_cast<float>(bias) * unit) / output_scale;
  }

  int32_t bias = 0;
  float scale;
  float shift = 0;
};

// The constants that it reads.
inline uint32_t ScalingOperands(const NodeView& layer) {
  return Operands(kFirstScale, kFirstZeroPoint, kSecondScale, kSecondZeroPoint) |
         (layer.has_input(kLayerBias) ? Operands(kLayerBias) : 0);
}

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_SCALES_H_
