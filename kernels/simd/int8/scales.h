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

// Kernels treat all 8-bit inputs as unsigned. XOR with this flips the top bit of an int8, which
// adds 128, and leaves a uint8 as it is.
constexpr uint8_t SignFlip(DType dtype) { return dtype == DType::kInt8 ? 0x80 : 0; }

struct Int8Input {
  // `zero_point` has one element, an int32 or a byte of type `dtype`.
  Int8Input(DType dtype, const Tensor& scale, const Tensor& zero_point)
      : flip(SignFlip(dtype)),
        scale(*scale.data<float>()),
        zero(zero_point.dtype() == DType::kInt32 ? *zero_point.data<int32_t>() + flip
                                                 : *zero_point.data<uint8_t>() ^ flip) {}
  // Operand 0 or 1 of a node whose operands are laid out as QuantizedOperand says.
  Int8Input(const KernelContext& context, int operand)
      : Int8Input(context.input(operand).dtype(), context.input(kFirstScale + 2 * operand),
                  context.input(kFirstZeroPoint + 2 * operand)) {}
  // The same at pack time, when the scale and the zero point are constants.
  Int8Input(const NodeView& node, int operand)
      : Int8Input(node.input(operand).dtype, *node.constant(kFirstScale + 2 * operand),
                  *node.constant(kFirstZeroPoint + 2 * operand)) {}
  // A scale of 1 and a zero point of 0.
  explicit Int8Input(DType dtype) : flip(SignFlip(dtype)), zero(flip) {}

  uint8_t flip = 0;
  float scale = 1;
  int32_t zero = 0;  // The zero point, as an unsigned byte.
};

// A result is stored as round(value / scale + zero), clamped to [low, high].
struct Int8Output {
  static Int8Output Of(DType dtype) {
    return dtype == DType::kInt8 ? Int8Output{.low = -128, .high = 127} : Int8Output();
  }

  // For a node with the attributes of a Quantize, and perhaps of a clamp.
  static Int8Output Of(const Attributes& attributes) {
    Int8Output output = Of(attr::kTo.Of(attributes));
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

// Converts one output channel's sum of products to the output's scale, before rounding:
//   float(sum + bias) * scale + shift.
// If the layer's bias is a whole multiple of the sum's unit, `shift` is zero, and the result has
// the same bits as in ONNX Runtime and XNNPACK.
struct ChannelScaling {
  // `layer` has 8-bit input and output, and its bias and scales are constants.
  ChannelScaling(const NodeView& layer, int64_t channel, int64_t k_size, float output_scale) {
    const float unit = *layer.constant(kFirstScale)->data<float>() *
                       layer.constant(kSecondScale)->data<float>()[channel];
    scale = std::min(unit / output_scale, std::numeric_limits<float>::max());
    if (!layer.has_input(kLayerBias)) return;
    const float real = layer.constant(kLayerBias)->data<float>()[channel];
    const float units = std::nearbyint(real / unit);
    if (std::abs(units) < static_cast<double>(INT32_MAX - k_size * 255 * 255)) {
      bias = static_cast<int32_t>(units);
    }
    shift = (real - static_cast<float>(bias) * unit) / output_scale;
  }

  int32_t bias = 0;
  float scale;
  float shift = 0;
};

// The operands that ChannelScaling reads.
inline uint32_t ScalingOperands(const NodeView& layer) {
  return Operands(kFirstScale, kFirstZeroPoint, kSecondScale, kSecondZeroPoint) |
         (layer.has_input(kLayerBias) ? Operands(kLayerBias) : 0);
}

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_SCALES_H_
