#include "kernels/simd/conv/winograd_transforms.h"

#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/conv/winograd_transforms.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/gemm/epilogue-inl.h"
#include "kernels/simd/vector/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kPixelsAhead = 8;

// base + factor * x
HWY_INLINE Floats Plus(Floats base, float factor, Floats x) {
  return hn::MulAdd(Splat(factor), x, base);
}

// Treats the taps as the coefficients of a polynomial, evaluates it at `point`, and multiplies by
// `scale`.
HWY_INLINE Floats Evaluate(const Floats (&taps)[3], float point, float scale) {
  return hn::Mul(Plus(taps[0], point, Plus(taps[1], point, taps[2])), Splat(scale));
}

// F(2, 3): two outputs of a three-tap window along one axis, by interpolation at 0, 1, -1 and
// infinity.
struct TwoOutputs {
  static constexpr int kOutputs = 2;
  static constexpr int kPositions = 4;

  static HWY_INLINE void Weights(const Floats (&taps)[3], Floats (&to)[kPositions]) {
    to[0] = taps[0];
    to[1] = Evaluate(taps, 1, 0.5f);
    to[2] = Evaluate(taps, -1, 0.5f);
    to[3] = taps[2];
  }
  static HWY_INLINE void Input(const Floats (&x)[kPositions], Floats (&to)[kPositions]) {
    to[0] = hn::Sub(x[0], x[2]);
    to[1] = hn::Add(x[2], x[1]);
    to[2] = hn::Sub(x[2], x[1]);
    to[3] = hn::Sub(x[3], x[1]);
  }
  static HWY_INLINE void Output(const Floats (&m)[kPositions], Floats (&to)[kOutputs]) {
    to[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    to[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }
};

// F(4, 3), by interpolation at 0, a, -a, b, -b and infinity. These values of a and b cause far less
// rounding error than the customary 1 and 2.
struct FourOutputs {
  static constexpr int kOutputs = 4;
  static constexpr int kPositions = 6;
  static constexpr float kA = 0.625f;
  static constexpr float kB = 1.5f;
  static constexpr float kAA = kA * kA;
  static constexpr float kBB = kB * kB;

  static HWY_INLINE void Weights(const Floats (&taps)[3], Floats (&to)[kPositions]) {
    to[0] = hn::Mul(taps[0], Splat(1 / (kAA * kBB)));
    to[1] = Evaluate(taps, kA, 0.5f / (kAA * (kAA - kBB)));
    to[2] = Evaluate(taps, -kA, 0.5f / (kAA * (kAA - kBB)));
    to[3] = Evaluate(taps, kB, 0.5f / (kBB * (kBB - kAA)));
    to[4] = Evaluate(taps, -kB, 0.5f / (kBB * (kBB - kAA)));
    to[5] = taps[2];
  }
  static HWY_INLINE void Input(const Floats (&x)[kPositions], Floats (&to)[kPositions]) {
    const Floats even_a = Plus(x[4], -kBB, x[2]);
    const Floats odd_a = Plus(x[3], -kBB, x[1]);
    const Floats even_b = Plus(x[4], -kAA, x[2]);
    const Floats odd_b = Plus(x[3], -kAA, x[1]);
    to[0] = Plus(Plus(x[4], -kAA - kBB, x[2]), kAA * kBB, x[0]);
    to[1] = Plus(even_a, kA, odd_a);
    to[2] = Plus(even_a, -kA, odd_a);
    to[3] = Plus(even_b, kB, odd_b);
    to[4] = Plus(even_b, -kB, odd_b);
    to[5] = Plus(Plus(x[5], -kAA - kBB, x[3]), kAA * kBB, x[1]);
  }
  static HWY_INLINE void Output(const Floats (&m)[kPositions], Floats (&to)[kOutputs]) {
    const Floats even_a = hn::Add(m[1], m[2]);
    const Floats odd_a = hn::Sub(m[1], m[2]);
    const Floats even_b = hn::Add(m[3], m[4]);
    const Floats odd_b = hn::Sub(m[3], m[4]);
    to[0] = hn::Add(m[0], hn::Add(even_a, even_b));
    to[1] = Plus(hn::Mul(odd_a, Splat(kA)), kB, odd_b);
    to[2] = Plus(hn::Mul(even_a, Splat(kAA)), kBB, even_b);
    to[3] = Plus(Plus(m[5], kAA * kA, odd_a), kBB * kB, odd_b);
  }
};

// F(4, 5), by interpolation at 0, 1/2, 1, 2, their negatives and infinity. It is used only along
// lines, because in two dimensions its rounding error would be too large.
struct FiveTaps {
  static constexpr int kOutputs = 4;
  static constexpr int kPositions = 8;
  static constexpr float kPoints[] = {0.5f, 1, 2};

  // The square of the point that comes `step` after point i, cyclically.
  static constexpr float Square(int i, int step) {
    return kPoints[(i + step) % 3] * kPoints[(i + step) % 3];
  }

  static HWY_INLINE void Weights(const Floats (&taps)[5], Floats (&to)[kPositions]) {
    to[0] = taps[0];
    TROUPE_UNROLLED
    for (int i = 0; i < 3; ++i) {
      const float square = Square(i, 0);
      const Floats scale =
          Splat(0.5f / (square * (square - Square(i, 1)) * (square - Square(i, 2))));
      const Floats even = Plus(taps[0], square, Plus(taps[2], square, taps[4]));
      const Floats odd = Plus(taps[1], square, taps[3]);
      to[2 * i + 1] = hn::Mul(Plus(even, kPoints[i], odd), scale);
      to[2 * i + 2] = hn::Mul(Plus(even, -kPoints[i], odd), scale);
    }
    to[7] = taps[4];
  }
  static HWY_INLINE void Input(const Floats (&x)[kPositions], Floats (&to)[kPositions]) {
    constexpr float kSumOfSquares = Square(0, 0) + Square(0, 1) + Square(0, 2);
    to[0] = Plus(hn::Sub(x[0], x[6]), kSumOfSquares, hn::Sub(x[4], x[2]));
    TROUPE_UNROLLED
    for (int i = 0; i < 3; ++i) {
      const float sum = Square(i, 1) + Square(i, 2);
      const float product = Square(i, 1) * Square(i, 2);
      const Floats even = Plus(Plus(x[6], -sum, x[4]), product, x[2]);
      const Floats odd = Plus(Plus(x[5], -sum, x[3]), product, x[1]);
      to[2 * i + 1] = Plus(even, kPoints[i], odd);
      to[2 * i + 2] = Plus(even, -kPoints[i], odd);
    }
    to[7] = Plus(hn::Sub(x[7], x[1]), kSumOfSquares, hn::Sub(x[3], x[5]));
  }
  static HWY_INLINE void Output(const Floats (&m)[kPositions], Floats (&to)[kOutputs]) {
    to[0] = m[0];
    to[1] = to[2] = Splat(0);
    to[3] = m[7];
    TROUPE_UNROLLED
    for (int i = 0; i < 3; ++i) {
      const Floats even = hn::Add(m[2 * i + 1], m[2 * i + 2]);
      const Floats odd = hn::Sub(m[2 * i + 1], m[2 * i + 2]);
      to[0] = hn::Add(to[0], even);
      to[1] = Plus(to[1], kPoints[i], odd);
      to[2] = Plus(to[2], Square(i, 0), even);
      to[3] = Plus(to[3], Square(i, 0) * kPoints[i], odd);
    }
  }
};

// Applies a one-dimensional transform down the columns of a tile, and then along its lines.
// `load(y, x)` gives the elements, and `store(y, line)` takes each finished line.
template <int kFrom, int kTo, void (*kTransform)(const Floats (&)[kFrom], Floats (&)[kTo]),
          class Load, class Store>
HWY_INLINE void TransformTile(const Load& load, const Store& store) {
  Floats halfway[kTo][kFrom];
  for (int x = 0; x < kFrom; ++x) {
    Floats column[kFrom];
    TROUPE_UNROLLED
    for (int y = 0; y < kFrom; ++y) column[y] = load(y, x);
    Floats transformed[kTo];
    kTransform(column, transformed);
    TROUPE_UNROLLED
    for (int y = 0; y < kTo; ++y) halfway[y][x] = transformed[y];
  }
  for (int y = 0; y < kTo; ++y) {
    Floats line[kTo];
    kTransform(halfway[y], line);
    store(y, line);
  }
}

template <int kPositions>
HWY_INLINE void StorePositions(const Floats (&line)[kPositions], int y, float* positions,
                               int64_t position_stride) {
  TROUPE_UNROLLED
  for (int x = 0; x < kPositions; ++x)
    hn::Store(line[x], FloatTag(), positions + (y * kPositions + x) * position_stride);
}

template <class Form>
void TransformWeights(float* positions, int64_t position_stride) {
  for (float* next = positions; next < positions + position_stride; next += kFloatLanes) {
    TransformTile<3, Form::kPositions, Form::Weights>(
        [&](int y, int x) TROUPE_VECTOR_LAMBDA {
          return hn::Load(FloatTag(), next + (y * 3 + x) * position_stride);
        },
        [&](int y, const auto& line)
            TROUPE_VECTOR_LAMBDA { StorePositions(line, y, next, position_stride); });
  }
}

template <class Form>
void TransformInput(const WinogradInput& tile, float* positions, int64_t position_stride) {
  // A local copy, so that the compiler knows that the stores below cannot change it.
  const WinogradInput in = tile;
  const bool whole = in.lines.size() == Form::kPositions && in.columns.size() == Form::kPositions;
  for (int64_t channel = 0; channel < in.channels; channel += kFloatLanes) {
    const FirstLanes lanes(in.channels - channel);
    const auto load = [&](int y, int x) TROUPE_VECTOR_LAMBDA {
      const float* pixel =
          in.image + (in.corner + y * in.line_stride + x * in.pixel_stride + channel);
      // The hardware prefetcher cannot follow this many interleaved streams.
      if (y >= 2 && x >= 2) Prefetch(pixel, kPixelsAhead * in.pixel_stride);
      return InRegister(lanes.Load(pixel));
    };
    const auto load_or_pad = [&](int y, int x) TROUPE_VECTOR_LAMBDA {
      const bool inside =
          y >= in.lines.begin && y < in.lines.end && x >= in.columns.begin && x < in.columns.end;
      return inside ? load(y, x) : Splat(0);
    };
    const auto store = [&](int y, const auto& line) TROUPE_VECTOR_LAMBDA {
      StorePositions(line, y, positions + channel, position_stride);
    };
    if (whole) {
      TransformTile<Form::kPositions, Form::kPositions, Form::Input>(load, store);
    } else {
      TransformTile<Form::kPositions, Form::kPositions, Form::Input>(load_or_pad, store);
    }
  }
}

template <class Form>
void TransformOutput(const float* positions, int64_t position_stride, const WinogradOutput& tile) {
  const WinogradOutput to = tile;
  for (int64_t channel = 0; channel < to.channels; channel += kFloatLanes) {
    const FirstLanes lanes(to.channels - channel);
    const Floats bias = LoadBias(to.out, channel, lanes);
    TransformTile<Form::kPositions, Form::kOutputs, Form::Output>(
        [&](int y, int x) TROUPE_VECTOR_LAMBDA {
          return lanes.Load(positions + (y * Form::kPositions + x) * position_stride + channel);
        },
        [&](int y, Floats(&line)[Form::kOutputs]) TROUPE_VECTOR_LAMBDA {
          if (y >= to.lines) return;
          TROUPE_UNROLLED
          for (int x = 0; x < Form::kOutputs; ++x) {
            line[x] = hn::Add(line[x], bias);
            Prefetch(to.out.output, (y * to.width + x + kPixelsAhead) * to.out.stride + channel);
          }
          StoreSums(line, to.out, y * to.width, channel, lanes, to.columns);
        });
  }
}

template <class Form>
constexpr WinogradTransforms kTransformsOf = {TransformWeights<Form>, TransformInput<Form>,
                                              TransformOutput<Form>};

const WinogradTransforms* TargetWinogradTransforms(int64_t side) {
  return side == 2 ? &kTransformsOf<TwoOutputs> : &kTransformsOf<FourOutputs>;
}

template <class Form>
constexpr int kTapsOf = Form::kPositions - Form::kOutputs + 1;

template <class Form>
void TransformLineWeights(float* positions, int64_t position_stride) {
  for (float* next = positions; next < positions + position_stride; next += kFloatLanes) {
    Floats taps[kTapsOf<Form>];
    TROUPE_UNROLLED
    for (int x = 0; x < kTapsOf<Form>; ++x)
      taps[x] = hn::Load(FloatTag(), next + x * position_stride);
    Floats transformed[Form::kPositions];
    Form::Weights(taps, transformed);
    StorePositions(transformed, 0, next, position_stride);
  }
}

template <class Form>
void TransformLineInput(const WinogradLine& line, float* positions, int64_t position_stride) {
  const WinogradLine in = line;
  for (int64_t tile = 0; tile < in.tiles; ++tile, positions += in.channels) {
    const int64_t first = in.first + tile * Form::kOutputs;
    for (int64_t channel = 0; channel < in.channels; channel += kFloatLanes) {
      const FirstLanes lanes(in.channels - channel);
      Floats pixels[Form::kPositions];
      TROUPE_UNROLLED
      for (int x = 0; x < Form::kPositions; ++x) {
        const bool inside = static_cast<uint64_t>(first + x) < static_cast<uint64_t>(in.width);
        pixels[x] = HWY_LIKELY(inside) ? lanes.Load(in.pixels + (first + x) * in.channels + channel)
                                       : Splat(0);
      }
      Floats transformed[Form::kPositions];
      Form::Input(pixels, transformed);
      TROUPE_UNROLLED
      for (int x = 0; x < Form::kPositions; ++x) {
        lanes.Store(transformed[x], positions + x * position_stride + channel);
      }
    }
  }
}

template <class Form>
void TransformLineOutput(const float* positions, int64_t position_stride, int64_t tile_stride,
                         const WinogradOutput& line) {
  const WinogradOutput to = line;
  for (int64_t first = 0; first < to.columns; first += Form::kOutputs, positions += tile_stride) {
    for (int64_t channel = 0; channel < to.channels; channel += kFloatLanes) {
      const FirstLanes lanes(to.channels - channel);
      Floats products[Form::kPositions];
      TROUPE_UNROLLED
      for (int x = 0; x < Form::kPositions; ++x) {
        products[x] = lanes.Load(positions + x * position_stride + channel);
      }
      Floats sums[Form::kOutputs];
      Form::Output(products, sums);
      const Floats bias = LoadBias(to.out, channel, lanes);
      TROUPE_UNROLLED
      for (int x = 0; x < Form::kOutputs; ++x) sums[x] = hn::Add(sums[x], bias);
      StoreSums(sums, to.out, first, channel, lanes, to.columns - first);
    }
  }
}

template <class Form>
constexpr LineWinogradTransforms kLineTransformsOf = {
    kTapsOf<Form>, TransformLineWeights<Form>, TransformLineInput<Form>, TransformLineOutput<Form>};

const LineWinogradTransforms* TargetLineWinogradTransforms(int64_t window) {
  return window == 3 ? &kLineTransformsOf<FourOutputs> : &kLineTransformsOf<FiveTaps>;
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(TargetWinogradTransforms);
HWY_EXPORT(TargetLineWinogradTransforms);

const LineWinogradTransforms& LineWinogradTransforms::For(Isa isa, int64_t window) {
  return *TROUPE_FOR_ISA(isa, TargetLineWinogradTransforms)(window);
}

const WinogradTransforms& WinogradTransforms::For(Isa isa, int64_t side) {
  return *TROUPE_FOR_ISA(isa, TargetWinogradTransforms)(side);
}

}  // namespace troupe::simd
#endif  // HWY_ONCE
