#include "graph/ops/layers/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

void SoftmaxInPlace(absl::Span<double> scores, bool zero_nans) {
  double peak = -std::numeric_limits<double>::infinity();
  for (const double score : scores) peak = std::max(peak, score);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - peak);
  for (double& score : scores) score = zero_nans && std::isnan(sum) ? 0 : score / sum;
}

absl::Status Attention(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const bool masked = context.has_input(kAttentionMask);
  const AttentionShape shape(
      attributes, context.input(kAttentionQuery).shape(), context.input(kAttentionKey).shape(),
      context.input(kAttentionValue).shape(),
      masked ? context.input(kAttentionMask).shape() : Shape(), context.output(0).shape());
  TROUPE_ASSIGN_OR_RETURN(Tensor row, context.Allocate(DType::kFloat64, {shape.keys}));
  const absl::Span<double> scores = row.mutable_values<double>();
  for (int64_t head = 0; head < shape.heads; ++head) {
    const auto offset = [&](const StridedMatrices& matrices, int64_t i, int64_t j) {
      return matrices.Start(head) + i * matrices.row_stride + j * matrices.column_stride;
    };
    const auto at = [&](AttentionOperand operand, const StridedMatrices& matrices, int64_t i,
                        int64_t j) {
      return static_cast<double>(context.input(operand).data<float>()[offset(matrices, i, j)]);
    };
    for (int64_t query = 0; query < shape.queries && !context.stopped(); ++query) {
      for (int64_t key = 0; key < shape.keys; ++key) {
        double dot = 0;
        for (int64_t i = 0; i < shape.depth; ++i) {
          dot += at(kAttentionQuery, shape.query, query, i) * at(kAttentionKey, shape.key, i, key);
        }
        scores[key] = dot * attr::kScale.Of(attributes) +
                      (masked ? at(kAttentionMask, shape.mask, query, key) : 0);
      }
      SoftmaxInPlace(scores, attr::kZeroNans.Of(attributes));
      for (int64_t i = 0; i < shape.value_depth; ++i) {
        double sum = 0;
        for (int64_t key = 0; key < shape.keys; ++key) {
          sum += scores[key] * at(kAttentionValue, shape.value, key, i);
        }
        context.output(0).mutable_data<float>()[offset(shape.output, query, i)] =
            static_cast<float>(sum);
      }
    }
  }
  return absl::OkStatus();
}

constexpr Entry kAttentionKernels[] = {{OpId::kAttention, Attention}};

}  // namespace

absl::Span<const Entry> AttentionKernels() { return kAttentionKernels; }

}  // namespace troupe::reference
