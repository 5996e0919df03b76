#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// Calls `visit(line, is_first, values)` for each line along the middle axis, with its elements as
// doubles, and writes what that leaves in `values` to the output. After `values` there is room for
// `spare_lines` more, which keeps its contents from the call before unless `is_first` is set.
template <class Visit>
absl::Status TransformLines(KernelContext& context, const AroundAxes& shape, int64_t spare_lines,
                            const Visit& visit) {
  const auto transform = [&](int64_t begin, int64_t end, std::byte* scratch) {
    const absl::Span<double> values(reinterpret_cast<double*>(scratch), shape.size);
    for (int64_t line = begin; line < end; ++line) {
      const int64_t first = shape.LineStart(line);
      Widen(context.input(0), first, shape.inner, shape.size, values.data());
      visit(line, line == begin, values);
      Narrow(values.data(), shape.size, context.output(0), first, shape.inner);
    }
  };
  context.ParallelForWithScratch(shape.lines(), 5 * static_cast<double>(shape.size),
                                 (1 + spare_lines) * shape.size * sizeof(double), transform);
  return absl::OkStatus();
}

template <bool logarithm>
absl::Status RunSoftmax(KernelContext& context) {
  const AroundAxes shape = AroundAxes::Of(context.input(0).shape(), attr::kAxis.Of(context));
  return TransformLines(context, shape, 0, [](int64_t, bool, absl::Span<double> values) {
    // A NaN makes the sum NaN, so the peak may ignore it.
    double peak = -std::numeric_limits<double>::infinity();
    for (const double value : values) peak = std::max(peak, value);
    double sum = 0;
    for (double& value : values) {
      const double power = std::exp(value - peak);
      sum += power;
      value = logarithm ? value - peak : power;
    }
    const double total = logarithm ? std::log(sum) : sum;
    Generate(values.data(), std::ssize(values),
             [&](int64_t i) { return logarithm ? values[i] - total : values[i] / total; });
  });
}

// The element of `factor` that broadcasts to element `index` of `x`.
double FactorAt(const Tensor& factor, const Tensor& x, int64_t index) {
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
  const int axis = PositiveAxis(attr::kAxis.Of(context), x.rank());
  const AroundAxes shape(x.shape(), axis, x.rank());
  const int64_t size = shape.size;
  const double epsilon = attr::kEpsilon.Of(context);
  const auto normalize = [&](int64_t row, bool is_first, absl::Span<double> values) {
    double* const factors[] = {values.end(), values.end() + size};
    for (const int operand : {1, 2}) {
      const bool varies =
          context.has_input(operand) && context.input(operand).rank() > x.rank() - axis;
      if (!context.has_input(operand) && is_first) {
        std::fill_n(factors[operand - 1], size, operand == 1 ? 1 : 0);
      } else if (is_first || varies) {
        for (int64_t i = 0; i < size; ++i) {
          factors[operand - 1][i] = FactorAt(context.input(operand), x, row * size + i);
        }
      }
    }
    const double mean = centred ? std::accumulate(values.begin(), values.end(), 0.0) / size : 0;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    const double factor = 1 / std::sqrt(squares / size + epsilon);
    Generate(values.data(), size, [&](int64_t i) {
      return (values[i] - mean) * factor * factors[0][i] + factors[1][i];
    });
  };
  return TransformLines(context, shape, /*spare_lines=*/2, normalize);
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
