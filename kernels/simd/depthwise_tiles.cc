#include "kernels/simd/depthwise_tiles.h"

#include <algorithm>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/depthwise_tiles.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// A tile is one vector of channels at neighbouring pixels of a line.
constexpr int kTilePixels = 8;

// Reads pixels of an input line, which it knows to be there.
struct InteriorPixels {
  HWY_INLINE bool Has(int64_t) const { return true; }

  WholeVector lanes;
};

// The same near the ends of a line, or with too few channels to fill a vector.
struct GuardedPixels {
  HWY_INLINE bool Has(int64_t offset) const {
    return static_cast<uint64_t>(first + offset) < static_cast<uint64_t>(width);
  }

  FirstLanes lanes;
  int64_t first;
  int64_t width;
};

// A line of the window, of a common size. Each pixel is loaded once, for all sums that need it.
template <int kSize, int kStride>
struct SlidingTaps {
  template <int kPixels, class Pixels>
  static HWY_INLINE void Accumulate(const DepthwiseLine& line, int64_t start, const float* weights,
                                    Pixels pixels, Floats (&sums)[kPixels]) {
    Floats taps[kSize];
    TROUPE_UNROLLED
    for (int k = 0; k < kSize; ++k) taps[k] = hn::Load(FloatTag(), weights + k * kFloatLanes);
    TROUPE_UNROLLED
    for (int i = 0; i < (kPixels - 1) * kStride + kSize; ++i) {
      if (!pixels.Has(i)) continue;
      const Floats x = pixels.lanes.Load(line.input + (start + i * line.channels));
      TROUPE_UNROLLED
      for (int k = 0; k < kSize; ++k) {
        const int p = (i - k) / kStride;
        if (i >= k && (i - k) % kStride == 0 && p < kPixels)
          sums[p] = hn::MulAdd(x, taps[k], sums[p]);
      }
    }
  }
};

// A line of any window.
struct AnyTaps {
  template <int kPixels, class Pixels>
  static HWY_INLINE void Accumulate(const DepthwiseLine& line, int64_t start, const float* weights,
                                    Pixels pixels, Floats (&sums)[kPixels]) {
    for (int64_t k = 0; k < line.width.size; ++k) {
      const Floats tap = hn::Load(FloatTag(), weights + k * kFloatLanes);
      TROUPE_UNROLLED
      for (int p = 0; p < kPixels; ++p) {
        const int64_t i = k * line.width.dilation + p * line.width.stride;
        if (!pixels.Has(i)) continue;
        sums[p] =
            hn::MulAdd(pixels.lanes.Load(line.input + (start + i * line.channels)), tap, sums[p]);
      }
    }
  }
};

// All channels of `count` pixels from `column` on.
template <class Taps, int kPixels, class Pixels>
HWY_INLINE void ConvolveTiles(const DepthwiseLine& line, int64_t column, int64_t count,
                              Pixels pixels) {
  const int64_t last = std::max<int64_t>(line.channels - kFloatLanes, 0);
  const int64_t start = line.width.Source(column, 0) * line.channels;
  const float* weights = line.weights;
  for (int64_t next = 0; next < line.channels; next += kFloatLanes) {
    const int64_t channel = std::min(next, last);
    const Floats bias = LoadBias(line.out, channel, pixels.lanes);
    Floats sums[kPixels];
    TROUPE_UNROLLED
    for (int p = 0; p < kPixels; ++p) sums[p] = bias;
    for (int64_t y = 0; y < line.lines; ++y) {
      Taps::Accumulate(line, start + y * line.line_stride + channel,
                       weights + y * line.width.size * kFloatLanes, pixels, sums);
    }
    StoreSums(sums, line.out, column - line.columns.begin, channel, pixels.lanes, count);
    weights += line.taps * kFloatLanes;
  }
}

template <class Taps>
HWY_NOINLINE void ConvolveWith(const DepthwiseLine& line) {
  for (int64_t x = line.columns.begin; x < line.columns.end; x += kTilePixels) {
    const int64_t left = line.columns.end - x;
    const GuardedPixels guarded = {FirstLanes(line.channels), line.width.Source(x, 0),
                                   line.width.input};
    if (left <= kTilePixels / 2) {
      ConvolveTiles<Taps, kTilePixels / 2>(line, x, left, guarded);
    } else if (left < kTilePixels || x < line.interior.begin ||
               x + kTilePixels > line.interior.end || line.channels < kFloatLanes) {
      ConvolveTiles<Taps, kTilePixels>(line, x, left, guarded);
    } else {
      ConvolveTiles<Taps, kTilePixels>(line, x, kTilePixels, InteriorPixels());
    }
  }
}

void ConvolveLine(const DepthwiseLine& line) {
  [[maybe_unused]] const auto is = [&](int size, int stride) {
    return line.width.size == size && line.width.stride == stride && line.width.dilation == 1;
  };
  if constexpr (HWY_NATIVE_FMA) {  // Older CPUs are not worth the code.
    if (is(3, 1)) return ConvolveWith<SlidingTaps<3, 1>>(line);
    if (is(3, 2)) return ConvolveWith<SlidingTaps<3, 2>>(line);
    if (is(5, 1)) return ConvolveWith<SlidingTaps<5, 1>>(line);
    if (is(5, 2)) return ConvolveWith<SlidingTaps<5, 2>>(line);
  }
  ConvolveWith<AnyTaps>(line);
}

const DepthwiseTiles* TargetDepthwiseTiles() {
  static constexpr DepthwiseTiles kTiles = {kFloatLanes, ConvolveLine};
  return &kTiles;
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(TargetDepthwiseTiles);

const DepthwiseTiles& DepthwiseTiles::For(Isa isa) {
  return *TROUPE_FOR_ISA(isa, TargetDepthwiseTiles)();
}

}  // namespace troupe::simd
#endif
