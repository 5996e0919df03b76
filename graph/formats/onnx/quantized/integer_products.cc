// The operators that multiply 8-bit integers and give int32 or floats. Some first round their input
// by its own range.
#include "graph/formats/onnx/quantized/integer_products.h"

#include <vector>

#include "graph/formats/onnx/quantized/scaling.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// Zero points that are shaped to broadcast, as a vector if they vary along `axis` alone.
Value AsVectorAlong(Emitter& e, Value values, int axis) {
  const int rank = e.RankOf(values).value_or(0);
  for (int other = -rank; other < 0; ++other) {
    if (other != axis && e.KnownDim(values, other) != 1) return values;
  }
  return rank > 1 ? e.Regroup(values, {-1}) : values;
}

// The operands are MatMulInteger's.
Value IntegerProduct(Emitter& e, absl::Span<const Value> operands) {
  const Value zeros[] = {AsVectorAlong(e, operands[2], -2), AsVectorAlong(e, operands[3], -1)};
  if (!IsShapedToBroadcast(e, zeros[0]) && !IsShapedToBroadcast(e, zeros[1])) {
    return e.Op("IntegerMatMul", {operands[0], operands[1], zeros[0], zeros[1]});
  }
  const auto centred = [&](int i) {
    const Value x = e.Cast(operands[i], DType::kInt32);
    if (zeros[i].is_left_out()) return x;
    const bool by_row = i == 0 && e.RankOf(zeros[i]) == 1;
    return e.Sub(x, e.Cast(by_row ? e.Unsqueeze(zeros[i], {1}) : zeros[i], DType::kInt32));
  };
  return e.Op("MatMul", {centred(0), centred(1)});
}

Lowered LowerMatMulInteger(Lowering& n) {
  return IntegerProduct(n, {n.Input(0), n.Input(1), n.OptionalInput(2), n.OptionalInput(3)});
}

Lowered LowerMatMulIntegerToFloat(Lowering& n) {
  return ScaledProduct(n, {n.Input(0), n.Input(1), n.OptionalInput(4), n.OptionalInput(5)},
                       n.Input(2), n.Input(3), n.OptionalInput(6));
}

Lowered LowerDynamicQuantizeMatMul(Lowering& n) {
  const Values a = n.Op("DynamicQuantize", {n.Input(0)});
  return ScaledProduct(n, {a[0], n.Input(1), a[2], n.OptionalInput(3)}, a[1], n.Input(2),
                       n.OptionalInput(4));
}

// The weights are [directions, inputs, gates], with a scale for each direction or each gate. The
// input is rounded to bytes as in ONNX Runtime, but the state stays in float32.
Lowered LowerDynamicQuantizeLstm(Lowering& n) {
  std::vector<Value> operands(8);
  for (int i = 0; i < 8; ++i) operands[i] = i < 3 ? n.Input(i) : n.OptionalInput(i);
  const Values x = n.Op("DynamicQuantize", {operands[0]});
  operands[0] = n.Op("Dequantize", {x[0], x[1], x[2]});
  for (const int i : {1, 2}) {
    TROUPE_ASSIGN_OR_RETURN(operands[i], Dequantized(n, n.Transpose(operands[i], {0, 2, 1}),
                                                     Scaling::At(n, 6 + 2 * i)));
  }
  return n.As("LSTM", operands);
}

constexpr Rule kIntegerProductRules[] = {
    {"MatMulInteger", LowerMatMulInteger},
    {"com.microsoft.DynamicQuantizeLSTM", LowerDynamicQuantizeLstm},
    {"com.microsoft.DynamicQuantizeMatMul", LowerDynamicQuantizeMatMul},
    {"com.microsoft.MatMulIntegerToFloat", LowerMatMulIntegerToFloat},
};

}  // namespace

Value ScaledProduct(Emitter& e, absl::Span<const Value> operands, Value a_scale, Value b_scale,
                    Value bias) {
  const Value sums = e.Cast(IntegerProduct(e, operands), e.DTypeOf(b_scale));
  const Value y = e.Mul(sums, e.Mul(a_scale, b_scale));
  return bias.is_left_out() ? y : e.Add(y, bias);
}

absl::Span<const Rule> IntegerProductRules() { return kIntegerProductRules; }

}  // namespace troupe::onnx
