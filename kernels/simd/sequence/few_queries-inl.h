// Attention for a query by itself, whose keys are shared out in chunks.
#if defined(TROUPE_KERNELS_SIMD_SEQUENCE_FEW_QUERIES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_SIMD_SEQUENCE_FEW_QUERIES_INL_H_
#undef TROUPE_KERNELS_SIMD_SEQUENCE_FEW_QUERIES_INL_H_
#else
#define TROUPE_KERNELS_SIMD_SEQUENCE_FEW_QUERIES_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "hwy/highway.h"
#include "kernels/simd/gemm/epilogue-inl.h"
#include "kernels/simd/sequence/attention_tiles.h"
#include "kernels/simd/sequence/softmax-inl.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {

// A lone query is bound by memory, so this also fetches the values, and the keys that come next.
HWY_INLINE void MultiplyKeys(const AttentionHead& head, int64_t query, Range keys, float* dots) {
  constexpr int64_t kKeysAhead = 16;
  const float* const row = head.query[query];
  if (head.key.step > 1) {
    return head.gemm->multiply_unpacked(row, {head.key[keys.begin], head.key.step, false},
                                        head.depth, keys.size(), {dots});
  }
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    const float* const column = head.key[key];
    const float* const value = head.value[key];
    const int64_t ahead = kKeysAhead * head.key.stride;
    Floats total = Splat(0);
    ForEachVector(head.depth, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
      Prefetch(column, ahead + i);
      Prefetch(value, i);
      total = hn::MulAdd(lanes.Load(row + i), lanes.Load(column + i), total);
    });
    dots[key - keys.begin] = hn::GetLane(SumReducer::Across(total));
  }
}

// A partial has the weighted values, then the peak and the sum of the weights.
inline void AttendChunk(const AttentionHead& head, int64_t query, Range keys, float* partial) {
  const WholeVector whole;
  HWY_ALIGN float scores[kChunkKeys];
  HWY_ALIGN float biases[kChunkKeys] = {};
  if (head.mask != nullptr) CopyBiases(head, query, keys, biases, 1);
  // What lies beyond the end of a sequence, or in the unused part of a cache, is not even read.
  while (keys.size() > 1 && biases[keys.size() - 1] == PeakReducer::kNeutral) --keys.end;
  MultiplyKeys(head, query, keys, scores);
  const Floats peak =
      hn::Max(Splat(kNoPeak),
              ReduceRow<PeakReducer>(keys.size(), [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
                const Floats score =
                    MaskedScore(lanes.Load(scores + i), Splat(head.scale), whole.Load(biases + i));
                whole.Store(score, scores + i);
                return score;
              }));
  const Floats sum = ReduceRow<SumReducer>(keys.size(), [&](int64_t i, auto) TROUPE_VECTOR_LAMBDA {
    const Floats weight = ExpOfNegative(hn::Sub(whole.Load(scores + i), peak));
    whole.Store(weight, scores + i);
    return weight;
  });
  const bool by_columns = head.value.step > 1;
  head.gemm->multiply_unpacked(
      scores,
      {head.value[keys.begin], by_columns ? head.value.step : head.value.stride, by_columns},
      keys.size(), head.value_depth, {partial});
  partial[head.value_depth] = hn::GetLane(peak);
  partial[head.value_depth + 1] = hn::GetLane(sum);
}

inline void JoinChunks(const AttentionHead& head, int64_t query, const float* partials,
                       int64_t count, int64_t stride) {
  const int64_t depth = head.value_depth;
  float peak = kNoPeak;
  for (int64_t i = 0; i < count; ++i) peak = std::max(peak, partials[i * stride + depth]);
  float* const totals = head.output + query * head.output_stride;
  std::fill_n(totals, depth, 0.f);
  float sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float* const partial = partials + i * stride;
    const Floats decay = ExpOfNegative(Splat(partial[depth] - peak));
    sum += hn::GetLane(decay) * partial[depth + 1];
    ForEachVector(depth, [&](int64_t c, auto lanes) TROUPE_VECTOR_LAMBDA {
      lanes.Store(hn::MulAdd(decay, lanes.Load(partial + c), lanes.Load(totals + c)), totals + c);
    });
  }
  WriteOutput(head, query, totals, sum);
}

}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TROUPE_KERNELS_SIMD_SEQUENCE_FEW_QUERIES_INL_H_
