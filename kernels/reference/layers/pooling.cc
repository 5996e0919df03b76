#include <algorithm>
#include <cmath>

#include "absl/functional/function_ref.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/pool_geometry.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// Calls `pool(patch, channels, results)` for each chunk of each output pixel's channels, and writes
// the results to the output.
template <class Wide>
absl::Status PoolEach(
    KernelContext& context, const PoolGeometry& geometry,
    absl::FunctionRef<void(const PoolGeometry::Patch&, WindowAxis::Range, Wide*)> pool) {
  const int64_t width = geometry.output_width();
  const int64_t channels = geometry.channels;
  const double pixel_ns =
      static_cast<double>(channels + 5) * static_cast<double>(geometry.max_taps() + 1);
  context.ParallelFor(
      geometry.output_rows() * width, 30 + pixel_ns, [&](int64_t begin, int64_t end) {
        Wide results[kWideChunk];
        for (int64_t pixel = begin; pixel < end; ++pixel) {
          const PoolGeometry::Patch patch = geometry.PatchAt(pixel / width, pixel % width);
          for (int64_t first = 0; first < channels; first += kWideChunk) {
            const int64_t count = std::min(kWideChunk, channels - first);
            pool(patch, {first, first + count}, results);
            Narrow(results, count, context.output(0), pixel * channels + first);
          }
        }
      });
  return absl::OkStatus();
}

// Calls `visit(pixel, values)` with these channels of each pixel of the patch.
template <class Wide, class Visit>
void ForEachPixel(const Tensor& x, const PoolGeometry& geometry, const PoolGeometry::Patch& patch,
                  WindowAxis::Range channels, const Visit& visit) {
  geometry.ForEachTap(patch, [&](int64_t distance) {
    const int64_t pixel = patch.first_pixel + distance;
    Wide values[kWideChunk];
    Widen(x, pixel * geometry.channels + channels.begin, 1, channels.size(), values);
    visit(pixel, values);
  });
}

absl::Status RunAveragePool(KernelContext& context) {
  const Tensor& x = context.input(0);
  const PoolGeometry geometry(context.attributes(), x.shape());
  return PoolEach<double>(context, geometry, [&](const auto& patch, auto channels, double* sums) {
    std::fill_n(sums, channels.size(), 0);
    ForEachPixel<double>(x, geometry, patch, channels, [&](int64_t, const double* values) {
      for (int64_t c = 0; c < channels.size(); ++c) sums[c] += values[c];
    });
    for (int64_t c = 0; c < channels.size(); ++c) sums[c] /= patch.divisor;
  });
}

template <class Wide>
void FindMaxima(const Tensor& x, const PoolGeometry& geometry, const PoolGeometry::Patch& patch,
                WindowAxis::Range channels, Wide* maxima) {
  std::fill_n(maxima, channels.size(), LeastOf<Wide>(x.dtype()));
  ForEachPixel<Wide>(x, geometry, patch, channels, [&](int64_t, const Wide* values) {
    Generate(maxima, channels.size(), [&](int64_t c) { return Larger(maxima[c], values[c]); });
  });
}

absl::Status RunMaxPool(KernelContext& context) {
  const Tensor& x = context.input(0);
  const PoolGeometry geometry(context.attributes(), x.shape());
  return VisitWide(x.dtype(), [&]<class Wide>(Wide) {
    return PoolEach<Wide>(context, geometry, [&](const auto& patch, auto channels, Wide* maxima) {
      FindMaxima(x, geometry, patch, channels, maxima);
    });
  });
}

// Writes the first pixel that has each channel's maximum, or -1 if the patch lies wholly on
// padding.
template <class Wide>
void FindPeakPixels(const Tensor& x, const PoolGeometry& geometry, const PoolGeometry::Patch& patch,
                    WindowAxis::Range channels, int64_t* pixels) {
  Wide peaks[kWideChunk];
  std::fill_n(peaks, channels.size(), LeastOf<Wide>(x.dtype()));
  std::fill_n(pixels, channels.size(), patch.size() > 0 ? patch.first_pixel : -1);
  ForEachPixel<Wide>(x, geometry, patch, channels, [&](int64_t pixel, const Wide* values) {
    for (int64_t c = 0; c < channels.size(); ++c) {
      // A branch on which is greater would often be mispredicted. NaN is rare.
      const bool is_new_nan = std::isnan(values[c]) && !std::isnan(peaks[c]);
      if (is_new_nan) [[unlikely]] {
        peaks[c] = values[c];
        pixels[c] = pixel;
      }
      pixels[c] += (pixel - pixels[c]) * (values[c] > peaks[c]);
      peaks[c] = std::max(peaks[c], values[c]);
    }
  });
}

// `rest` is the number of a pixel within its plane.
int64_t ChannelsFirstIndex(const PoolGeometry& geometry, int64_t plane, int64_t rest,
                           bool column_major) {
  if (!column_major) return plane * geometry.image_pixels() + rest;
  int64_t index = plane;
  for (int axis = kMaxSpatialAxes - 1; axis >= 0; --axis) {
    const int64_t size = geometry.window[axis].input;
    index = index * size + rest % size;
    rest /= size;
  }
  return index;
}

absl::Status RunMaxPoolIndices(KernelContext& context) {
  const Tensor& x = context.input(0);
  const PoolGeometry geometry(context.attributes(), x.shape());
  const bool column_major = attr::kColumnMajor.Of(context);
  return VisitWide(x.dtype(), [&]<class Wide>(Wide) {
    return PoolEach<int64_t>(context, geometry, [&](const auto& patch, auto channels, int64_t* at) {
      FindPeakPixels<Wide>(x, geometry, patch, channels, at);
      if (patch.size() == 0) return;
      const int64_t image = patch.first_pixel / geometry.image_pixels();
      for (int64_t c = 0; c < channels.size(); ++c) {
        at[c] = ChannelsFirstIndex(geometry, image * geometry.channels + channels.begin + c,
                                   at[c] - image * geometry.image_pixels(), column_major);
      }
    });
  });
}

constexpr Entry kPoolingKernels[] = {
    {OpId::kAveragePool, RunAveragePool, kTakesHalves},
    {OpId::kMaxPool, RunMaxPool, kTakesHalves},
    {OpId::kMaxPoolIndices, RunMaxPoolIndices, kTakesHalves},
};

}  // namespace

absl::Span<const Entry> PoolingKernels() { return kPoolingKernels; }

}  // namespace troupe::reference
