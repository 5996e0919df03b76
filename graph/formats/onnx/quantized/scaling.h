// Conversions between floats and ONNX's integer tensors. Those carry no scale, so each node has its
// scales as inputs.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_QUANTIZED_SCALING_H_
#define TROUPE_GRAPH_FORMATS_ONNX_QUANTIZED_SCALING_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "graph/formats/onnx/lowering/lowering.h"

namespace troupe::onnx {

// A scale and a zero point, which may be left out, for a whole tensor or for each index of `axis`.
struct Scaling {
  // Reads the scale from input `index`, and the zero point from the input after it.
  static Scaling At(Lowering& n, int index, int64_t axis = 0) {
    return {n.Input(index), n.OptionalInput(index + 1), axis,
            n.has_input(index) ? n.InputName(index) : ""};
  }

  Scaling InSteps() const { return {scale, zero_point, axis, name, true}; }

  // The scales and zero points as numbers, or nothing unless both are constants.
  std::optional<Quantization> Known(const Emitter& e) const;

  Value scale;
  Value zero_point;
  int64_t axis;
  std::string name;  // The scale's name, for errors.
  // If set, the floats are the integers less their zero point. The scale is then checked but not
  // applied.
  bool in_steps = false;
};

absl::StatusOr<Value> Dequantized(Emitter& e, Value x, const Scaling& scaling);
// Quantises `x` to the type of the zero point, or to `fallback` if there is no zero point.
Lowered Quantized(Emitter& e, Value x, const Scaling& scaling, DType fallback);

// Dequantises the input at `index`, by the scale and the zero point in the two inputs after it.
absl::StatusOr<Value> RealInput(Lowering& n, int index, int64_t axis = 0);

// The scales and zero points of a product's operand may be shaped to broadcast against it, as in
// [..., rows, 1] or [..., 1, columns].
inline bool IsShapedToBroadcast(const Emitter& e, Value values) {
  return e.RankOf(values).value_or(0) > 1;
}

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_QUANTIZED_SCALING_H_
