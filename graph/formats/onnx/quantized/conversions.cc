// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include <cstdint>
#include <optional>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/formats/lowering/block_weights.h"
#include "graph/formats/lowering/quantized_values.h"
#include "graph/formats/onnx/model/model.h"
#include "graph/formats/onnx/quantized/scaling.h"
#include "graph/formats/onnx/rules/narrowing.h"
#include "graph/formats/onnx/rules/rules.h"
#include "graph/ops/layers/quantization.h"

namespace troupe::onnx {
namespace {

// The standard allows only scalars and vectors here. Troupe's Quantize and Dequantize would accept
// more axes, so the rule has to check.
absl::Status CheckScalarsOrVectors(Lowering& n, const Scaling& scaling) {
  for (const Value values : {scaling.scale, scaling.zero_point}) {
    if (values.is_left_out() || n.RankOf(values).value_or(0) <= 1) continue;
    const TensorType type = n.builder().TypeOf(values);
    if (type.shape() && Product(*type.shape()) == 1) continue;
    return Invalid("without a block_size, the scale '", scaling.name,
                   "' and its zero point must be scalars or vectors, not ", type);
  }
  return absl::OkStatus();
}

// The scaling of QuantizeLinear or DequantizeLinear. With a block_size, each block's scale and zero
// point are repeated for each of its elements.
absl::StatusOr<Scaling> LinearScaling(Lowering& n) {
  Scaling scaling = Scaling::At(n, 1, n.Int("axis", 1));
  const int64_t block = n.Int("block_size", 0);
  if (block < 0) return Invalid("block_size ", block, " is negative");
  if (block == 0) {
    TROUPE_RETURN_IF_ERROR(CheckScalarsOrVectors(n, scaling));
    return scaling;
  }
  const Value blocks = n.Div(n.Iota(n.SizeOf(n.Input(0), scaling.axis)), n.Index(block));
  for (Value* values : {&scaling.scale, &scaling.zero_point}) {
    if (!values->is_left_out()) *values = n.Gather(*values, blocks, scaling.axis);
  }
  return scaling;
}

// An output_dtype of 0 means that none is given.
DType OutputDType(Lowering& n, DType fallback) {
  return n.Int("output_dtype", 0) == 0 ? fallback : n.Type("output_dtype", fallback);
}

// Quantize and Dequantize take only integers, so 4- and 8-bit floats are scaled by plain
// arithmetic. This shapes the scale and the zero point to broadcast for that, as float32.
absl::StatusOr<Scaling> Broadcastable(Lowering& n, Scaling scaling) {
  for (Value* values : {&scaling.scale, &scaling.zero_point}) {
    if (values->is_left_out()) continue;
    *values = n.Cast(*values, DType::kFloat32);
    if (n.Int("block_size", 0) > 0) continue;
    if (n.RankOf(*values) != 1 || n.KnownDim(*values, 0) == 1) {
      *values = n.AsScalar(*values);
      continue;
    }
    TROUPE_ASSIGN_OR_RETURN(const int rank, n.RankOfInput(0));
    TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(scaling.axis, rank));
    *values = n.AlongAxis(*values, rank, axis);
  }
  return scaling;
}

Lowered LowerQuantizeLinear(Lowering& n) {
  n.Ignore("precision");  // The division is in float32.
  const bool saturate = n.Flag("saturate", true);
  const NarrowType* const stated = n.NarrowAttribute("output_dtype");
  const NarrowType* const narrow = n.has_input(2) ? n.NarrowTypeOf(2) : stated;
  TROUPE_ASSIGN_OR_RETURN(Scaling scaling, LinearScaling(n));
  const Value x = n.Cast(n.Input(0), DType::kFloat32);
  if (narrow == nullptr) return Quantized(n, x, scaling, OutputDType(n, DType::kUInt8));
  if (narrow->is_integer()) {
    const Lowered bytes = Quantized(n, x, scaling, narrow->wide);
    TROUPE_RETURN_IF_ERROR(bytes.status);
    const Attributes range = {{"min", narrow->least}, {"max", narrow->greatest}};
    return Datum(n.Op("Clamp", {bytes.outputs[0].tensor()}, range), narrow);
  }
  TROUPE_ASSIGN_OR_RETURN(scaling, Broadcastable(n, scaling));
  const Value steps = n.Div(x, scaling.scale);
  return Narrowed(n, n.has_input(2) ? n.Add(steps, scaling.zero_point) : steps, *narrow,
                  {saturate});
}

absl::StatusOr<Value> DequantizedInput(Lowering& n, const Scaling& scaling) {
  const Value x = n.Input(0);
  if (n.NarrowTypeOf(0) == nullptr || n.NarrowTypeOf(0)->is_integer())
    return Dequantized(n, x, scaling);
  TROUPE_ASSIGN_OR_RETURN(const Scaling shaped, Broadcastable(n, scaling));
  return n.Mul(n.has_input(2) ? n.Sub(x, shaped.zero_point) : x, shaped.scale);
}

// Constant weights in blocks keep their size, and so do 4-bit ones with a scale for each channel.
std::optional<absl::StatusOr<Value>> AsBlockWeights(Lowering& n) {
  const Tensor* constant = n.builder().ConstantOf(n.Input(0));
  const int64_t block = n.Int("block_size", 0);
  const int64_t inner_axis = n.Int(kInnerAxis, -1);
  if (constant == nullptr || !Is8Bit(constant->dtype()) || constant->rank() != 2)
    return std::nullopt;
  const Tensor weights = *constant;
  const absl::StatusOr<int> axis = NormalizeAxis(n.Int("axis", 1), 2);
  if (block > 0) {
    TROUPE_RETURN_IF_ERROR(axis.status());
    return DequantizedBlocks(n, weights, *axis, block, n.Input(1), n.OptionalInput(2));
  }
  const bool is_narrow = n.NarrowTypeOf(0) != nullptr;
  if (!is_narrow || block < 0 || weights.size() == 0 || (inner_axis != 0 && inner_axis != 1))
    return std::nullopt;
  const auto is_by_channel = [&](Value x) {
    if (x.is_left_out()) return true;
    const std::optional<Shape> shape = n.builder().TypeOf(x).shape();
    return shape == Shape() || shape == Shape{1} ||
           (axis.value_or(-1) == 1 - inner_axis && shape == Shape{weights.dim(*axis)});
  };
  if (!is_by_channel(n.Input(1)) || !is_by_channel(n.OptionalInput(2))) return std::nullopt;
  return DequantizedChannels(n, weights, static_cast<int>(inner_axis), n.Input(1),
                             n.OptionalInput(2));
}

Lowered LowerDequantizeLinear(Lowering& n) {
  if (const auto weights = AsBlockWeights(n)) {
    TROUPE_RETURN_IF_ERROR(weights->status());
    return n.Cast(**weights, OutputDType(n, n.DTypeOf(n.Input(1))));
  }
  TROUPE_ASSIGN_OR_RETURN(const Scaling scaling, LinearScaling(n));
  TROUPE_ASSIGN_OR_RETURN(const Value y, DequantizedInput(n, scaling));
  return n.Cast(y, OutputDType(n, n.DTypeOf(scaling.scale)));
}

constexpr Rule kConversionRules[] = {
    {"DequantizeLinear", LowerDequantizeLinear},
    {"DynamicQuantizeLinear",
     [](Lowering& n) -> Lowered { return n.Op("DynamicQuantize", {n.Input(0)}); }},
    {"QuantizeLinear", LowerQuantizeLinear},
    {"com.microsoft.DequantizeLinear", LowerDequantizeLinear},
    {"com.microsoft.QuantizeLinear", LowerQuantizeLinear},
};

}  // namespace

absl::Span<const Rule> ConversionRules() { return kConversionRules; }

}  // namespace troupe::onnx
