#include <algorithm>
#include <limits>
#include <memory>
#include <type_traits>

#include "kernels/common/pool_geometry.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/reduce/pool_windows.h"
#include "kernels/simd/reduce/reductions.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce/pooling.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Pools `pixels` neighbours, whose patches start `step` floats apart and have their taps at the
// same offsets. There is at least one tap.
template <class Fold>
void PoolPixelsBy(const float* x, int64_t step, absl::Span<const int64_t> taps, int64_t channels,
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
        runs_(geometry, /*element_ns=*/0.05),
        of_nothing_(average ? 0 : -std::numeric_limits<float>::infinity()) {}

  absl::Status Run(KernelContext& context) const override {
    const float* x = context.input(0).data<float>();
    float* y = context.output(0).mutable_data<float>();
    runs_.ForEach(context, [&](const PoolRun& run) { Pool(run, x + run.from, y + run.to); });
    return absl::OkStatus();
  }

 private:
  void Pool(const PoolRun& run, const float* x, float* y) const {
    const int64_t channels = runs_.channels();
    const auto divisor = static_cast<float>(run.divisor);
    if (run.taps.empty()) {
      std::fill_n(y, run.pixels * channels, of_nothing_);
    } else if (run.step == channels && channels < 16) {
      // Without a stride, neighbours that would leave vectors half empty pool as two wide pixels.
      const int64_t half = run.pixels / 2 * channels;
      const int64_t odd = run.pixels % 2 * channels;
      pool_(x, half, run.taps, half, divisor, 2, y);
      if (odd > 0) pool_(x + 2 * half, 0, run.taps, odd, divisor, 1, y + 2 * half);
    } else {
      pool_(x, run.step, run.taps, channels, divisor, run.pixels, y);
    }
  }

  void (*pool_)(const float*, int64_t, absl::Span<const int64_t>, int64_t, float, int64_t, float*);
  PoolRuns runs_;
  float of_nothing_;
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
    const bool average = node.node().Is(OpId::kAveragePool);
    if (PoolsWholeImages(geometry)) {
      return BindReduction(isa, average ? Reduction::kMean : Reduction::kMax,
                           {geometry.batch, geometry.image_pixels(), geometry.channels});
    }
    if (geometry.max_taps() > kMaxFastAxis) return nullptr;
    return std::make_unique<BoundPool>(isa, geometry, average);
  });
}

constexpr Entry kPoolingKernels[] = {{OpId::kMaxPool, PackPool}, {OpId::kAveragePool, PackPool}};

}  // namespace

absl::Span<const Entry> PoolingKernels() { return kPoolingKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
