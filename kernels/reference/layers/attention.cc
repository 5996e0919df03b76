#include "graph/ops/layers/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/rotary_rows.h"
#include "kernels/common/token_spans.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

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
  const auto shape_of = [&](int operand) {
    return context.has_input(operand) ? std::optional(context.input(operand).shape())
                                      : std::nullopt;
  };
  const AttentionShape shape(attributes, shape_of, context.output(0).shape());
  const TokenSpans query_spans = TokenSpans::OfQueries(context, shape);
  const TokenSpans key_spans = TokenSpans::OfKeys(context, shape);
  TROUPE_ASSIGN_OR_RETURN(Tensor row, context.Allocate(DType::kFloat64, {shape.keys}));
  const absl::Span<double> scores = row.mutable_values<double>();
  for (int64_t matrix = 0; matrix < shape.sequences * shape.heads; ++matrix) {
    const auto offset = [&](const StridedMatrices& matrices, int64_t i, int64_t j) {
      return matrices.Start(matrix) + i * matrices.row_stride + j * matrices.column_stride;
    };
    const auto at = [&](AttentionOperand operand, const StridedMatrices& matrices, int64_t i,
                        int64_t j) {
      return static_cast<double>(context.input(operand).data<float>()[offset(matrices, i, j)]);
    };
    const auto queries = query_spans.Of(matrix / shape.heads);
    const auto keys = key_spans.Of(matrix / shape.heads);
    for (int64_t query = queries.begin; query < queries.end && !context.stopped(); ++query) {
      for (int64_t key = keys.begin; key < keys.end; ++key) {
        double dot = 0;
        for (int64_t i = 0; i < shape.depth; ++i) {
          dot += at(kAttentionQuery, shape.query, query, i) * at(kAttentionKey, shape.key, i, key);
        }
        scores[key] = dot * attr::kScale.Of(attributes);
        if (!context.has_input(kAttentionMask)) continue;
        const double bias = at(kAttentionMask, shape.mask, query_spans.PositionOf(query),
                               key_spans.PositionOf(key));
        scores[key] = bias <= kAbsorbsAnyScore ? bias : scores[key] + bias;
      }
      SoftmaxInPlace(scores.subspan(keys.begin, keys.size()), attr::kZeroNans.Of(attributes));
      for (int64_t i = 0; i < shape.value_depth; ++i) {
        double sum = 0;
        for (int64_t key = keys.begin; key < keys.end; ++key) {
          sum += scores[key] * at(kAttentionValue, shape.value, key, i);
        }
        context.output(0).mutable_data<float>()[offset(shape.output, query, i)] =
            static_cast<float>(sum);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status ListTokens(KernelContext& context) {
  const Tensor& kept = context.input(0);
  const bool* const flags = kept.data<bool>();
  const int64_t count = std::count(flags, flags + kept.size(), true);
  TROUPE_RETURN_IF_ERROR(context.AllocateOutput(0, {count}));
  TROUPE_RETURN_IF_ERROR(context.AllocateOutput(1, {count}));
  auto* const sources = context.output(0).mutable_data<int64_t>();
  auto* const positions = context.output(1).mutable_data<int64_t>();
  auto* const spans = context.output(2).mutable_data<int64_t>();
  auto* const numbers = context.output(3).mutable_data<int64_t>();
  int64_t token = 0;
  for (int64_t sequence = 0; sequence < kept.dim(0); ++sequence) {
    spans[2 * sequence] = token;
    for (int64_t position = 0; position < kept.dim(1); ++position) {
      const int64_t source = sequence * kept.dim(1) + position;
      numbers[source] = flags[source] ? token : -1;
      if (!flags[source]) continue;
      sources[token] = source;
      positions[token++] = position;
    }
    spans[2 * sequence + 1] = token;
  }
  return absl::OkStatus();
}

absl::Status RunRotary(KernelContext& context) {
  const bool interleaved = attr::kInterleaved.Of(context);
  const Tensor& x = context.input(0);
  ForEachRotaryRow(context, /*element_ns=*/20, [&](const RotaryRow& row) {
    const int64_t distance = interleaved ? 1 : row.rotated / 2;
    for (int64_t i = 0; i < x.shape().back(); ++i) {
      double y = ReadWide(x, row.x + i);
      if (i < row.rotated) {
        const double turned = i / distance % 2 == 0 ? -ReadWide(x, row.x + i + distance)
                                                    : ReadWide(x, row.x + i - distance);
        y = y * ReadWide(context.input(1), row.cos + i) +
            turned * ReadWide(context.input(2), row.sin + i);
      }
      WriteWide(y, context.output(0), row.output + i);
    }
  });
  return absl::OkStatus();
}

constexpr Entry kAttentionKernels[] = {{OpId::kAttention, Attention},
                                       {OpId::kRotary, RunRotary, kTakesHalves},
                                       {OpId::kListTokens, ListTokens}};

}  // namespace

absl::Span<const Entry> AttentionKernels() { return kAttentionKernels; }

}  // namespace troupe::reference
