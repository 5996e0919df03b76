// Rounds the keys, the values and the weights of attention to 16 bits, a chunk at a time.
#if defined(TROUPE_KERNELS_SIMD_SEQUENCE_ROUNDING_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_SIMD_SEQUENCE_ROUNDING_INL_H_
#undef TROUPE_KERNELS_SIMD_SEQUENCE_ROUNDING_INL_H_
#else
#define TROUPE_KERNELS_SIMD_SEQUENCE_ROUNDING_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "graph/ops/layers/attention.h"
#include "hwy/highway.h"
#include "kernels/simd/gemm/epilogue-inl.h"
#include "kernels/simd/sequence/attention_tiles.h"
#include "kernels/simd/sequence/softmax-inl.h"
#include "kernels/simd/vector/dot-inl.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {

inline constexpr int64_t kLineFloats = 16;  // In a cache line.

// A head's rows are too far apart for the hardware prefetcher.
HWY_INLINE void FetchRows(TokenRows rows, Range tokens, int64_t depth) {
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    for (int64_t i = 0; i < depth; i += kLineFloats) Prefetch(rows[token], i);
  }
}

// The Euclidean length of a rounded column. No element of it can then exceed an int16, nor its
// product with another an int32.
inline constexpr float kRoundedLength = 32700;
// A peak or a sum of squares is kept above this, so that its reciprocal is finite.
inline constexpr float kLeastDivisor = 0x1p-100f;

// Rounds each column of a chunk's matrix to int16, and returns its unit. `row_at(i)` gives a vector
// of columns, whose Euclidean lengths are `length`. Rows 2i and 2i + 1 become row i of `to`.
template <class RowAt>
HWY_INLINE Floats RoundColumns(int64_t rows, const RowAt& row_at, Floats length, float* to,
                               int64_t stride) {
  const Floats unit = hn::Mul(length, Splat(1 / kRoundedLength));
  const Floats per_unit = hn::Div(Splat(1), unit);
  const auto rounded = [&](int64_t row) TROUPE_VECTOR_LAMBDA {
    return hn::BitCast(IntTag(), hn::MulAdd(row_at(row), per_unit, Splat(kRoundingShift)));
  };
  for (int64_t row = 0; row < rows; row += 2, to += stride) {
    Ints words = hn::And(rounded(row), hn::Set(IntTag(), 0xffff));
    if (row + 1 < rows) words = hn::Or(words, hn::ShiftLeft<16>(rounded(row + 1)));
    WholeVector().Store(hn::BitCast(FloatTag(), words), to);
  }
  return unit;
}

// Flags the keys of a chunk that some query can see. A key is hidden from a query if the mask puts
// it far below another key of this chunk.
inline void FlagVisibleKeys(const AttentionHead& head, Range keys, bool (&is_visible)[kChunkKeys]) {
  std::fill_n(is_visible, keys.size(), head.mask == nullptr);
  if (head.mask == nullptr) return;
  HWY_ALIGN float biases[kChunkKeys];
  HWY_ALIGN float least_gaps[kChunkKeys];
  std::fill_n(least_gaps, kChunkKeys, kHidingGap);
  // Backwards, since under a causal mask the last query sees the most.
  for (int64_t query = head.mask_stride == 0 ? 1 : head.queries; query-- > 0;) {
    CopyBiases(head, query, keys, biases, 1);
    const Floats peak = ReduceRow<PeakReducer>(biases, keys.size());
    // A query that sees none of these keys needs none of their values.
    if (hn::GetLane(peak) == PeakReducer::kNeutral) continue;
    const Floats widest =
        ReduceRow<PeakReducer>(keys.size(), [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
          const Floats gap =
              AtMost(WholeVector().Load(least_gaps + i), hn::Sub(peak, lanes.Load(biases + i)));
          WholeVector().Store(gap, least_gaps + i);
          return gap;
        });
    if (hn::GetLane(widest) < kHidingGap) break;
  }
  for (int64_t i = 0; i < keys.size(); ++i) is_visible[i] = least_gaps[i] < kHidingGap;
}

// Values that no query can see count as zeros, so what padding holds does not set the units.
inline void RoundChunk(const AttentionHead& head, int64_t chunk) {
  const int64_t first = chunk * kChunkKeys;
  const int64_t count = std::min(kChunkKeys, head.keys - first);
  const int64_t stride = head.rounding->stride();
  FetchRows(head.key, {first, first + count}, head.depth);
  FetchRows(head.value, {first, first + count}, head.value_depth);
  head.rounding->Round({head.key[first], count, head.key.stride}, {0, count},
                       {head.rounded_keys + first * stride, stride});

  bool is_visible[kChunkKeys];
  FlagVisibleKeys(head, {first, first + count}, is_visible);
  const int64_t width = RoundedWidth(head.value_depth);
  float* const units = head.rounded_values + chunk * kRoundedChunkRows * width;
  for (int64_t column = 0; column < head.value_depth; column += kFloatLanes) {
    const FirstLanes lanes(head.value_depth - column);
    const auto value = [&](int64_t row) TROUPE_VECTOR_LAMBDA {
      return is_visible[row] ? lanes.Load(head.value[first + row] + column) : Splat(0);
    };
    // Squares are taken relative to the peak, so that they neither overflow nor vanish.
    const Floats peak =
        hn::Max(Splat(kLeastDivisor),
                ReduceVectors<PeakReducer>(
                    count, [&](int64_t row) TROUPE_VECTOR_LAMBDA { return hn::Abs(value(row)); }));
    const Floats per_peak = hn::Div(Splat(1), peak);
    const Floats squares = ReduceVectors<SumReducer>(count, [&](int64_t row) TROUPE_VECTOR_LAMBDA {
      const Floats share = hn::Mul(value(row), per_peak);
      return hn::Mul(share, share);
    });
    const Floats length = hn::Mul(peak, hn::Sqrt(AtLeast(squares, Splat(1))));
    WholeVector().Store(RoundColumns(count, value, length, units + width + column, width),
                        units + column);
  }
}

}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TROUPE_KERNELS_SIMD_SEQUENCE_ROUNDING_INL_H_
