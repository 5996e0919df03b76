#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

template <bool logarithm>
absl::Status RunSoftmax(KernelContext& context) {
  const Tensor& x = context.input(0);
  const AroundAxes around = AroundAxes::Of(x.shape(), attr::kAxis.Of(context));
  for (int64_t line = 0; line < around.lines() && !context.stopped(); ++line) {
    const int64_t first = around.LineStart(line);
    const auto along = [&](auto visit) { ForEachWide(x, first, around.inner, around.size, visit); };
    double peak = -std::numeric_limits<double>::infinity();
    along([&](int64_t, double value) { peak = Larger(peak, value); });
    double sum = 0;
    along([&](int64_t, double value) { sum += std::exp(value - peak); });
    along([&](int64_t i, double value) {
      const double result = logarithm ? value - peak - std::log(sum) : std::exp(value - peak) / sum;
      WriteWide(result, context.output(0), first + i * around.inner);
    });
  }
  return absl::OkStatus();
}

// The element of an optional operand that broadcasts to element `index` of the first.
double FactorAt(const KernelContext& context, int operand, int64_t index, double fallback) {
  if (!context.has_input(operand)) return fallback;
  const Tensor& x = context.input(0);
  const Tensor& factor = context.input(operand);
  int64_t offset = 0;
  int64_t stride = 1;
  for (int depth = 1; depth <= factor.rank(); ++depth) {
    const int64_t size = factor.dim(factor.rank() - depth);
    offset += index % size * stride;
    stride *= size;
    index /= x.dim(x.rank() - depth);
  }
  return ReadWide(factor, offset);
}

template <bool centred>
absl::Status RunLayerNorm(KernelContext& context) {
  const Tensor& x = context.input(0);
  const AroundAxes around = AroundAxes::Of(x.shape(), attr::kAxis.Of(context));
  const int64_t size = around.size * around.inner;
  const double epsilon = attr::kEpsilon.Of(context);
  for (int64_t first = 0; first < x.size() && !context.stopped(); first += size) {
    double sum = 0;
    if (centred) ForEachWide(x, first, 1, size, [&](int64_t, double value) { sum += value; });
    const double mean = sum / size;
    double squares = 0;
    ForEachWide(x, first, 1, size,
                [&](int64_t, double value) { squares += (value - mean) * (value - mean); });
    const double deviation = std::sqrt(squares / size + epsilon);
    ForEachWide(x, first, 1, size, [&](int64_t i, double value) {
      const double scaled = (value - mean) / deviation * FactorAt(context, 1, first + i, 1);
      WriteWide(scaled + FactorAt(context, 2, first + i, 0), context.output(0), first + i);
    });
  }
  return absl::OkStatus();
}

absl::Status RunLrn(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int64_t size = attr::kSize.Of(context);
  const double alpha = attr::kAlpha.Of(context);
  const double beta = attr::kBeta.Of(context);
  const double bias = attr::kBias.Of(context);
  const int64_t channels = x.shape().back();
  const double element_ns = 30 + static_cast<double>(std::min(size, channels));
  context.ParallelFor(x.size(), element_ns, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t before = std::min(i % channels, (size - 1) / 2);
      const int64_t after = std::min(channels - 1 - i % channels, size / 2);
      double squares = 0;
      ForEachWide(x, i - before, 1, before + 1 + after,
                  [&](int64_t, double value) { squares += value * value; });
      WriteWide(ReadWide(x, i) / std::pow(bias + alpha / size * squares, beta), context.output(0),
                i);
    }
  });
  return absl::OkStatus();
}

constexpr Entry kNormalizationKernels[] = {
    {OpId::kSoftmax, RunSoftmax<false>, kTakesHalves},
    {OpId::kLogSoftmax, RunSoftmax<true>, kTakesHalves},
    {OpId::kLayerNorm, RunLayerNorm<true>, kTakesHalves},
    {OpId::kRmsNorm, RunLayerNorm<false>, kTakesHalves},
    {OpId::kLrn, RunLrn, kTakesHalves},
};

}  // namespace

absl::Span<const Entry> NormalizationKernels() { return kNormalizationKernels; }

}  // namespace troupe::reference
