// Resize is separable, so it resamples one axis after another.
#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/base/dtype.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "kernels/common/elements.h"
#include "kernels/common/operands.h"
#include "kernels/common/resampling.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

double RoundedFor(DType dtype, const Ties& ties, double sample) {
  if (!IsInteger(dtype)) return sample;
  return ties.away ? std::round(sample) : std::nearbyint(sample - ties.origin) + ties.origin;
}

absl::Status PickNearestAlong(const Context& context, const ResampledAxis& axis, const Tensor& x,
                              Tensor& y) {
  const AroundAxes from(x.shape(), axis.axis);
  const double extrapolation =
      RoundedFor(y.dtype(), Ties(*axis.attributes), attr::kExtrapolationValue.Of(*axis.attributes));
  for (int64_t i = 0; i < axis.to && !context.stopped(); ++i) {
    const bool outside = axis.IsOutside(i);
    const int64_t source = outside ? 0 : axis.Nearest(i);
    for (int64_t outer = 0; outer < from.outer; ++outer) {
      const int64_t at = (outer * axis.to + i) * from.inner;
      if (!outside) {
        CopyElements(x, (outer * from.size + source) * from.inner, y, at, from.inner);
        continue;
      }
      if (!IsNumber(y.dtype())) return Unsupported("cannot extrapolate ", y.dtype());
      for (int64_t j = 0; j < from.inner; ++j) WriteWide(extrapolation, y, at + j);
    }
  }
  return absl::OkStatus();
}

// Both tensors are float64.
void InterpolateAlong(const Context& context, const ResampledAxis& axis, const Tensor& x,
                      Tensor& y) {
  const AroundAxes from(x.shape(), axis.axis);
  const double extrapolation = attr::kExtrapolationValue.Of(*axis.attributes);
  for (int64_t i = 0; i < axis.to && !context.stopped(); ++i) {
    const auto sums = [&](int64_t outer) {
      return y.mutable_data<double>() + (outer * axis.to + i) * from.inner;
    };
    const bool outside = axis.IsOutside(i);
    for (int64_t outer = 0; outer < from.outer; ++outer) {
      std::fill_n(sums(outer), from.inner, outside ? extrapolation : 0);
    }
    if (outside) continue;
    axis.ForEachTap(i, [&](int64_t source, double weight) {
      for (int64_t outer = 0; outer < from.outer; ++outer) {
        const double* samples = x.data<double>() + (outer * from.size + source) * from.inner;
        for (int64_t j = 0; j < from.inner; ++j) sums(outer)[j] += weight * samples[j];
      }
    });
  }
}

absl::Status RunResize(KernelContext& context) {
  const auto floats = [&](int index) {
    return context.has_input(index) ? context.input(index).values<float>()
                                    : absl::Span<const float>();
  };
  Tensor x = context.input(0);
  Tensor& y = context.output(0);
  ResampledAxes axes = FindResampledAxes(context.attributes(), x.shape(), y.shape(),
                                         ListOperand(context, 1), floats(2), floats(3));
  // Axes that shrink go first, so that no step is larger than both the operand and the result.
  std::ranges::sort(axes, {}, [](const ResampledAxis& axis) {
    return std::pair(axis.to > axis.from, axis.axis);
  });
  const bool interpolates = attr::kMode.Of(context) != "nearest" && !axes.empty();
  if (interpolates) {
    TROUPE_ASSIGN_OR_RETURN(x, context.Allocate(DType::kFloat64, x.shape()));
    Widen(context.input(0), 0, 1, x.size(), x.mutable_data<double>());
  }
  for (const ResampledAxis& axis : axes) {
    Shape shape = x.shape();
    shape[axis.axis] = axis.to;
    TROUPE_ASSIGN_OR_RETURN(Tensor resampled, context.Allocate(x.dtype(), std::move(shape)));
    if (interpolates) {
      InterpolateAlong(context, axis, x, resampled);
    } else {
      TROUPE_RETURN_IF_ERROR(PickNearestAlong(context, axis, x, resampled));
    }
    x = std::move(resampled);
  }
  if (interpolates) {
    const Ties ties(context.attributes());
    for (double& sample : x.mutable_values<double>()) sample = RoundedFor(y.dtype(), ties, sample);
    Narrow(x.data<double>(), y.size(), y, 0);
  } else {
    CopyElements(x, 0, y, 0, y.size());
  }
  return absl::OkStatus();
}

constexpr Entry kResizeKernels[] = {{OpId::kResize, RunResize}};

}  // namespace

absl::Span<const Entry> ResizeKernels() { return kResizeKernels; }

}  // namespace troupe::reference
