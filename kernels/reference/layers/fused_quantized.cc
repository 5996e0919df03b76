// The operators on 8-bit tensors, computed by their definition: dequantise, compute in float32,
// quantise.
#include "graph/ops/layers/fused_quantized.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "graph/ir/op_def.h"
#include "kernels/reference/converted_context.h"
#include "kernels/reference/layers/quantization.h"
#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

class DequantizedContext final : public ConvertedContext {
 public:
  using ConvertedContext::ConvertedContext;

  // The node's first scale belongs to operand `first`. Weights have a scale for each index along
  // `channel_axis`.
  absl::Status Dequantize(int first, int channel_axis) {
    for (int i = 0; i < num_inputs(); ++i) {
      if (original_.has_input(i)) operands_[i] = original_.input(i);
    }
    for (const int i : {0, 1}) {
      if (!original_.has_input(kFirstScale + 2 * i)) continue;
      const Tensor& x = original_.input(first + i);
      TROUPE_ASSIGN_OR_RETURN(operands_[first + i], Allocate(DType::kFloat32, x.shape()));
      const int axis = first + i == kLayerInput ? 0 : channel_axis;
      DequantizeInto(x, {original_.input(kFirstScale + 2 * i), x.shape(), axis, 0},
                     {original_.input(kFirstZeroPoint + 2 * i), x.shape(), axis, 0},
                     operands_[first + i].tensor());
    }
    for (int i = 0; i < num_outputs(); ++i) {
      TROUPE_RETURN_IF_ERROR(AllocateOutput(i, original_.output(i).shape()));
    }
    return absl::OkStatus();
  }

  absl::Status AllocateOutput(int index, Shape shape) override {
    results_[index] = original_.output(index);
    if (output(index).dtype() == DType::kFloat32) return absl::OkStatus();
    TROUPE_ASSIGN_OR_RETURN(results_[index], Allocate(DType::kFloat32, std::move(shape)));
    return absl::OkStatus();
  }

  void Quantize() {
    if (original_.output(0).dtype() == DType::kFloat32) return;
    const Activation clamp = Activation::Of(attributes());
    if (clamp.kind == Activation::Kind::kClamp) {
      for (float& y : output(0).mutable_values<float>()) {
        y = std::min(std::max(y, clamp.alpha), clamp.beta);
      }
    }
    QuantizeInto(output(0), Spread(attr::kScales.Of(attributes())[0]),
                 Spread(static_cast<double>(attr::kZeroPoints.Of(attributes())[0])),
                 /*ties_away=*/false, original_.output(0));
  }
};

template <OpId quantized>
absl::Status RunDequantized(KernelContext& context) {
  const OpId op = *DefOf(quantized).float_form;
  DequantizedContext floats(context, DefOf(op).max_inputs);
  const bool recurrent = op == OpId::kLstm || op == OpId::kRnn;
  const bool by_columns = op == OpId::kFusedMatMul && !attr::kTransposeB.Of(context);
  TROUPE_RETURN_IF_ERROR(
      floats.Dequantize(recurrent ? RecurrentOperand::kW : 0, recurrent || by_columns ? 1 : 0));
  TROUPE_RETURN_IF_ERROR(Find(op)->run(floats));
  floats.Quantize();
  return absl::OkStatus();
}

absl::Status LookUpBytes(KernelContext& context) {
  const auto* x = context.input(0).data<uint8_t>();
  const auto* table = context.input(1).data<uint8_t>();
  std::transform(x, x + context.input(0).size(), context.output(0).mutable_data<uint8_t>(),
                 [table](uint8_t index) { return table[index]; });
  return absl::OkStatus();
}

constexpr Entry kFusedQuantizedKernels[] = {
    {OpId::kQuantizedFusedConv, RunDequantized<OpId::kQuantizedFusedConv>},
    {OpId::kQuantizedFusedMatMul, RunDequantized<OpId::kQuantizedFusedMatMul>},
    {OpId::kQuantizedAdd, RunDequantized<OpId::kQuantizedAdd>},
    {OpId::kQuantizedSub, RunDequantized<OpId::kQuantizedSub>},
    {OpId::kQuantizedMul, RunDequantized<OpId::kQuantizedMul>},
    {OpId::kQuantizedAveragePool, RunDequantized<OpId::kQuantizedAveragePool>},
    {OpId::kQuantizedReduceMean, RunDequantized<OpId::kQuantizedReduceMean>},
    {OpId::kQuantizedSoftmax, RunDequantized<OpId::kQuantizedSoftmax>},
    {OpId::kQuantizedLstm, RunDequantized<OpId::kQuantizedLstm>},
    {OpId::kQuantizedRnn, RunDequantized<OpId::kQuantizedRnn>},
    {OpId::kLookup, LookUpBytes},
};

}  // namespace

absl::Span<const Entry> FusedQuantizedKernels() { return kFusedQuantizedKernels; }

}  // namespace troupe::reference
