#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "kernels/common/elements.h"
#include "kernels/common/operands.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

template <class Wide>
absl::Status ReduceAxes(KernelContext& context, Wide start, Wide (*combine)(Wide, Wide),
                        bool average = false) {
  const Tensor& x = context.input(0);
  const uint32_t mask =
      context.has_input(1) ? MaskOfAxes(ListOperand(context, 1), x.rank()) : kAllAxes;
  const AxisSubset reduced = AxisSubset::Of(x.shape(), mask);
  const AxisSubset kept = AxisSubset::Of(x.shape(), ~mask);
  context.ParallelFor(kept.count, 2.0 * reduced.count, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Wide total = start;
      for (int64_t first = 0; first < reduced.count; first += reduced.sizes[0]) {
        ForEachWide<Wide>(x, kept.Offset(i) + reduced.Offset(first), reduced.strides[0],
                          reduced.sizes[0],
                          [&](int64_t, Wide next) { total = combine(total, next); });
      }
      if (average && (reduced.count > 0 || std::floating_point<Wide>)) {
        total /= static_cast<Wide>(reduced.count);
      }
      WriteWide(total, context.output(0), i);
    }
  });
  return absl::OkStatus();
}

enum class ReduceKind : uint8_t { kSum, kMean, kProduct, kMax, kMin };

template <ReduceKind kind>
absl::Status RunReduction(KernelContext& context) {
  const DType dtype = context.input(0).dtype();
  return VisitWide(dtype, [&]<class Wide>(Wide) {
    switch (kind) {
      case ReduceKind::kProduct:
        return ReduceAxes<Wide>(context, 1, Times);
      case ReduceKind::kMax:
        return ReduceAxes<Wide>(context, LeastOf<Wide>(dtype), Larger);
      case ReduceKind::kMin:
        return ReduceAxes<Wide>(context, GreatestOf<Wide>(dtype), Smaller);
      default:
        return ReduceAxes<Wide>(context, 0, Plus, kind == ReduceKind::kMean);
    }
  });
}

template <class Order>
absl::Status RunArgExtreme(KernelContext& context) {
  const Tensor& x = context.input(0);
  const AroundAxes around = AroundAxes::Of(x.shape(), attr::kAxis.Of(context));
  const bool last = attr::kLast.Of(context);
  auto* indices = context.output(0).mutable_data<int64_t>();
  return VisitWide(x.dtype(), [&]<class Wide>(Wide) {
    context.ParallelFor(around.lines(), 2.0 * around.size, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        Wide best = 0;
        const auto consider = [&](int64_t i, Wide next) {
          if (i > 0 && (last ? Beats<Order>(best, next) : !Beats<Order>(next, best))) return;
          best = next;
          indices[line] = i;
        };
        ForEachWide<Wide>(x, around.LineStart(line), around.inner, around.size, consider);
      }
    });
    return absl::OkStatus();
  });
}

template <class Wide>
absl::Status Accumulate(KernelContext& context, Wide start, Wide (*combine)(Wide, Wide)) {
  const Tensor& x = context.input(0);
  const AroundAxes around = AroundAxes::Of(x.shape(), ReadWide<int64_t>(context.input(1), 0));
  const bool exclusive = attr::kExclusive.Of(context);
  const bool reverse = attr::kReverse.Of(context);
  const int64_t step = reverse ? -around.inner : around.inner;
  for (int64_t line = 0; line < around.lines(); ++line) {
    const int64_t first = around.LineStart(line) - (reverse ? (around.size - 1) * step : 0);
    Wide total = start;
    ForEachWide<Wide>(x, first, step, around.size, [&](int64_t i, Wide next) {
      const Wide before = std::exchange(total, combine(total, next));
      WriteWide(exclusive ? before : total, context.output(0), first + i * step);
    });
  }
  return absl::OkStatus();
}

absl::Status RunCumSum(KernelContext& context) {
  return VisitWide(context.input(0).dtype(),
                   [&]<class Wide>(Wide) { return Accumulate<Wide>(context, 0, Plus); });
}

absl::Status RunCumProd(KernelContext& context) {
  return VisitWide(context.input(0).dtype(),
                   [&]<class Wide>(Wide) { return Accumulate<Wide>(context, 1, Times); });
}

absl::Status RunCumLogSumExp(KernelContext& context) {
  return Accumulate<double>(context, -INFINITY, [](double a, double b) {
    const double larger = Larger(a, b);
    return std::isinf(larger) ? larger : larger + std::log1p(std::exp(-std::abs(a - b)));
  });
}

// Finds the p that sums to 1 and minimises p'Qp, by descent along one coordinate at a time. At that
// minimum all elements of Qp are equal. `qp` is working memory.
void MinimizeOnSimplex(const Context& context, const double* q, absl::Span<double> p,
                       absl::Span<double> qp) {
  const int64_t size = std::ssize(p);
  // It stops when the elements of Qp agree this closely, or after this many sweeps.
  const double tolerance = 0.005 / static_cast<double>(size);
  constexpr int kMostSweeps = 100;
  std::ranges::fill(p, 1.0 / static_cast<double>(size));
  for (int sweep = 0; sweep < kMostSweeps && !context.stopped(); ++sweep) {
    for (int64_t i = 0; i < size; ++i)
      qp[i] = std::inner_product(p.begin(), p.end(), q + i * size, 0.0);
    double cost = std::inner_product(p.begin(), p.end(), qp.begin(), 0.0);
    if (std::ranges::all_of(qp, [&](double slope) { return std::abs(slope - cost) < tolerance; }))
      return;
    for (int64_t i = 0; i < size; ++i) {
      const double* const row = q + i * size;
      const double step = (cost - qp[i]) / row[i];
      const double shrink = 1 / (1 + step);
      cost = (cost + step * (2 * qp[i] + step * row[i])) * shrink * shrink;
      p[i] += step;
      for (int64_t j = 0; j < size; ++j) {
        p[j] *= shrink;
        qp[j] = (qp[j] + step * row[j]) * shrink;
      }
    }
  }
}

// p'Qp is the sum, over all pairs, of the square of x[j,i] * p[i] - x[i,j] * p[j].
absl::Status RunPairwiseCoupling(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int64_t size = x.dim(1);
  TROUPE_ASSIGN_OR_RETURN(Tensor work, context.Allocate(DType::kFloat64, {2 * size + 2, size}));
  auto* const odds = work.mutable_data<double>();
  double* const q = odds + size * size;
  const absl::Span<double> p(q + size * size, size);
  for (int64_t row = 0; row < x.dim(0); ++row) {
    Widen(x, row * size * size, 1, size * size, odds);
    for (int64_t i = 0; i < size; ++i) {
      double diagonal = 0;
      for (int64_t j = 0; j < size; ++j) {
        const double loss = j == i ? 0 : odds[j * size + i];
        diagonal += loss * loss;
        q[i * size + j] = -loss * odds[i * size + j];
      }
      q[i * size + i] = diagonal;
    }
    MinimizeOnSimplex(context, q, p, absl::MakeSpan(p.end(), size));
    Narrow(p.data(), size, context.output(0), row * size);
  }
  return absl::OkStatus();
}

// Gaussian elimination with partial pivoting, in place. Returns the determinant.
double Eliminate(const Context& context, double* matrix, int64_t size) {
  double determinant = 1;
  for (int64_t k = 0; k < size && !context.stopped(); ++k) {
    double* const top = matrix + k * size;
    double* const end = matrix + size * size;
    double* pivot = top;
    for (double* row = top; row != end; row += size) {
      if (Beats<std::greater<>>(std::abs(row[k]), std::abs(pivot[k]))) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top, top + size, pivot);
    determinant *= pivot != top ? -top[k] : top[k];
    for (double* row = top + size; row != end && top[k] != 0; row += size) {
      const double factor = row[k] / top[k];
      for (int64_t column = k + 1; column < size; ++column) row[column] -= factor * top[column];
    }
  }
  return determinant;
}

absl::Status RunDet(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int64_t size = x.shape().back();
  TROUPE_ASSIGN_OR_RETURN(Tensor copy, context.Allocate(DType::kFloat64, {size, size}));
  auto* const matrix = copy.mutable_data<double>();
  for (int64_t i = 0; i < context.output(0).size(); ++i) {
    Widen(x, i * copy.size(), 1, copy.size(), matrix);
    WriteWide(Eliminate(context, matrix, size), context.output(0), i);
  }
  return absl::OkStatus();
}

constexpr Entry kReductionKernels[] = {
    {OpId::kReduceSum, RunReduction<ReduceKind::kSum>, kTakesHalves},
    {OpId::kReduceMean, RunReduction<ReduceKind::kMean>, kTakesHalves},
    {OpId::kReduceProd, RunReduction<ReduceKind::kProduct>, kTakesHalves},
    {OpId::kReduceMax, RunReduction<ReduceKind::kMax>, kTakesHalves},
    {OpId::kReduceMin, RunReduction<ReduceKind::kMin>, kTakesHalves},
    {OpId::kArgMax, RunArgExtreme<std::greater<>>, kTakesHalves},
    {OpId::kArgMin, RunArgExtreme<std::less<>>, kTakesHalves},
    {OpId::kCumSum, RunCumSum, kTakesHalves},
    {OpId::kCumProd, RunCumProd, kTakesHalves},
    {OpId::kCumLogSumExp, RunCumLogSumExp, kTakesHalves},
    {OpId::kPairwiseCoupling, RunPairwiseCoupling, kTakesHalves},
    {OpId::kDet, RunDet, kTakesHalves},
};

}  // namespace

absl::Span<const Entry> ReductionKernels() { return kReductionKernels; }

}  // namespace troupe::reference
