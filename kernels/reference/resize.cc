// Resize is separable, so it resamples one axis after another.
#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "graph/dtype.h"
#include "kernels/reference/families.h"
#include "kernels/reference/moving.h"
#include "kernels/resampling.h"

namespace troupe::reference {
namespace {

template <class Visit>
absl::Status VisitSampleType(DType dtype, Visit&& visit) {
  return IsInteger(dtype) ? VisitInteger(dtype, visit) : VisitAmong<float, double>(dtype, visit);
}

template <class T>
T RoundSample(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    value = std::round(value);
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

absl::Status StoreSamples(const double* samples, Tensor& y) {
  return VisitSampleType(y.dtype(), [&]<class T>(T) {
    std::transform(samples, samples + y.size(), y.mutable_data<T>(), RoundSample<T>);
    return absl::OkStatus();
  });
}

absl::StatusOr<Tensor> LoadSamples(KernelContext& context, const Tensor& x) {
  TROUPE_ASSIGN_OR_RETURN(Tensor samples, context.Allocate(DType::kFloat64, x.shape()));
  TROUPE_RETURN_IF_ERROR(VisitSampleType(x.dtype(), [&]<class T>(T) {
    std::copy_n(x.data<T>(), x.size(), samples.mutable_data<double>());
    return absl::OkStatus();
  }));
  return samples;
}

absl::Status PickNearestAlong(const ResampledAxis& axis, const Tensor& x, Tensor& y) {
  const AroundAxes from(x.shape(), axis.axis);
  const double extrapolation = axis.attributes->Float("extrapolation_value");
  for (int64_t i = 0; i < axis.to; ++i) {
    const bool outside = axis.IsOutside(i);
    const int64_t source = outside ? 0 : axis.Nearest(i);
    for (int64_t outer = 0; outer < from.outer; ++outer) {
      const int64_t at = (outer * axis.to + i) * from.inner;
      if (!outside) {
        CopyElements(x, (outer * from.size + source) * from.inner, y, at, from.inner);
        continue;
      }
      TROUPE_RETURN_IF_ERROR(VisitSampleType(y.dtype(), [&]<class T>(T) {
        std::fill_n(y.mutable_data<T>() + at, from.inner, RoundSample<T>(extrapolation));
        return absl::OkStatus();
      }));
    }
  }
  return absl::OkStatus();
}

// Both tensors are float64.
void InterpolateAlong(const ResampledAxis& axis, const Tensor& x, Tensor& y) {
  const AroundAxes from(x.shape(), axis.axis);
  const double extrapolation = axis.attributes->Float("extrapolation_value");
  for (int64_t i = 0; i < axis.to; ++i) {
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
  const ResampledAxes axes = FindResampledAxes(context.attributes(), x.shape(), y.shape(),
                                               ListOperand(context, 1), floats(2), floats(3));
  const bool interpolates = context.attributes().String("mode") != "nearest" && !axes.empty();
  if (interpolates) {
    TROUPE_ASSIGN_OR_RETURN(x, LoadSamples(context, x));
  }
  for (const ResampledAxis& axis : axes) {
    Shape shape = x.shape();
    shape[axis.axis] = axis.to;
    TROUPE_ASSIGN_OR_RETURN(Tensor resampled, context.Allocate(x.dtype(), std::move(shape)));
    if (interpolates) {
      InterpolateAlong(axis, x, resampled);
    } else {
      TROUPE_RETURN_IF_ERROR(PickNearestAlong(axis, x, resampled));
    }
    x = std::move(resampled);
  }
  if (interpolates) return StoreSamples(x.data<double>(), y);
  CopyElements(x, 0, y, 0, y.size());
  return absl::OkStatus();
}

constexpr Entry kResizeKernels[] = {{.op = "Resize", .run = RunResize}};

}  // namespace

absl::Span<const Entry> ResizeKernels() { return kResizeKernels; }

}  // namespace troupe::reference
