// GridSample and RoiAlign.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/layers/window.h"
#include "kernels/common/elements.h"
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
      : is_linear_(attr::kMode.Of(attributes) == "linear"),
        is_nearest_(attr::kMode.Of(attributes) == "nearest"),
        pads_zeros_(attr::kPadding.Of(attributes) == "zeros"),
        pads_border_(attr::kPadding.Of(attributes) == "border"),
        align_corners_(attr::kAlignCorners.Of(attributes)) {}

  // Taps on zero padding are left out.
  void FindTaps(double coordinate, int64_t size, SampleTaps& taps) const {
    // Larger than any image, but small enough for a double to hold integers exactly.
    constexpr double kFar = 1e15;
    const auto extent = static_cast<double>(size);
    double at =
        align_corners_ ? (coordinate + 1) * (extent - 1) / 2 : ((coordinate + 1) * extent - 1) / 2;
    taps.count = 0;
    if (is_linear_ && at >= 0 && at < extent - 1) [[likely]] {
      const auto below = static_cast<int64_t>(at);
      const double fraction = at - static_cast<double>(below);
      taps.Add(below, 1 - fraction);
      taps.Add(below + 1, fraction);
      return;
    }
    FindAnyTaps(std::isnan(at) ? -kFar : std::clamp(at, -kFar, kFar), size, taps);
  }

 private:
  void FindAnyTaps(double at, int64_t size, SampleTaps& taps) const {
    const auto add = [&](int64_t tap, double weight) {
      if (const int64_t pixel = PixelFor(tap, size); pixel >= 0) taps.Add(pixel, weight);
    };
    if (is_nearest_) return add(static_cast<int64_t>(std::nearbyint(at)), 1);
    const int reach = is_linear_ ? 1 : 2;
    const auto below = static_cast<int64_t>(std::floor(at));
    for (int64_t tap = below - reach + 1; tap <= below + reach; ++tap) {
      const double distance = std::abs(at - static_cast<double>(tap));
      add(tap, is_linear_ ? 1 - distance : CubicWeight(distance, /*a=*/-0.75));
    }
  }

  // The pixel that `tap` reads, or -1 if it lies on zero padding.
  int64_t PixelFor(int64_t tap, int64_t size) const {
    if (tap >= 0 && tap < size) return tap;
    if (pads_zeros_ || size == 0) return -1;
    if (pads_border_ || size == 1) return std::clamp<int64_t>(tap, 0, size - 1);
    const int64_t period = align_corners_ ? 2 * size - 2 : 2 * size;
    const int64_t phase = (tap % period + period) % period;
    return phase < size ? phase : period - phase - (align_corners_ ? 0 : 1);
  }

  bool is_linear_;
  bool is_nearest_;
  bool pads_zeros_;
  bool pads_border_;
  bool align_corners_;
};

// Adds the pixels of a plane that lie under these taps, times their weights and `weight`, to `out`.
template <class T>
void AddTaps(const T* plane, const SampleTaps& rows, const SampleTaps& columns, int64_t width,
             double weight, absl::Span<T> out) {
  const int64_t channels = std::ssize(out);
  T* const sums = out.data();
  // The four taps of a bilinear sample go together, which saves three passes over the sums.
  if (rows.count == 2 && columns.count == 2) {
    const auto tap = [&](int y, int x) {
      return std::pair(plane + (rows.taps[y].first * width + columns.taps[x].first) * channels,
                       static_cast<T>(weight * rows.taps[y].second * columns.taps[x].second));
    };
    const auto a = tap(0, 0), b = tap(0, 1), c = tap(1, 0), d = tap(1, 1);
    return Generate(sums, channels, [&](int64_t i) {
      return sums[i] + a.second * a.first[i] + b.second * b.first[i] + c.second * c.first[i] +
             d.second * d.first[i];
    });
  }
  for (const auto& [row, row_weight] : rows) {
    for (const auto& [column, column_weight] : columns) {
      const T* pixel = plane + (row * width + column) * channels;
      const auto share = static_cast<T>(weight * row_weight * column_weight);
      Generate(sums, channels, [&](int64_t i) { return sums[i] + share * pixel[i]; });
    }
  }
}

template <class T>
absl::Status SampleGrid(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int64_t axes = x.rank() - 2;
  // As the grid's coordinates go: width, height, depth.
  std::array<int64_t, kMaxSpatialAxes> sizes = {1, 1, 1};
  std::reverse_copy(x.shape().begin() + 1, x.shape().end() - 1, sizes.begin());
  const int64_t channels = x.shape().back();
  const int64_t plane_size = sizes[0] * sizes[1] * channels;
  const int64_t points = Product(Spatial(context.input(1).shape()));
  const GridSampler sampler(context.attributes());
  const T* const grid = context.input(1).data<T>();
  T* const y = context.output(0).mutable_data<T>();
  const auto sample = [&](int64_t begin, int64_t end) {
    std::array<SampleTaps, kMaxSpatialAxes> taps;
    for (SampleTaps& absent : taps) absent.Add(0, 1);
    std::fill(y + begin * channels, y + end * channels, T{});
    for (int64_t point = begin, image = begin / points; point < end; ++image) {
      const T* const planes = x.data<T>() + image * sizes[2] * plane_size;
      for (; point < std::min(end, (image + 1) * points); ++point) {
        for (int64_t i = 0; i < axes; ++i) {
          sampler.FindTaps(grid[point * axes + i], sizes[i], taps[i]);
        }
        for (const auto& [plane, weight] : taps[2]) {
          AddTaps(planes + plane * plane_size, taps[1], taps[0], sizes[0], weight,
                  absl::MakeSpan(y + point * channels, channels));
        }
      }
    }
  };
  context.ParallelFor(x.dim(0) * points, 10 + 0.5 * static_cast<double>(channels), sample);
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
      AddTaps(image, taps[0], taps[1], columns.size, 1 / static_cast<double>(count), out);
      continue;
    }
    if (taps[0].count * taps[1].count == 0) {
      for (T& value : out) value = std::max(value, T{});
    }
    for (const auto& [row, row_weight] : taps[0]) {
      for (const auto& [column, column_weight] : taps[1]) {
        const T* pixel = image + (row * columns.size + column) * std::ssize(out);
        const auto weight = static_cast<T>(row_weight * column_weight);
        Generate(out.data(), std::ssize(out),
                 [&](int64_t c) { return std::max(out[c], weight * pixel[c]); });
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
