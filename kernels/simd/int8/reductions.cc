// Operators that fold many bytes into each result: pooling, means and softmax.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "graph/base/dims.h"
#include "graph/ir/infer.h"
#include "graph/ops/layers/quantization.h"
#include "kernels/common/axes.h"
#include "kernels/common/pool_geometry.h"
#include "kernels/simd/int8/scales.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/reduce/pool_windows.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/vector/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/int8/reductions.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/int8/int8-inl.h"

#ifndef TROUPE_KERNELS_SIMD_BYTE_FOLDS_ONCE_
#define TROUPE_KERNELS_SIMD_BYTE_FOLDS_ONCE_
namespace troupe::simd {
namespace {

// What all runs of one firing share.
struct BytePool {
  const uint8_t* x;
  int64_t channels;
  uint8_t flip;
  uint8_t* y;
  // Of an average, which is (sum - zero * taps) * scale / divisor steps from the output's zero
  // point.
  int32_t zero;
  float scale;
  ByteOutput output;
};

}  // namespace
}  // namespace troupe::simd
#endif

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Here and below the arguments are copied, since stores of bytes could change the originals.
void AverageBytes(const BytePool& given_pool, const PoolRun& given_run) {
  const BytePool pool = given_pool;
  const PoolRun run = given_run;
  const Ints start = hn::Set(IntTag(), -pool.zero * static_cast<int32_t>(run.taps.size()));
  const Floats scale = Splat(static_cast<float>(pool.scale / run.divisor));
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const uint8_t* x = pool.x + run.from + pixel * run.step;
    uint8_t* y = pool.y + run.to + pixel * pool.channels;
    ForEachVector(pool.channels, [&](int64_t channel, auto lanes) TROUPE_VECTOR_LAMBDA {
      Ints sum = start;
      for (const int64_t tap : run.taps) {
        sum = hn::Add(sum, LoadWidened(x + channel + tap, LaneCount(lanes), pool.flip));
      }
      StoreRounded(hn::MulAdd(hn::ConvertTo(FloatTag(), sum), scale, Splat(pool.output.zero)),
                   Splat(pool.output.low), Splat(pool.output.high), y + channel, LaneCount(lanes));
    });
  }
}

template <class D>
void FindByteMaximaWith(const BytePool& given_pool, const PoolRun& given_run) {
  const BytePool pool = given_pool;
  const PoolRun run = given_run;
  const D d;
  const auto flip = hn::Set(d, pool.flip);
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const uint8_t* x = pool.x + run.from + pixel * run.step;
    uint8_t* y = pool.y + run.to + pixel * pool.channels;
    for (int64_t channel = 0; channel < pool.channels; channel += hn::Lanes(d)) {
      const int64_t count = pool.channels - channel;
      auto best = hn::Zero(d);
      for (const int64_t tap : run.taps) {
        best = hn::Max(best, hn::Xor(LoadSomeBytes(d, x + channel + tap, count), flip));
      }
      StoreSomeBytes(hn::Xor(best, flip), d, y + channel, count);
    }
  }
}

// Without masks, part of a vector is slow to load.
void FindByteMaxima(const BytePool& pool, const PoolRun& run) {
  if (TROUPE_AVX512 || pool.channels % kByteLanes == 0) {
    return FindByteMaximaWith<ByteTag>(pool, run);
  }
  FindByteMaximaWith<hn::CappedTag<uint8_t, 8>>(pool, run);
}

// `powers` has room for the row in whole vectors.
void SoftmaxOfBytes(const uint8_t* x, int64_t count, ByteInput input, ByteOutput output,
                    float* powers, uint8_t* y) {
  Floats peak = Splat(-256);
  ForEachVector(count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    peak = hn::Max(peak, lanes.Filled(LoadCentered(x + i, LaneCount(lanes), input), peak));
  });
  peak = hn::MaxOfLanes(FloatTag(), peak);
  Floats total = Splat(0);
  ForEachVector(count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    const Floats steps = hn::Sub(LoadCentered(x + i, LaneCount(lanes), input), peak);
    const Floats power = lanes.Filled(ExpOfNegative(hn::Mul(steps, Splat(input.scale))), Splat(0));
    hn::Store(power, FloatTag(), powers + i);
    total = hn::Add(total, power);
  });
  const Floats scale = hn::Div(Splat(1 / output.scale), hn::SumOfLanes(FloatTag(), total));
  ForEachVector(count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    StoreRounded(hn::MulAdd(hn::Load(FloatTag(), powers + i), scale, Splat(output.zero)),
                 Splat(output.low), Splat(output.high), y + i, LaneCount(lanes));
  });
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(AverageBytes);
HWY_EXPORT(FindByteMaxima);
HWY_EXPORT(SoftmaxOfBytes);

class BoundBytePool final : public BoundKernel {
 public:
  // More bytes could sum past int32.
  static constexpr int64_t kMaxTaps = 1 << 23;

  BoundBytePool(Isa isa, const NodeView& node, const PoolGeometry& geometry)
      : average_(!node.node().Is(OpId::kMaxPool)),
        pool_(average_ ? TROUPE_FOR_ISA(isa, AverageBytes) : TROUPE_FOR_ISA(isa, FindByteMaxima)),
        runs_(geometry, /*element_ns=*/0.018) {
    if (average_) output_ = ByteOutput::Of(node.attributes());
  }

  absl::Status Run(KernelContext& context) const override {
    BytePool pool = {.x = context.input(0).data<uint8_t>(),
                     .channels = runs_.channels(),
                     .flip = SignFlip(context.input(0).dtype()),
                     .y = context.output(0).mutable_data<uint8_t>(),
                     .output = output_};
    if (average_) {
      const ByteInput input(context, 0);
      pool.zero = input.zero;
      pool.scale = input.scale / output_.scale;
    }
    runs_.ForEach(context, [&](const PoolRun& run) { pool_(pool, run); });
    return absl::OkStatus();
  }

 private:
  bool average_;
  void (*pool_)(const BytePool&, const PoolRun&);
  PoolRuns runs_;
  ByteOutput output_;
};

// A mean over neighbouring axes pools a line of pixels.
PoolGeometry ByteGeometryOf(const NodeView& node) {
  const Shape x = node.input_shape(0);
  if (!node.node().Is(OpId::kQuantizedReduceMean)) return {node.attributes(), x};
  const std::vector<int> axes = *NormalizeAxes(*node.ints(1), static_cast<int>(x.size()));
  const AroundAxes around(x, std::ranges::min(axes), std::ranges::max(axes) + 1);
  return {WithDefaults(OpId::kAveragePool, {{attr::kWindow, Attribute::Ints{around.size}}}),
          {around.outer, around.size, around.inner}};
}

absl::StatusOr<std::unique_ptr<Kernel>> PackBytePool(PackContext& context) {
  if (!Is8Bit(context.input(0).dtype)) return nullptr;
  return KernelBoundBy([isa = context.isa()](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    if (Product(node.input_shape(0)) == 0) return nullptr;
    const PoolGeometry geometry = ByteGeometryOf(node);
    if (geometry.max_taps() > BoundBytePool::kMaxTaps) return nullptr;
    return std::make_unique<BoundBytePool>(isa, node, geometry);
  });
}

class BoundByteSoftmax final : public BoundKernel {
 public:
  BoundByteSoftmax(Isa isa, const NodeView& node)
      : softmax_(TROUPE_FOR_ISA(isa, SoftmaxOfBytes)), output_(ByteOutput::Of(node.attributes())) {}

  absl::Status Run(KernelContext& context) const override {
    const Tensor& x = context.input(0);
    const ByteInput input(context, 0);
    const int64_t size = x.shape().back();
    context.ParallelForWithScratch(
        x.size() / size, 20 + 0.3 * static_cast<double>(size), size * sizeof(float) + 64,
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          for (int64_t row = begin; row < end; ++row) {
            softmax_(x.data<uint8_t>() + row * size, size, input, output_,
                     reinterpret_cast<float*>(scratch),
                     context.output(0).mutable_data<uint8_t>() + row * size);
          }
        });
    return absl::OkStatus();
  }

 private:
  void (*softmax_)(const uint8_t*, int64_t, ByteInput, ByteOutput, float*, uint8_t*);
  ByteOutput output_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackByteSoftmax(PackContext& context) {
  return KernelBoundBy([isa = context.isa()](const NodeView& node) {
    return std::make_unique<BoundByteSoftmax>(isa, node);
  });
}

constexpr Entry kByteFoldKernels[] = {{OpId::kMaxPool, PackBytePool},
                                      {OpId::kQuantizedAveragePool, PackBytePool},
                                      {OpId::kQuantizedReduceMean, PackBytePool},
                                      {OpId::kQuantizedSoftmax, PackByteSoftmax}};

}  // namespace

absl::Span<const Entry> ByteFoldKernels() { return kByteFoldKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
