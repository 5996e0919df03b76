// GridSample and RoiAlign.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/layers/window.h"
#include "kernels/common/operands.h"
#include "kernels/common/resampling.h"
#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

// The pixels along one axis that a sample reads, and their weights.
struct SampleTaps {
  void Add(int64_t index, double weight) { taps[count++] = {index, weight}; }
  auto begin() const { return taps.begin(); }
  auto end() const { return taps.begin() + count; }

  std::array<std::pair<int64_t, double>, 4> taps;
  int count = 0;
};

class GridSampler {
 public:
  explicit GridSampler(const Attributes& attributes)
      : mode_(attr::kMode.Of(attributes)),
        padding_(attr::kPadding.Of(attributes)),
        align_corners_(attr::kAlignCorners.Of(attributes)) {}

  // Taps on zero padding are left out.
  SampleTaps TapsAt(double coordinate, int64_t size) const {
    // Larger than any image, but small enough for a double to hold integers exactly.
    constexpr double kFar = 1e15;
    const auto extent = static_cast<double>(size);
    double at =
        align_corners_ ? (coordinate + 1) * (extent - 1) / 2 : ((coordinate + 1) * extent - 1) / 2;
    at = std::isnan(at) ? -kFar : std::clamp(at, -kFar, kFar);
    const int reach = mode_ == "cubic" ? 2 : 1;
    const auto below = static_cast<int64_t>(std::floor(at));
    const auto nearest = static_cast<int64_t>(std::nearbyint(at));
    SampleTaps taps;
    for (int64_t tap = below - reach + 1; tap <= below + reach; ++tap) {
      const int64_t pixel = PixelFor(tap, size);
      if (pixel < 0 || (mode_ == "nearest" && tap != nearest)) continue;
      taps.Add(pixel, Weight(std::abs(at - static_cast<double>(tap))));
    }
    return taps;
  }

 private:
  double Weight(double distance) const {
    if (mode_ == "nearest") return 1;
    return mode_ == "linear" ? 1 - distance : CubicWeight(distance, /*a=*/-0.75);
  }

  // The pixel that `tap` reads, or -1 if it lies on zero padding.
  int64_t PixelFor(int64_t tap, int64_t size) const {
    if (tap >= 0 && tap < size) return tap;
    if (padding_ == "zeros" || size == 0) return -1;
    if (padding_ == "border" || size == 1) return std::clamp<int64_t>(tap, 0, size - 1);
    const int64_t period = align_corners_ ? 2 * size - 2 : 2 * size;
    const int64_t phase = (tap % period + period) % period;
    return phase < size ? phase : period - phase - (align_corners_ ? 0 : 1);
  }

  std::string_view mode_;
  std::string_view padding_;
  bool align_corners_;
};

// Adds the weighted pixels of `image`, whose axes have these `taps` and `sizes`, to `out`.
template <class T>
void AddTaps(const T* image, absl::Span<const SampleTaps> taps, absl::Span<const int64_t> sizes,
             double weight, absl::Span<T> out) {
  if (taps.empty()) {
    for (size_t c = 0; c < out.size(); ++c) out[c] += static_cast<T>(weight) * image[c];
    return;
  }
  const int64_t stride = Product(sizes.subspan(1)) * std::ssize(out);
  for (const auto& [pixel, share] : taps[0]) {
    AddTaps(image + pixel * stride, taps.subspan(1), sizes.subspan(1), weight * share, out);
  }
}

template <class T>
absl::Status SampleGrid(KernelContext& context) {
  const Tensor& x = context.input(0);
  const absl::Span<const int64_t> sizes = Spatial(x.shape());
  const int64_t axes = std::ssize(sizes);
  const int64_t channels = x.shape().back();
  const int64_t points = Product(Spatial(context.input(1).shape()));
  const GridSampler sampler(context.attributes());
  const absl::Span<T> y = context.output(0).mutable_values<T>();
  std::fill(y.begin(), y.end(), T{});
  for (int64_t point = 0; point < x.dim(0) * points; ++point) {
    const T* coordinates = context.input(1).data<T>() + point * axes;
    std::array<SampleTaps, kMaxSpatialAxes> taps;
    for (int64_t axis = 0; axis < axes; ++axis) {
      taps[axis] = sampler.TapsAt(coordinates[axes - 1 - axis], sizes[axis]);
    }
    const T* image = x.data<T>() + point / points * Product(sizes) * channels;
    AddTaps(image, {taps.data(), sizes.size()}, sizes, 1, y.subspan(point * channels, channels));
  }
  return absl::OkStatus();
}

// A box along one axis of the image.
struct RoiAxis {
  static absl::StatusOr<RoiAxis> Of(const Attributes& attributes, double from, double to,
                                    int64_t bins, int64_t size) {
    const double scale = attr::kScale.Of(attributes);
    const bool half_pixel = attr::kHalfPixel.Of(attributes);
    const double length = half_pixel ? (to - from) * scale : std::max((to - from) * scale, 1.0);
    RoiAxis axis{from * scale - (half_pixel ? 0.5 : 0), length / static_cast<double>(bins),
                 attr::kSamples.Of(attributes), size};
    if (axis.samples > 0) return axis;
    if (!(axis.bin <= 16.0 * static_cast<double>(size + 1))) {
      return Invalid("a box from ", from, " to ", to, " is far larger than the image");
    }
    axis.samples = static_cast<int64_t>(std::ceil(std::max(axis.bin, 0.0)));
    return axis;
  }

  // A sample more than a pixel off the image reads zeros.
  SampleTaps TapsAt(int64_t bin_index, int64_t sample) const {
    const double within = (static_cast<double>(sample) + 0.5) / static_cast<double>(samples);
    double at = start + (static_cast<double>(bin_index) + within) * bin;
    SampleTaps taps;
    if (size == 0 || !(at >= -1 && at <= static_cast<double>(size))) return taps;
    at = std::clamp(at, 0.0, static_cast<double>(size - 1));
    const double fraction = at - std::floor(at);
    taps.Add(static_cast<int64_t>(at), 1 - fraction);
    taps.Add(std::min(static_cast<int64_t>(at) + 1, size - 1), fraction);
    return taps;
  }

  double start;
  double bin;
  int64_t samples;
  int64_t size;
};

// ONNX takes the maximum over the weighted corners of the samples, not over their sums.
template <class T>
void PoolBin(const Context& context, const T* image, const RoiAxis& rows, const RoiAxis& columns,
             int64_t bin_row, int64_t bin_column, bool is_max, absl::Span<T> out) {
  const int64_t count = rows.samples * columns.samples;
  std::fill(out.begin(), out.end(), is_max && count > 0 ? static_cast<T>(-INFINITY) : T{});
  for (int64_t sample = 0; sample < count && !context.stopped(); ++sample) {
    const SampleTaps taps[] = {rows.TapsAt(bin_row, sample / columns.samples),
                               columns.TapsAt(bin_column, sample % columns.samples)};
    if (!is_max) {
      AddTaps(image, taps, {rows.size, columns.size}, 1 / static_cast<double>(count), out);
      continue;
    }
    if (taps[0].count * taps[1].count == 0) {
      for (T& value : out) value = std::max(value, T{});
    }
    for (const auto& [row, row_weight] : taps[0]) {
      for (const auto& [column, column_weight] : taps[1]) {
        const T* pixel = image + (row * columns.size + column) * std::ssize(out);
        const auto weight = static_cast<T>(row_weight * column_weight);
        for (size_t c = 0; c < out.size(); ++c) out[c] = std::max(out[c], weight * pixel[c]);
      }
    }
  }
}

template <class T>
absl::Status AlignRois(KernelContext& context) {
  const Attributes& attributes = context.attributes();
  const Tensor& x = context.input(0);
  Tensor& y = context.output(0);
  const bool is_max = attr::kMode.Of(attributes) == "max";
  const int64_t bins = y.dim(1) * y.dim(2);
  for (int64_t roi = 0; roi < y.dim(0); ++roi) {
    const int64_t image = IndexAt(context.input(2), roi);
    if (image < 0 || image >= x.dim(0))
      return Invalid("there is no image ", image, " in ", x.shape());
    const T* box = context.input(1).data<T>() + 4 * roi;
    TROUPE_ASSIGN_OR_RETURN(const RoiAxis rows,
                            RoiAxis::Of(attributes, box[1], box[3], y.dim(1), x.dim(1)));
    TROUPE_ASSIGN_OR_RETURN(const RoiAxis columns,
                            RoiAxis::Of(attributes, box[0], box[2], y.dim(2), x.dim(2)));
    for (int64_t bin = 0; bin < bins && !context.stopped(); ++bin) {
      PoolBin(context, x.data<T>() + image * (x.size() / x.dim(0)), rows, columns, bin / y.dim(2),
              bin % y.dim(2), is_max,
              y.mutable_values<T>().subspan((roi * bins + bin) * y.dim(3), y.dim(3)));
    }
  }
  return absl::OkStatus();
}

absl::Status RunGridSample(KernelContext& context) {
  return VisitAmong<float, double>(context.input(0).dtype(),
                                   [&]<class T>(T) { return SampleGrid<T>(context); });
}

absl::Status RunRoiAlign(KernelContext& context) {
  return VisitAmong<float, double>(context.input(0).dtype(),
                                   [&]<class T>(T) { return AlignRois<T>(context); });
}

constexpr Entry kSamplingKernels[] = {{OpId::kGridSample, RunGridSample},
                                      {OpId::kRoiAlign, RunRoiAlign}};

}  // namespace

absl::Span<const Entry> SamplingKernels() { return kSamplingKernels; }

}  // namespace troupe::reference
