// The masks and the running softmax, as all of attention's tiles apply them.
#if defined(TROUPE_KERNELS_SIMD_SEQUENCE_SOFTMAX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_SIMD_SEQUENCE_SOFTMAX_INL_H_
#undef TROUPE_KERNELS_SIMD_SEQUENCE_SOFTMAX_INL_H_
#else
#define TROUPE_KERNELS_SIMD_SEQUENCE_SOFTMAX_INL_H_
#endif

#include <algorithm>
#include <cstdint>
#include <limits>

#include "graph/ops/layers/attention.h"
#include "hwy/highway.h"
#include "kernels/simd/sequence/attention_tiles.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {

// A running peak starts here and not at -infinity, so that subtracting it never makes a NaN.
inline constexpr float kNoPeak = std::numeric_limits<float>::lowest();

// The work on a key is skipped only if the mask lowers it by more than a score could make up for.
inline constexpr float kSkippingGap = 1e8;

HWY_INLINE Floats MaskedScore(Floats dot, Floats scale, Floats bias) {
  return hn::IfThenElse(hn::Le(bias, Splat(kAbsorbsAnyScore)), bias, hn::MulAdd(dot, scale, bias));
}

inline Range VisibleKeys(const AttentionHead& head, Range queries) {
  if (head.mask == nullptr || head.key_positions != nullptr) return {0, head.keys};
  if (head.mask_stride == 0) queries.end = queries.begin + 1;
  int64_t begin = head.keys;
  int64_t end = 0;
  // Backwards, since under a causal mask the last query sees the most.
  for (int64_t query = queries.end; query-- > queries.begin && end - begin < head.keys;) {
    const float* const row = head.MaskRow(query);
    const float peak = hn::GetLane(ReduceRow<PeakReducer>(row, head.keys));
    const auto is_hidden = [&](int64_t key) { return row[key] - peak <= -kSkippingGap; };
    const auto are_hidden = [&](int64_t key) TROUPE_VECTOR_LAMBDA {
      const Floats gaps = hn::Sub(WholeVector().Load(row + key), Splat(peak));
      return hn::AllTrue(FloatTag(), hn::Le(gaps, Splat(-kSkippingGap)));
    };
    int64_t first = 0;
    while (first + kFloatLanes <= begin && are_hidden(first)) first += kFloatLanes;
    while (first < begin && is_hidden(first)) ++first;
    int64_t last = head.keys;
    while (last - kFloatLanes >= end && are_hidden(last - kFloatLanes)) last -= kFloatLanes;
    while (last > end && is_hidden(last - 1)) --last;
    begin = first;
    end = last;
  }
  return {begin, end};
}

// Divides a query's weighted values by the sum of its weights.
HWY_INLINE void WriteOutput(const AttentionHead& head, int64_t query, const float* totals,
                            float sum) {
  float* const output = head.output + query * head.output_stride;
  if (head.zero_nans && !(sum > 0)) {
    std::fill_n(output, head.value_depth, 0.f);
    return;
  }
  const Floats factor = Splat(1 / sum);
  ForEachVector(head.value_depth, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    lanes.Store(hn::Mul(lanes.Load(totals + i), factor), output + i);
  });
}

// Copies a query's entries for `keys` out of the mask.
HWY_INLINE void CopyBiases(const AttentionHead& head, int64_t query, Range keys, float* to,
                           int64_t step) {
  const float* const row = head.MaskRow(query);
  if (step == 1 && head.key_positions == nullptr) {
    std::copy_n(row + keys.begin, keys.size(), to);
    return;
  }
  for (int64_t i = 0; i < keys.size(); ++i) to[i * step] = row[head.MaskColumn(keys.begin + i)];
}

}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TROUPE_KERNELS_SIMD_SEQUENCE_SOFTMAX_INL_H_
