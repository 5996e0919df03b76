// Group normalisation of channels-last images. One pass takes each channel's moments over blocks of
// pixels, those are merged by group, and a second pass scales, shifts and activates. The blocks
// depend only on the image's shape, so the bits do not depend on threads.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string_view>

#include "graph/base/dims.h"
#include "kernels/simd/gemm/epilogue.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/tiling/work_grid.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce/group_norm.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Both passes take this many pixels through each vector of channels together.
constexpr int kPixelsAtOnce = 8;

// For each channel, sums the pixels' distances from the first pixel, and then the squares of those.
// Unlike the plain sums, these keep their digits when the mean is far from zero.
void SumDistances(const float* x, int64_t pixels, int64_t channels, float* sums) {
  std::fill_n(sums, 2 * channels, 0.f);
  for (int64_t first = 0; first < pixels; first += kPixelsAtOnce) {
    const int64_t last = std::min(first + kPixelsAtOnce, pixels);
    ForEachVector(channels, [&](int64_t c, auto lanes) TROUPE_VECTOR_LAMBDA {
      const Floats origin = lanes.Load(x + c);
      Floats sum = Splat(0);
      Floats squares = Splat(0);
      for (int64_t pixel = first; pixel < last; ++pixel) {
        const Floats distance = hn::Sub(lanes.Load(x + pixel * channels + c), origin);
        sum = hn::Add(sum, distance);
        squares = hn::MulAdd(distance, distance, squares);
      }
      lanes.Store(hn::Add(lanes.Load(sums + c), sum), sums + c);
      lanes.Store(hn::Add(lanes.Load(sums + channels + c), squares), sums + channels + c);
    });
  }
}

// `moments` has each channel's mean, and then its factor.
void NormalizePixels(const float* x, int64_t pixels, const float* moments,
                     const Epilogue& epilogue) {
  const int64_t channels = epilogue.stride;
  for (int64_t first = 0; first < pixels; first += kPixelsAtOnce) {
    const int64_t count = std::min<int64_t>(kPixelsAtOnce, pixels - first);
    ForEachVector(channels, [&](int64_t c, auto lanes) TROUPE_VECTOR_LAMBDA {
      const Floats mean = lanes.Load(moments + c);
      const Floats factor = lanes.Load(moments + channels + c);
      const Floats bias = LoadBias(epilogue, c, lanes);
      Floats results[kPixelsAtOnce];
      TROUPE_UNROLLED
      for (int i = 0; i < kPixelsAtOnce; ++i) {
        const Floats value = lanes.Load(x + std::min(first + i, pixels - 1) * channels + c);
        results[i] = hn::MulAdd(hn::Sub(value, mean), factor, bias);
      }
      StoreSums(results, epilogue, first, c, lanes, count);
    });
  }
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(SumDistances);
HWY_EXPORT(NormalizePixels);

class BoundGroupNorm final : public BoundKernel {
 public:
  BoundGroupNorm(Isa isa, const NodeView& node, const Shape& shape)
      : isa_(isa),
        images_(shape.front()),
        channels_(shape.back()),
        groups_(attr::kGroups.Of(node)),
        blocks_{
            Product(absl::MakeSpan(shape).subspan(1, shape.size() - 2)),
            std::clamp<int64_t>(kBlockFloats / channels_, kFewestBlockPixels, kMostBlockPixels)},
        epsilon_(attr::kEpsilon.Of(node)),
        activation_(Activation::Of(node.attributes())) {
    in_place_operands = Operands(0);
    scratch_bytes = images_ * (blocks_.count() + 1) * 2 * channels_ * sizeof(float);
  }

  std::string_view name() const override { return "group norm"; }

  absl::Status Run(KernelContext& context) const override {
    const float* const x = context.input(0).data<float>();
    float* const scratch = reinterpret_cast<float*>(context.scratch());
    const auto for_each_block = [&](double element_ns, const auto& body) {
      const double block_ns = element_ns * static_cast<double>(Pixels(0).size() * channels_);
      context.ParallelFor(images_ * blocks_.count(), block_ns, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) body(i / blocks_.count(), i % blocks_.count());
      });
    };
    for_each_block(kSumNs, [&](int64_t image, int64_t block) {
      TROUPE_FOR_ISA(isa_, SumDistances)
      (x + Start(image, block), Pixels(block).size(), channels_, scratch + Sums(image, block));
    });
    const double group_ns =
        kGroupNs + kMergeNs * static_cast<double>(blocks_.count() * channels_) / groups_;
    context.ParallelFor(images_ * groups_, group_ns, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        MergeGroup(x, context.input(1).data<float>(), i / groups_, i % groups_, scratch);
      }
    });
    for_each_block(kNormalizeNs, [&](int64_t image, int64_t block) {
      const Epilogue epilogue = {
          .output = context.output(0).mutable_data<float>() + Start(image, block),
          .stride = channels_,
          .bias = context.input(2).data<float>(),
          .activation = activation_};
      TROUPE_FOR_ISA(isa_, NormalizePixels)
      (x + Start(image, block), Pixels(block).size(), scratch + Moments(image), epilogue);
      FinishActivation(isa_, epilogue, Pixels(block).size(), channels_);
    });
    return absl::OkStatus();
  }

 private:
  // A block has about this many elements. With few pixels, its sums would be large beside it and
  // slow to merge. With many, they would lose digits in float32.
  static constexpr int64_t kBlockFloats = 8192;
  static constexpr int64_t kFewestBlockPixels = 64;
  static constexpr int64_t kMostBlockPixels = 256;
  // Rough times: for an element in each of the two passes, and for merging a group and each of its
  // sums.
  static constexpr double kSumNs = 0.04;
  static constexpr double kNormalizeNs = 0.1;
  static constexpr double kGroupNs = 10;
  static constexpr double kMergeNs = 2;

  Range Pixels(int64_t block) const { return blocks_.Span({block, block + 1}); }
  int64_t Start(int64_t image, int64_t block) const {
    return (image * blocks_.size + Pixels(block).begin) * channels_;
  }
  // Offsets in the scratch, where each image has its blocks' sums and then its moments.
  int64_t Sums(int64_t image, int64_t block) const {
    return (image * (blocks_.count() + 1) + block) * 2 * channels_;
  }
  int64_t Moments(int64_t image) const { return Sums(image, blocks_.count()); }

  // Moves all the group's sums to one origin, its first element, in float64.
  void MergeGroup(const float* x, const float* scale, int64_t image, int64_t group,
                  float* scratch) const {
    const Range channels = {group * channels_ / groups_, (group + 1) * channels_ / groups_};
    const double origin = x[Start(image, 0) + channels.begin];
    double sum = 0;
    double squares = 0;
    for (int64_t block = 0; block < blocks_.count(); ++block) {
      const auto pixels = static_cast<double>(Pixels(block).size());
      const float* const origins = x + Start(image, block);
      const float* const sums = scratch + Sums(image, block);
      for (int64_t c = channels.begin; c < channels.end; ++c) {
        const double shift = origins[c] - origin;
        sum += sums[c] + pixels * shift;
        squares += sums[channels_ + c] + shift * (2.0 * sums[c] + pixels * shift);
      }
    }
    const auto count = static_cast<double>(blocks_.size * channels.size());
    const double offset = sum / count;
    const double variance = std::max(squares / count - offset * offset, 0.0);
    const double factor = 1 / std::sqrt(variance + epsilon_);
    float* const moments = scratch + Moments(image);
    for (int64_t c = channels.begin; c < channels.end; ++c) {
      moments[c] = static_cast<float>(origin + offset);
      moments[channels_ + c] = static_cast<float>(factor * scale[c]);
    }
  }

  Isa isa_;
  int64_t images_;
  int64_t channels_;
  int64_t groups_;
  AxisParts blocks_;  // Of one image's pixels.
  double epsilon_;
  Activation activation_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackGroupNorm(PackContext& context) {
  return KernelBoundBy([isa = context.isa()](const NodeView& node) {
    return std::make_unique<BoundGroupNorm>(isa, node, node.input_shape(0));
  });
}

constexpr Entry kGroupNormKernels[] = {{OpId::kGroupNorm, PackGroupNorm}};

}  // namespace

absl::Span<const Entry> GroupNormKernels() { return kGroupNormKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
