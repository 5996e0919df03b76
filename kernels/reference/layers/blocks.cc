#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/common/block_matrix.h"
#include "kernels/common/operands.h"
#include "kernels/reference/converted_context.h"
#include "kernels/reference/layers/linear.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

void DequantizeRow(const BlockMatrix& matrix, int64_t row, float* to) {
  uint8_t integers[kWideChunk];
  for (int64_t k = 0, index = 0; k < matrix.size; ++index) {
    const float scale = matrix.Scale(row, index);
    const float offset = matrix.Offset(row, index);
    const auto zero = static_cast<float>(matrix.ZeroPoint(row, index));
    for (const int64_t end = k + std::min(matrix.block, matrix.size - k); k < end; ++k) {
      if (k % kWideChunk == 0) {
        matrix.Unpack(row, k, std::min(kWideChunk, matrix.size - k), integers);
      }
      const uint8_t integer = integers[k % kWideChunk];
      const float level = matrix.levels.empty() ? integer : matrix.levels[integer];
      to[k] = (level - zero) * scale + offset;
    }
  }
}

// All of them, or those that `rows` names.
absl::Status DequantizeRows(const BlockMatrix& matrix, const Tensor* rows, Tensor& output) {
  for (int64_t i = 0; i * matrix.size < output.size(); ++i) {
    int64_t row = i;
    if (rows != nullptr) {
      TROUPE_ASSIGN_OR_RETURN(
          row, ResolveIndex(IndexAt(*rows, i), matrix.operands[kBlockIntegers]->dim(0)));
    }
    DequantizeRow(matrix, row, output.mutable_data<float>() + i * matrix.size);
  }
  return absl::OkStatus();
}

void RoundRows(const Tensor& x, int64_t block, Tensor& output) {
  const int64_t size = x.shape().back();
  const float* from = x.data<float>();
  auto* to = output.mutable_data<float>();
  for (int64_t i = 0, count = 0; i < x.size(); i += count) {
    count = std::min(block, size - i % size);
    float peak = 0x1p-100f;  // So that 127 / peak is finite.
    for (int64_t j = i; j < i + count; ++j) peak = Larger(peak, std::abs(from[j]));
    const float step = std::isfinite(peak) ? peak / 127 : std::numeric_limits<float>::quiet_NaN();
    for (int64_t j = i; j < i + count; ++j) to[j] = std::nearbyint(from[j] * (127 / peak)) * step;
  }
}

absl::Status RunDequantizeBlocks(KernelContext& context) {
  const auto operand = [&](int index) { return InputOrNull(context, index); };
  return DequantizeRows({context.attributes(), operand}, operand(kBlockRows), context.output(0));
}

absl::Status RunRoundBlocks(KernelContext& context) {
  RoundRows(context.input(0), attr::kBlock.Of(context), context.output(0));
  return absl::OkStatus();
}

// Presents a BlockMatMul as the FusedMatMul that it stands for.
class WidenedBlockMatMul final : public ConvertedContext {
 public:
  explicit WidenedBlockMatMul(KernelContext& original)
      : ConvertedContext(original, kLayerSlopes + 1),
        attributes_({{attr::kTransposeA, false}, {attr::kTransposeB, true}}) {
    Activation::Of(original.attributes()).Store(attributes_);
    for (int i = 0; i < num_inputs(); ++i) {
      if (original.has_input(i)) operands_[i] = original.input(i);
    }
    results_[0] = original.output(0);
  }

  const Attributes& attributes() const override { return attributes_; }
  absl::Status AllocateOutput(int /*index*/, Shape /*shape*/) override { return absl::OkStatus(); }

  absl::Status Widen() {
    const BlockMatrix weights(original_.attributes(), [&](int operand) {
      return InputOrNull(original_, InBlockMatMul(operand));
    });
    TROUPE_ASSIGN_OR_RETURN(operands_[kLayerWeights],
                            Allocate(DType::kFloat32, {output(0).shape().back(), weights.size}));
    TROUPE_RETURN_IF_ERROR(DequantizeRows(weights, nullptr, operands_[kLayerWeights].tensor()));
    const int64_t block = attr::kInputBlock.Of(original_);
    if (block == 0) return absl::OkStatus();
    const Tensor& x = original_.input(kLayerInput);
    TROUPE_ASSIGN_OR_RETURN(operands_[kLayerInput], Allocate(DType::kFloat32, x.shape()));
    RoundRows(x, block, operands_[kLayerInput].tensor());
    return absl::OkStatus();
  }

 private:
  Attributes attributes_;
};

absl::Status RunBlockMatMul(KernelContext& context) {
  WidenedBlockMatMul floats(context);
  TROUPE_RETURN_IF_ERROR(floats.Widen());
  return Find(OpId::kFusedMatMul)->run(floats);
}

constexpr Entry kBlockKernels[] = {
    {OpId::kDequantizeBlocks, RunDequantizeBlocks},
    {OpId::kRoundBlocks, RunRoundBlocks},
    {OpId::kBlockMatMul, RunBlockMatMul},
};

}  // namespace

absl::Span<const Entry> BlockKernels() { return kBlockKernels; }

}  // namespace troupe::reference
