#include <functional>

#include "absl/functional/function_ref.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/pool_geometry.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// Writes `pool(patch, channel)` to each element of the output.
template <class Wide>
absl::Status PoolEach(KernelContext& context, const PoolGeometry& geometry,
                      absl::FunctionRef<Wide(const PoolGeometry::Patch&, int64_t)> pool) {
  const int64_t width = geometry.output_width();
  const int64_t channels = geometry.channels;
  const double pixel_ns =
      5 * static_cast<double>(channels) * static_cast<double>(geometry.max_taps() + 1);
  context.ParallelFor(
      geometry.output_rows() * width, 30 + pixel_ns, [&](int64_t begin, int64_t end) {
        for (int64_t pixel = begin; pixel < end; ++pixel) {
          const PoolGeometry::Patch patch = geometry.PatchAt(pixel / width, pixel % width);
          for (int64_t channel = 0; channel < channels; ++channel) {
            WriteWide(pool(patch, channel), context.output(0), pixel * channels + channel);
          }
        }
      });
  return absl::OkStatus();
}

absl::Status RunAveragePool(KernelContext& context) {
  const Tensor& x = context.input(0);
  const PoolGeometry geometry(context.attributes(), x.shape());
  return PoolEach<double>(context, geometry, [&](const auto& patch, int64_t channel) {
    double sum = 0;
    geometry.ForEachTap(patch, [&](int64_t distance) {
      sum += ReadWide(x, (patch.first_pixel + distance) * geometry.channels + channel);
    });
    return sum / patch.divisor;
  });
}

template <class Wide>
struct PatchMaximum {
  Wide value;
  int64_t pixel = -1;  // It stays -1 if the window lies wholly on padding.
};

template <class Wide>
PatchMaximum<Wide> FindMaximum(const Tensor& x, const PoolGeometry& geometry,
                               const PoolGeometry::Patch& patch, int64_t channel) {
  PatchMaximum<Wide> best = {LeastOf<Wide>(x.dtype())};
  geometry.ForEachTap(patch, [&](int64_t distance) {
    const int64_t pixel = patch.first_pixel + distance;
    const Wide value = ReadWide<Wide>(x, pixel * geometry.channels + channel);
    if (best.pixel < 0 || Beats<std::greater<>>(value, best.value)) best = {value, pixel};
  });
  return best;
}

absl::Status RunMaxPool(KernelContext& context) {
  const Tensor& x = context.input(0);
  const PoolGeometry geometry(context.attributes(), x.shape());
  return VisitWide(x.dtype(), [&]<class Wide>(Wide) {
    return PoolEach<Wide>(context, geometry, [&](const auto& patch, int64_t channel) {
      return FindMaximum<Wide>(x, geometry, patch, channel).value;
    });
  });
}

int64_t ChannelsFirstIndex(const PoolGeometry& geometry, int64_t pixel, int64_t channel,
                           bool column_major) {
  const int64_t plane = pixel / geometry.image_pixels() * geometry.channels + channel;
  int64_t rest = pixel % geometry.image_pixels();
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
    return PoolEach<int64_t>(context, geometry, [&](const auto& patch, int64_t channel) {
      const int64_t pixel = FindMaximum<Wide>(x, geometry, patch, channel).pixel;
      return pixel < 0 ? pixel : ChannelsFirstIndex(geometry, pixel, channel, column_major);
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
