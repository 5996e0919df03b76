#include "kernels/simd/conv/depthwise_tiles.h"

#include <algorithm>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/conv/depthwise_tiles.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/gemm/epilogue-inl.h"
#include "kernels/simd/vector/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// A tile is one vector of channels at neighbouring pixels of a line.
constexpr int kTilePixels = 8;

// Steps along an input line. The address is kept as an integer, because it also passes over the
// padding, where a pointer would be out of bounds.
class PixelWalk {
 public:
  HWY_INLINE PixelWalk(const float* origin, int64_t offset)
      : address_(reinterpret_cast<uintptr_t>(origin) + offset * sizeof(float)) {}

  HWY_INLINE const float* pixel() const { return reinterpret_cast<const float*>(address_); }
  HWY_INLINE void Advance(int64_t floats) {
    address_ += floats * sizeof(float);
    // Stops the compiler from computing all addresses ahead of time and spilling them.
    asm("" : "+r"(address_));
  }

 private:
  uintptr_t address_;
};

// These predicates say whether a position under a tile, counted from the tile's first, is a real
// pixel and not padding.
struct AllInside {
  HWY_INLINE bool operator()(int64_t) const { return true; }
};
struct SomeInside {
  HWY_INLINE bool operator()(int64_t position) const { return position >= begin && position < end; }

  int64_t begin;
  int64_t end;
};

// Accumulates one line of a window whose size and stride are known at compile time. Each pixel is
// loaded once and added to all the sums that need it.
template <int kSize, int kStride>
class SlidingTaps {
 public:
  HWY_INLINE explicit SlidingTaps(const DepthwiseLine& line) : channels_(line.channels) {}

  template <int kPixels, class Inside, class Lanes>
  HWY_INLINE void Accumulate(PixelWalk walk, const float*& weights, Inside inside, Lanes lanes,
                             Floats (&sums)[kPixels]) const {
    Floats taps[kSize];
    TROUPE_UNROLLED
    for (int k = 0; k < kSize; ++k, weights += kFloatLanes) taps[k] = hn::Load(FloatTag(), weights);
    TROUPE_UNROLLED
    for (int i = 0; i < (kPixels - 1) * kStride + kSize; ++i, walk.Advance(channels_)) {
      if (!HWY_LIKELY(inside(i))) continue;
      const Floats x = InRegister(lanes.Load(walk.pixel()));
      TROUPE_UNROLLED
      for (int k = 0; k < kSize; ++k) {
        const int p = (i - k) / kStride;
        if (i >= k && (i - k) % kStride == 0 && p < kPixels)
          sums[p] = hn::MulAdd(x, taps[k], sums[p]);
      }
    }
  }

 private:
  int64_t channels_;
};

// Accumulates one line of a window of any size, stride and dilation.
class AnyTaps {
 public:
  HWY_INLINE explicit AnyTaps(const DepthwiseLine& line)
      : channels_(line.channels), axis_(line.width) {}

  template <int kPixels, class Inside, class Lanes>
  HWY_INLINE void Accumulate(PixelWalk first, const float*& weights, Inside inside, Lanes lanes,
                             Floats (&sums)[kPixels]) const {
    for (int64_t k = 0; k < axis_.size; ++k, weights += kFloatLanes) {
      const Floats tap = hn::Load(FloatTag(), weights);
      PixelWalk walk = first;
      TROUPE_UNROLLED
      for (int p = 0; p < kPixels; ++p, walk.Advance(axis_.stride * channels_)) {
        if (!inside(k * axis_.dilation + p * axis_.stride)) continue;
        sums[p] = hn::MulAdd(lanes.Load(walk.pixel()), tap, sums[p]);
      }
      first.Advance(axis_.dilation * channels_);
    }
  }

 private:
  int64_t channels_;
  WindowAxis axis_;
};

// Computes `count` neighbouring output pixels from `column` on, one vector of channels at a time.
template <class Taps, int kPixels, class Inside, class Lanes>
HWY_INLINE void ConvolveTiles(const DepthwiseLine& line, int64_t column, int64_t count,
                              Inside inside, Lanes lanes) {
  const Taps taps(line);
  const int64_t last = std::max<int64_t>(line.channels - kFloatLanes, 0);
  const int64_t start = line.width.Source(column, 0) * line.channels;
  for (int64_t next = line.channel_range.begin; next < line.channel_range.end;
       next += kFloatLanes) {
    const int64_t channel = std::min(next, last);
    const Floats bias = LoadBias(line.out, channel, lanes);
    Floats sums[kPixels];
    TROUPE_UNROLLED
    for (int p = 0; p < kPixels; ++p) sums[p] = bias;
    const float* weights = line.weights + next * line.taps;
    PixelWalk walk(line.input, start + channel);
    for (int64_t y = line.lines; y > 0; --y, walk.Advance(line.line_stride)) {
      taps.Accumulate(walk, weights, inside, lanes, sums);
    }
    StoreSums(sums, line.out, column - line.columns.begin, channel, lanes, count);
  }
}

template <class Taps>
HWY_NOINLINE void ConvolveWith(const DepthwiseLine& line) {
  for (int64_t x = line.columns.begin; x < line.columns.end; x += kTilePixels) {
    const int64_t left = line.columns.end - x;
    const SomeInside some = {-line.width.Source(x, 0), line.width.input - line.width.Source(x, 0)};
    const FirstLanes lanes(line.channels);
    if (left <= kTilePixels / 2) {
      ConvolveTiles<Taps, kTilePixels / 2>(line, x, left, some, lanes);
    } else if (left < kTilePixels || x < line.interior.begin ||
               x + kTilePixels > line.interior.end || line.channels < kFloatLanes) {
      ConvolveTiles<Taps, kTilePixels>(line, x, left, some, lanes);
    } else {
      ConvolveTiles<Taps, kTilePixels>(line, x, kTilePixels, AllInside(), WholeVector());
    }
  }
}

void ConvolveLine(const DepthwiseLine& line) {
  [[maybe_unused]] const auto is = [&](int size, int stride) {
    return line.width.size == size && line.width.stride == stride && line.width.dilation == 1;
  };
  if constexpr (HWY_NATIVE_FMA) {  // CPUs without FMA are too rare to justify this much code.
    if (is(3, 1)) return ConvolveWith<SlidingTaps<3, 1>>(line);
    if (is(3, 2)) return ConvolveWith<SlidingTaps<3, 2>>(line);
    if (is(5, 1)) return ConvolveWith<SlidingTaps<5, 1>>(line);
    if (is(5, 2)) return ConvolveWith<SlidingTaps<5, 2>>(line);
    if (is(7, 1)) return ConvolveWith<SlidingTaps<7, 1>>(line);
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

const DepthwiseTiles& DepthwiseTiles::For(Isa isa, int64_t channels) {
  // With so few channels AVX2 is quicker than AVX-512: eight of them fill its vectors, which need
  // no masks and never straddle a cache line.
  if (isa.highway_target <= HWY_AVX3 && (HWY_TARGETS & HWY_AVX2) != 0 && channels <= 8)
    isa = {HWY_AVX2};
  return *TROUPE_FOR_ISA(isa, TargetDepthwiseTiles)();
}

}  // namespace troupe::simd
#endif  // HWY_ONCE
