// 8-bit operators that reduce many inputs into each result: pooling, means and softmax.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>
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

#ifndef TROUPE_KERNELS_SIMD_INT8_REDUCTIONS_ONCE_
#define TROUPE_KERNELS_SIMD_INT8_REDUCTIONS_ONCE_
namespace troupe::simd {
namespace {

// The arguments that are the same for all spans of pixels.
struct Int8Pool {
  const uint8_t* x;
  int64_t channels;
  uint8_t flip;
  uint8_t* y;
  // For averages only. The result is (sum - zero * taps) * scale / divisor, plus the output's zero
  // point.
  int32_t zero;
  float scale;
  Int8Output output;
};

}  // namespace
}  // namespace troupe::simd
#endif

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Here and below, arguments are copied to locals, since the compiler must assume that byte stores
// can change the originals.
void AveragePoolInt8(const Int8Pool& given_pool, const PoolSpan& given_span) {
  const Int8Pool pool = given_pool;
  const PoolSpan span = given_span;
  const Ints start = hn::Set(IntTag(), -pool.zero * static_cast<int32_t>(span.taps.size()));
  const Floats scale = Splat(static_cast<float>(pool.scale / span.divisor));
  for (int64_t pixel = 0; pixel < span.pixels; ++pixel) {
    const uint8_t* x = pool.x + span.from + pixel * span.step;
    uint8_t* y = pool.y + span.to + pixel * pool.channels;
    ForEachVector(pool.channels, [&](int64_t channel, auto lanes) TROUPE_VECTOR_LAMBDA {
      Ints sum = start;
      for (const int64_t tap : span.taps) {
        sum = hn::Add(sum, LoadWidened(x + channel + tap, LaneCount(lanes), pool.flip));
      }
      StoreRounded(hn::MulAdd(hn::ConvertTo(FloatTag(), sum), scale, Splat(pool.output.zero)),
                   Splat(pool.output.low), Splat(pool.output.high), y + channel, LaneCount(lanes));
    });
  }
}

template <class D>
void MaxPoolInt8With(const Int8Pool& given_pool, const PoolSpan& given_span) {
  const Int8Pool pool = given_pool;
  const PoolSpan span = given_span;
  const D d;
  const auto flip = hn::Set(d, pool.flip);
  for (int64_t pixel = 0; pixel < span.pixels; ++pixel) {
    const uint8_t* x = pool.x + span.from + pixel * span.step;
    uint8_t* y = pool.y + span.to + pixel * pool.channels;
    for (int64_t channel = 0; channel < pool.channels; channel += hn::Lanes(d)) {
      const int64_t count = pool.channels - channel;
      auto best = hn::Zero(d);
      for (const int64_t tap : span.taps) {
        best = hn::Max(best, hn::Xor(LoadSomeBytes(d, x + channel + tap, count), flip));
      }
      StoreSomeBytes(hn::Xor(best, flip), d, y + channel, count);
    }
  }
}

// Only AVX-512 loads part of a vector quickly. Elsewhere, channels that do not fill whole vectors
// use short ones.
void MaxPoolInt8(const Int8Pool& pool, const PoolSpan& span) {
  if (TROUPE_AVX512 || pool.channels % kByteLanes == 0) {
    return MaxPoolInt8With<ByteTag>(pool, span);
  }
  MaxPoolInt8With<hn::CappedTag<uint8_t, 8>>(pool, span);
}

// `powers` has room for the row in whole vectors.
void SoftmaxInt8(const uint8_t* x, int64_t count, Int8Input input, Int8Output output, float* powers,
                 uint8_t* y) {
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

HWY_EXPORT(AveragePoolInt8);
HWY_EXPORT(MaxPoolInt8);
HWY_EXPORT(SoftmaxInt8);

class BoundInt8Pool final : public BoundKernel {
 public:
  // With more taps, the sum could overflow int32.
  static constexpr int64_t kMaxTaps = 1 << 23;

  BoundInt8Pool(Isa isa, const NodeView& node, const PoolGeometry& geometry)
      : average_(!node.node().Is(OpId::kMaxPool)),
        pool_(average_ ? TROUPE_FOR_ISA(isa, AveragePoolInt8) : TROUPE_FOR_ISA(isa, MaxPoolInt8)),
        spans_(geometry, /*element_ns=*/0.018) {
    if (average_) output_ = Int8Output::Of(node.attributes());
  }

  std::string_view name() const override { return "int8 pool"; }

  absl::Status Run(KernelContext& context) const override {
    Int8Pool pool = {.x = context.input(0).data<uint8_t>(),
                     .channels = spans_.channels(),
                     .flip = SignFlip(context.input(0).dtype()),
                     .y = context.output(0).mutable_data<uint8_t>(),
                     .output = output_};
    if (average_) {
      const Int8Input input(context, 0);
      pool.zero = input.zero;
      pool.scale = input.scale / output_.scale;
    }
    spans_.ForEach(context, [&](const PoolSpan& span) { pool_(pool, span); });
    return absl::OkStatus();
  }

 private:
  bool average_;
  void (*pool_)(const Int8Pool&, const PoolSpan&);
  PoolSpans spans_;
  Int8Output output_;
};

// A mean over adjacent axes is treated as a one-dimensional pool whose window covers them all.
PoolGeometry Int8PoolGeometryOf(const NodeView& node) {
  const Shape x = node.input_shape(0);
  if (!node.node().Is(OpId::kQuantizedReduceMean)) return {node.attributes(), x};
  const std::vector<int> axes = *NormalizeAxes(*node.ints(1), static_cast<int>(x.size()));
  const AroundAxes around(x, std::ranges::min(axes), std::ranges::max(axes) + 1);
  return {WithDefaults(OpId::kAveragePool, {{attr::kWindow, Attribute::Ints{around.size}}}),
          {around.outer, around.size, around.inner}};
}

absl::StatusOr<std::unique_ptr<Kernel>> PackInt8Pool(PackContext& context) {
  if (!Is8Bit(context.input(0).dtype)) return nullptr;
  return KernelBoundBy([isa = context.isa()](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    if (Product(node.input_shape(0)) == 0) return nullptr;
    const PoolGeometry geometry = Int8PoolGeometryOf(node);
    if (geometry.max_taps() > BoundInt8Pool::kMaxTaps) return nullptr;
    return std::make_unique<BoundInt8Pool>(isa, node, geometry);
  });
}

class BoundInt8Softmax final : public BoundKernel {
 public:
  BoundInt8Softmax(Isa isa, const NodeView& node)
      : softmax_(TROUPE_FOR_ISA(isa, SoftmaxInt8)), output_(Int8Output::Of(node.attributes())) {}

  std::string_view name() const override { return "int8 softmax"; }

  absl::Status Run(KernelContext& context) const override {
    const Tensor& x = context.input(0);
    const Int8Input input(context, 0);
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
  void (*softmax_)(const uint8_t*, int64_t, Int8Input, Int8Output, float*, uint8_t*);
  Int8Output output_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackInt8Softmax(PackContext& context) {
  return KernelBoundBy([isa = context.isa()](const NodeView& node) {
    return std::make_unique<BoundInt8Softmax>(isa, node);
  });
}

constexpr Entry kInt8ReductionKernels[] = {{OpId::kMaxPool, PackInt8Pool},
                                           {OpId::kQuantizedAveragePool, PackInt8Pool},
                                           {OpId::kQuantizedReduceMean, PackInt8Pool},
                                           {OpId::kQuantizedSoftmax, PackInt8Softmax}};

}  // namespace

absl::Span<const Entry> Int8ReductionKernels() { return kInt8ReductionKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
