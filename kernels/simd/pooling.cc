#include <algorithm>
#include <limits>
#include <memory>
#include <type_traits>

#include "kernels/pool_geometry.h"
#include "kernels/simd/bound_by.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/families.h"
#include "kernels/simd/reductions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/pooling.cc"
#include "hwy/foreach_target.h"
// Per-target headers come after foreach_target.h.
#include "hwy/highway.h"
#include "kernels/simd/folds-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Pools `pixels` neighbours, whose patches start `step` floats apart and have their taps at the
// same offsets. There is at least one tap.
template <class Fold>
void PoolPixelsBy(const float* x, int64_t step, absl::Span<const int32_t> taps, int64_t channels,
                  float divisor, int64_t pixels, float* y) {
  const Floats scale = Splat(1 / divisor);
  const auto finish = [&](Floats total) TROUPE_VECTOR_LAMBDA {
    return std::is_same_v<Fold, SumFold> ? hn::Mul(total, scale) : total;
  };
  // Two pixels share each look at a tap. An odd one out is its own partner.
  for (int64_t pixel = 0; pixel < pixels; pixel += 2) {
    const int64_t partner = std::min(pixel + 1, pixels - 1);
    ForEachVector(channels, [&](int64_t channel, auto lanes) TROUPE_VECTOR_LAMBDA {
      const float* left = x + pixel * step + channel;
      const float* right = x + partner * step + channel;
      Floats a = lanes.Load(left);
      Floats b = lanes.Load(right);
      for (size_t i = 1; i < taps.size(); ++i) {
        a = Fold::Combine(lanes.Load(left + taps[i]), a);
        b = Fold::Combine(lanes.Load(right + taps[i]), b);
      }
      lanes.Store(finish(a), y + pixel * channels + channel);
      lanes.Store(finish(b), y + partner * channels + channel);
    });
  }
}

auto PoolPixels(bool average) { return average ? &PoolPixelsBy<SumFold> : &PoolPixelsBy<MaxFold>; }

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(PoolPixels);

class BoundPool final : public BoundKernel {
 public:
  BoundPool(Isa isa, const PoolGeometry& geometry, bool average)
      : pool_(TROUPE_FOR_ISA(isa, PoolPixels)(average)),
        geometry_(geometry),
        interior_(geometry.window[2].Interior()),
        of_nothing_(average ? 0 : -std::numeric_limits<float>::infinity()) {
    for (const WindowAxis& axis : geometry.window) max_taps_ *= std::min(axis.size, axis.input);
  }

  absl::Status Run(KernelContext& context) const override {
    const int64_t row_size = geometry_.output_width() * geometry_.channels;
    context.ParallelForWithScratch(
        geometry_.output_rows(), 20 + 0.05 * row_size * (max_taps_ + 1),
        max_taps_ * sizeof(int32_t), [&](int64_t begin, int64_t end, std::byte* scratch) {
          for (int64_t row = begin; row < end; ++row) {
            PoolRow(context.input(0).data<float>(), row, reinterpret_cast<int32_t*>(scratch),
                    context.output(0).mutable_data<float>() + row * row_size);
          }
        });
    return absl::OkStatus();
  }

 private:
  // Pixels at the row's ends go one by one, and its interior in one run.
  void PoolRow(const float* x, int64_t row, int32_t* taps, float* y) const {
    const int64_t channels = geometry_.channels;
    const int64_t stride = geometry_.window[2].stride;
    for (int64_t column = 0, pixels = 0; column < geometry_.output_width(); column += pixels) {
      pixels = column == interior_.begin ? std::max<int64_t>(interior_.size(), 1) : 1;
      // Without a stride, neighbours that would leave vectors half empty pool as two wide pixels.
      const bool joins = stride == 1 && channels < 16 && pixels > 1;
      const int64_t joined = joins ? pixels / 2 : 1;
      pixels -= joins ? pixels % 2 : 0;
      const PoolGeometry::Patch patch = geometry_.PatchAt(row, column);
      size_t count = 0;
      geometry_.ForEachTap(patch, [&](int64_t distance) { taps[count++] = distance * channels; });
      if (count == 0) {
        std::fill_n(y + column * channels, pixels * channels, of_nothing_);
      } else {
        pool_(x + patch.first_pixel * channels, stride * joined * channels, {taps, count},
              joined * channels, patch.divisor, pixels / joined, y + column * channels);
      }
    }
  }

  void (*pool_)(const float*, int64_t, absl::Span<const int32_t>, int64_t, float, int64_t, float*);
  PoolGeometry geometry_;
  WindowAxis::Range interior_;
  float of_nothing_;
  int64_t max_taps_ = 1;
};

bool PoolsWholeImages(const PoolGeometry& geometry) {
  if (geometry.output_rows() != geometry.batch || geometry.output_width() != 1) return false;
  const PoolGeometry::Patch patch = geometry.PatchAt(0, 0);
  return patch.size() == geometry.image_pixels() && patch.divisor == patch.size();
}

absl::StatusOr<std::unique_ptr<Kernel>> PackPool(PackContext& context) {
  if (context.input(0).dtype != DType::kFloat32) return nullptr;
  return KernelBoundBy([isa = context.isa()](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    const PoolGeometry geometry(node.attributes(), node.input_shape(0));
    if (geometry.batch * geometry.image_pixels() * geometry.channels == 0) return nullptr;
    const bool average = node.node().Is("AveragePool");
    if (!PoolsWholeImages(geometry)) return std::make_unique<BoundPool>(isa, geometry, average);
    return BindReduction(isa, average ? Reduction::kMean : Reduction::kMax,
                         {geometry.batch, geometry.image_pixels(), geometry.channels});
  });
}

constexpr Entry kPoolingKernels[] = {{"MaxPool", PackPool}, {"AveragePool", PackPool}};

}  // namespace

absl::Span<const Entry> PoolingKernels() { return kPoolingKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
