// A QLinear operator becomes the float operator between Dequantize and Quantize, which the passes
// later fuse into an integer kernel.
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/base/dtype.h"
#include "graph/formats/onnx/quantized/scaling.h"
#include "graph/formats/onnx/rules/pooling.h"
#include "graph/formats/onnx/rules/rules.h"
#include "graph/ops/layers/quantization.h"

namespace troupe::onnx {
namespace {

// Dequantises an int32 bias, whose scale is the input's scale times the weights'.
absl::StatusOr<Value> RealBias(Emitter& e, Value bias, const Scaling& x, const Scaling& weights) {
  if (bias.is_left_out()) return bias;
  Scaling units = {.axis = -1, .name = weights.name};
  const std::optional<double> factor = e.KnownFloat(x.scale);
  if (std::optional<Quantization> known = weights.Known(e); known && factor) {
    for (float& scale : known->scales) scale *= static_cast<float>(*factor);
    units.scale = e.Constant(Tensor::FromVector(std::move(known->scales)));
  } else {
    units.scale = e.Mul(x.scale, weights.scale);
  }
  return Dequantized(e, bias, units);
}

// The float operator `op` on `operands`, quantised. ONNX Runtime's images may have channels last.
Lowered QuantizedAs(Lowering& n, std::string_view op, std::vector<Value> operands,
                    const Scaling& result, DType stored, Value channel_factors = {}) {
  int rank = 0;
  if (n.Flag("channels_last")) {
    TROUPE_ASSIGN_OR_RETURN(rank, n.RankOfInput(0, 3));
    operands[0] = n.ChannelsFirst(operands[0], rank);
  }
  const Lowered real = n.As(op, operands);
  TROUPE_RETURN_IF_ERROR(real.status);
  Value y = real.outputs[0].tensor();
  if (!channel_factors.is_left_out()) {
    y = n.Mul(y, n.AlongAxis(n.Regroup(channel_factors, {-1}), n.RankOf(y).value_or(2) - 1, 0));
  }
  return Quantized(n, rank == 0 ? y : n.ChannelsLast(y, rank), result, stored);
}

// A QLinear operator whose inputs are `count` quantised tensors, then the output's scaling.
template <int count>
Lowered LowerQLinear(Lowering& n) {
  constexpr std::string_view kPrefix = "com.microsoft.QLinear";
  const std::string op = n.op().substr(kPrefix.size());
  std::vector<Value> operands;
  for (int i = 0; i < count; ++i) {
    TROUPE_ASSIGN_OR_RETURN(operands.emplace_back(), RealInput(n, 3 * i));
  }
  if (op == "Softmax") {
    n.set_opset(n.Int("opset"));
    n.SetDefault({"axis", -1});
  }
  // It divides by the whole window even where ceil_mode has pushed that past the padding.
  if (op == "AveragePool" && n.Flag("count_include_pad")) PadInsteadOfRoundingUp(n);
  return QuantizedAs(n, op, std::move(operands), Scaling::At(n, 3 * count), n.DTypeOf(n.Input(0)));
}

// ONNX Runtime defines this operator, and a deep network amplifies every value that rounds
// differently. So wherever the scales are constants, this follows its arithmetic bit for bit.
Lowered LowerQLinearAdd(Lowering& n) {
  const DType stored = n.DTypeOf(n.Input(0));
  float scales[3];
  float zeros[3];
  for (int i = 0; i < 3; ++i) {
    const Scaling scaling = Scaling::At(n, i < 2 ? 3 * i + 1 : 6);
    const std::optional<Quantization> known = scaling.Known(n);
    if (!Is8Bit(stored) || !known || known->scales.size() != 1 ||
        !std::isnormal(known->scales[0]) || known->scales[0] < 0 ||
        (!scaling.zero_point.is_left_out() && n.DTypeOf(scaling.zero_point) != stored)) {
      return LowerQLinear<2>(n);
    }
    scales[i] = known->scales[0];
    zeros[i] = static_cast<float>(known->zero_points[0]);
  }
  const float a_factor = scales[0] / scales[2];
  const float b_factor = scales[1] / scales[2];
  const float shift = zeros[2] - std::fma(a_factor, zeros[0], b_factor * zeros[1]);
  return n.Op("ScaledAdd", {n.Input(0), n.Input(3)},
              {{"a_factor", a_factor}, {"b_factor", b_factor}, {"shift", shift}});
}

// The sums and the bias are whole numbers, which are scaled once, as in ONNX Runtime.
Lowered LowerQLinearConv(Lowering& n) {
  const Scaling of_x = Scaling::At(n, 1);
  const Scaling of_weights = Scaling::At(n, 4);
  const Scaling of_y = Scaling::At(n, 6);
  TROUPE_ASSIGN_OR_RETURN(const Value x, Dequantized(n, n.Input(0), of_x.InSteps()));
  TROUPE_ASSIGN_OR_RETURN(const Value weights, Dequantized(n, n.Input(3), of_weights.InSteps()));
  const Value bias = n.has_input(8) ? n.Cast(n.Input(8), DType::kFloat32) : Value();
  const Value factors = n.Div(n.Mul(of_x.scale, of_weights.scale), of_y.scale);
  return QuantizedAs(n, "Conv", {x, weights, bias}, of_y.InSteps(), n.DTypeOf(n.Input(0)), factors);
}

absl::StatusOr<Value> RealMatrices(Lowering& n, int index, int64_t axis) {
  const Value x = n.Input(index);
  Scaling scaling = Scaling::At(n, index + 1, axis);
  for (Value* values : {&scaling.scale, &scaling.zero_point}) {
    if (IsShapedToBroadcast(n, *values)) *values = n.Op("Expand", {*values, n.ShapeOf(x)});
  }
  return Dequantized(n, x, scaling);
}

Lowered LowerQLinearMatMul(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const Value a, RealMatrices(n, 0, -2));
  TROUPE_ASSIGN_OR_RETURN(const Value b, RealMatrices(n, 3, -1));
  return Quantized(n, n.Op("MatMul", {a, b}), Scaling::At(n, 6), n.DTypeOf(n.Input(0)));
}

// Unlike in Gemm, alpha scales the bias too. Without a scale for it, the result stays float.
Lowered LowerQGemm(Lowering& n) {
  const bool transpose_b = n.Flag("transB");
  TROUPE_ASSIGN_OR_RETURN(const Value a, RealInput(n, 0));
  TROUPE_ASSIGN_OR_RETURN(const Value b, RealInput(n, 3, transpose_b ? 0 : 1));
  TROUPE_ASSIGN_OR_RETURN(const Value bias,
                          RealBias(n, n.OptionalInput(6), Scaling::At(n, 1), Scaling::At(n, 4)));
  Value y =
      n.Op("MatMul", {a, b}, {{"transpose_a", n.Flag("transA")}, {"transpose_b", transpose_b}});
  y = n.Scale(bias.is_left_out() ? y : n.Add(y, bias), n.Float("alpha", 1));
  if (!n.has_input(7)) return y;
  return Quantized(n, y, Scaling::At(n, 7), n.DTypeOf(n.Input(0)));
}

// The first two inputs are the output's scale and zero point. Then come the tensors, each with its
// own.
Lowered LowerQLinearConcat(Lowering& n) {
  std::vector<Value> parts;
  for (int i = 2; i < n.num_inputs(); i += 3) {
    TROUPE_ASSIGN_OR_RETURN(parts.emplace_back(), RealInput(n, i));
  }
  return Quantized(n, n.Concat(parts, n.Int("axis")), Scaling::At(n, 0), n.DTypeOf(n.Input(2)));
}

Lowered LowerQLinearWhere(Lowering& n) {
  TROUPE_ASSIGN_OR_RETURN(const Value a, RealInput(n, 1));
  TROUPE_ASSIGN_OR_RETURN(const Value b, RealInput(n, 4));
  return Quantized(n, n.Select(n.Input(0), a, b), Scaling::At(n, 7), n.DTypeOf(n.Input(1)));
}

constexpr Rule kQLinearRules[] = {
    {"QLinearConv", LowerQLinearConv},
    {"QLinearMatMul", LowerQLinearMatMul},
    {"com.microsoft.QGemm", LowerQGemm},
    {"com.microsoft.QLinearAdd", LowerQLinearAdd},
    {"com.microsoft.QLinearAveragePool", LowerQLinear<1>},
    {"com.microsoft.QLinearConcat", LowerQLinearConcat},
    {"com.microsoft.QLinearConv", LowerQLinearConv},
    {"com.microsoft.QLinearGlobalAveragePool", LowerQLinear<1>},
    {"com.microsoft.QLinearLeakyRelu", LowerQLinear<1>},
    {"com.microsoft.QLinearMul", LowerQLinear<2>},
    {"com.microsoft.QLinearReduceMean", LowerQLinear<1>},
    {"com.microsoft.QLinearSigmoid", LowerQLinear<1>},
    {"com.microsoft.QLinearSoftmax", LowerQLinear<1>},
    {"com.microsoft.QLinearWhere", LowerQLinearWhere},
};

}  // namespace

absl::Span<const Rule> QLinearRules() { return kQLinearRules; }

}  // namespace troupe::onnx
