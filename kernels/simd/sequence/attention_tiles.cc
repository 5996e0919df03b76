// Attention for a block of queries, each of which has a lane, and the table of all the tiles.
#include "kernels/simd/sequence/attention_tiles.h"

#include <algorithm>
#include <cstdint>

#include "graph/ops/layers/attention.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/sequence/attention_tiles.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/gemm/epilogue-inl.h"
#include "kernels/simd/sequence/few_queries-inl.h"
#include "kernels/simd/sequence/rounding-inl.h"
#include "kernels/simd/sequence/softmax-inl.h"
#include "kernels/simd/vector/dot-inl.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

constexpr int kBlockVectors = 3;
constexpr int64_t kBlockQueries = kBlockVectors * kFloatLanes;
// The tiles that weigh values are two vectors wide, and one to three times this many queries high.
constexpr int kValueRows = kHas32Registers ? 4 : 2;
// The floats between the rows of a block's matrices, which have a column for each query.
constexpr int64_t kBlockStride = std::max(kBlockQueries, int64_t{3} * kValueRows);
// The most keys in a tile of scores.
constexpr int64_t kMostKeyRows = 8;

// For a QueryBlock. Its last part holds copied values in float32, and rounded queries in 16 bits.
int64_t ScratchFloats(int64_t depth, int64_t value_depth) {
  const int64_t width = RoundUp(value_depth, kFloatLanes);
  const int64_t rounded_queries = kBlockQueries * (depth + 3 * kLineFloats);
  return kBlockStride * (kChunkKeys + depth + width) +
         std::max(kChunkKeys * width, rounded_queries);
}

// An arithmetic of attention has the vector type of its sums, and their multiply-add. Its operands
// are kept in arrays of floats, whatever they are.
struct InFloat32 {
  using Sums = Floats;
  static constexpr bool kRounds = false;
  static HWY_INLINE Sums Add(Sums sums, Floats a, Floats b) { return hn::MulAdd(a, b, sums); }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
template <Ints (*add_products)(Ints, Ints, Ints)>
struct InInt16 {
  using Sums = Ints;
  static constexpr bool kRounds = true;
  static HWY_INLINE Sums Add(Sums sums, Floats a, Floats b) {
    return add_products(sums, hn::BitCast(IntTag(), a), hn::BitCast(IntTag(), b));
  }
};
#endif

// A block of queries on its way through the keys.
template <class Arithmetic>
class QueryBlock {
 public:
  HWY_INLINE QueryBlock(const AttentionHead& head, Range queries, float* scratch)
      : head_(head),
        queries_(queries),
        width_(RoundUp(head.value_depth, kFloatLanes)),
        scores_(scratch),
        packed_(scores_ + kChunkKeys * kBlockStride),
        totals_(packed_ + head.depth * kBlockStride),
        copied_values_(totals_ + kBlockStride * width_) {
    const float* rows[kBlockQueries];
    for (int64_t i = 0; i < queries.size(); ++i) rows[i] = head.query[queries.begin + i];
    if constexpr (kRounds) {
      // The scratch that would hold copied values is free, since these have contiguous rows.
      const int64_t stride = head.rounding->stride();
      head.rounding->Round({rows[0], queries.size(), head.query.stride}, {0, queries.size()},
                           {copied_values_, stride});
      for (int64_t i = 0; i < queries.size(); ++i) {
        rows[i] = copied_values_ + i * stride;
        copied_values_[i * stride + steps()] *= head.scale;
      }
      FetchRows(head.query, {queries.end, std::min(queries.end + kBlockQueries, head.queries)},
                head.depth);
    }
    if (queries.size() % kFloatLanes != 0) std::fill_n(packed_, head.depth * kBlockStride, 0.f);
    // A rounded query's unit, which now includes the scale, follows its words.
    head.gemm->interleave(rows, queries.size(), steps() + (kRounds ? 1 : 0), kBlockStride, packed_);
    std::fill_n(totals_, RoundUp(queries.size(), kValueRows) * width_, 0.f);
    std::fill_n(peaks_, kBlockStride, kNoPeak);
  }

  HWY_INLINE void Attend(Range keys) {
    int64_t chunk = keys.size() > 0 ? EvenPiece(keys.size(), kChunkKeys, kMostKeyRows) : 1;
    if constexpr (kRounds) {
      chunk = kChunkKeys;
      keys.begin -= keys.begin % kChunkKeys;
    }
    for (int64_t first = keys.begin; first < keys.end; first += chunk) {
      const Range some = {first, std::min(first + chunk, keys.end)};
      ReadMask(some);
      Weigh<kBlockVectors>(some);
      AddValues(some);
    }
    for (int64_t i = 0; i < queries_.size(); ++i)
      WriteOutput(head_, queries_.begin + i, totals_ + i * width_, sums_[i]);
  }

 private:
  using Sums = typename Arithmetic::Sums;
  static constexpr bool kRounds = Arithmetic::kRounds;

  // The multiply-adds of one score.
  HWY_INLINE int64_t steps() const { return kRounds ? head_.rounding->words() : head_.depth; }
  HWY_INLINE bool HasRowForEachQuery() const { return head_.mask_stride != 0; }

  // Puts the mask in `key_biases_`, or where the scores will be if it differs between queries. The
  // keys that only fill the last tile get -infinity.
  HWY_INLINE void ReadMask(Range keys) {
    const int64_t filled = RoundUp(keys.size(), kMostKeyRows);
    if (!HasRowForEachQuery()) {
      if (head_.mask != nullptr) CopyBiases(head_, queries_.begin, keys, key_biases_, 1);
      std::fill(key_biases_ + keys.size(), key_biases_ + filled, PeakReducer::kNeutral);
      return;
    }
    if (head_.key_positions != nullptr) {
      for (int64_t i = 0; i < queries_.size(); ++i)
        CopyBiases(head_, queries_.begin + i, keys, scores_ + i, kBlockStride);
    } else {
      const float* rows[kBlockQueries];
      for (int64_t i = 0; i < queries_.size(); ++i)
        rows[i] = head_.MaskRow(queries_.begin + i) + keys.begin;
      head_.gemm->interleave(rows, queries_.size(), keys.size(), kBlockStride, scores_);
    }
    std::fill(scores_ + keys.size() * kBlockStride, scores_ + filled * kBlockStride,
              PeakReducer::kNeutral);
  }

  // Leaves the keys' weights in `scores_`, relative to the new peaks.
  template <int kVectors>
  HWY_NOINLINE void Weigh(Range keys) {
    if constexpr (kVectors > 1) {
      if (queries_.size() <= (kVectors - 1) * kFloatLanes) return Weigh<kVectors - 1>(keys);
    }
    constexpr int kRows = kHas32Registers || kVectors == 1 ? kMostKeyRows : kMostKeyRows / 2;
    const WholeVector whole;
    HWY_ALIGN float old_peaks[kVectors * kFloatLanes];
    std::copy_n(peaks_, kVectors * kFloatLanes, old_peaks);
    for (int64_t row = 0; row < keys.size(); row += kRows) Score<kRows, kVectors>(keys, row);

    Floats peaks[kVectors];
    Floats sums[kVectors];
    [[maybe_unused]] Floats squares[kVectors];
    TROUPE_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      // Weights that are smaller than this do not matter beside the peak's, which is 1.
      squares[v] = Splat(kLeastDivisor);
      peaks[v] = whole.Load(peaks_ + v * kFloatLanes);
      const Floats decay =
          ExpOfNegative(hn::Sub(whole.Load(old_peaks + v * kFloatLanes), peaks[v]));
      whole.Store(decay, decays_ + v * kFloatLanes);
      sums[v] = hn::Mul(whole.Load(sums_ + v * kFloatLanes), decay);
    }
    for (float* row = scores_; row < scores_ + keys.size() * kBlockStride; row += kBlockStride) {
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        const Floats weight = ExpOfNegative(hn::Sub(whole.Load(row + v * kFloatLanes), peaks[v]));
        whole.Store(weight, row + v * kFloatLanes);
        sums[v] = hn::Add(sums[v], weight);
        if constexpr (kRounds) squares[v] = hn::MulAdd(weight, weight, squares[v]);
      }
    }
    TROUPE_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      whole.Store(sums[v], sums_ + v * kFloatLanes);
      if constexpr (kRounds) {
        float* const column = scores_ + v * kFloatLanes;
        const auto weights = [&](int64_t row) TROUPE_VECTOR_LAMBDA {
          return whole.Load(column + row * kBlockStride);
        };
        whole.Store(RoundColumns(keys.size(), weights, hn::Sqrt(squares[v]), column, kBlockStride),
                    units_ + v * kFloatLanes);
      }
    }
  }

  // The scores of kRows keys, from `row` of the chunk on. They raise the peaks.
  template <int kRows, int kVectors>
  HWY_INLINE void Score(Range keys, int64_t row) {
    const WholeVector whole;
    const float* rows[kRows];
    Sums dots[kRows][kVectors];
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      const int64_t key = std::min(keys.begin + row + r, keys.end - 1);
      rows[r] = kRounds ? head_.rounded_keys + key * head_.rounding->stride() : head_.key[key];
      // A head's rows are too far apart for the hardware prefetcher.
      for (int64_t i = 0; !kRounds && i < head_.depth; i += kLineFloats) {
        Prefetch(rows[r], kRows * head_.key.stride + i);
        Prefetch(head_.value[key], i);
      }
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) KeepInRegister(dots[r][v] = hn::Zero(hn::DFromV<Sums>()));
    }
    const int64_t step = head_.key.step;
    const float* packed = packed_;
    const float* const end = packed + steps() * kBlockStride;
    int64_t at = 0;
    do {
      Floats queries[kVectors];
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        queries[v] = InRegister(whole.Load(packed + v * kFloatLanes));
      TROUPE_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        const Floats key = Splat(rows[r][at]);
        TROUPE_UNROLLED
        for (int v = 0; v < kVectors; ++v)
          dots[r][v] = Arithmetic::Add(dots[r][v], key, queries[v]);
      }
      at += step;
    } while ((packed += kBlockStride) != end);

    float* const scores = scores_ + row * kBlockStride;
    [[maybe_unused]] const Floats scale = Splat(head_.scale);
    const auto scaled_dot = [&](int r, int v, Floats bias) TROUPE_VECTOR_LAMBDA {
      if constexpr (kRounds) {
        const Floats dot = hn::Mul(hn::ConvertTo(FloatTag(), dots[r][v]), Splat(rows[r][at]));
        return MaskedScore(dot, whole.Load(end + v * kFloatLanes), bias);
      } else {
        return MaskedScore(dots[r][v], scale, bias);
      }
    };
    TROUPE_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) KeepInRegister(dots[i / kVectors][i % kVectors]);
    const auto finish = [&](const auto& bias_at) TROUPE_VECTOR_LAMBDA {
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        Floats peak = whole.Load(peaks_ + v * kFloatLanes);
        TROUPE_UNROLLED
        for (int r = 0; r < kRows; ++r) {
          float* const to = scores + r * kBlockStride + v * kFloatLanes;
          const Floats score = scaled_dot(r, v, bias_at(r, to));
          whole.Store(score, to);
          peak = hn::Max(peak, score);
        }
        whole.Store(peak, peaks_ + v * kFloatLanes);
      }
    };
    if (HasRowForEachQuery()) {
      finish([&](int, const float* to) TROUPE_VECTOR_LAMBDA { return whole.Load(to); });
    } else {
      finish([&](int r, const float*) TROUPE_VECTOR_LAMBDA { return Splat(key_biases_[row + r]); });
    }
  }

  HWY_INLINE void AddValues(Range keys) {
    TokenRows values = {head_.value[keys.begin], head_.value.stride, 1};
    int64_t rows = keys.size();
    if constexpr (kRounds) {
      const int64_t width = RoundedWidth(head_.value_depth);
      values = {head_.rounded_values + (keys.begin / kChunkKeys * kRoundedChunkRows + 1) * width,
                width, 1};
      rows = DivideUp(rows, 2);
    } else if (head_.value.step > 1) {
      for (int64_t i = 0; i < head_.value_depth; ++i) {
        for (int64_t key = 0; key < keys.size(); ++key)
          copied_values_[key * width_ + i] = values[key][i * head_.value.step];
      }
      values = {copied_values_, width_, 1};
    }
    int64_t column = 0;
    for (; column + 2 * kFloatLanes <= head_.value_depth; column += 2 * kFloatLanes)
      AddColumns<2>(values, rows, column, WholeVector());
    for (; column < head_.value_depth; column += kFloatLanes)
      AddColumns<1>(values, rows, column, FirstLanes(head_.value_depth - column));
  }

  template <int kVectors, class Lanes>
  HWY_INLINE void AddColumns(TokenRows values, int64_t keys, int64_t column, Lanes lanes) {
    for (int64_t query = 0; query < queries_.size(); query += 3 * kValueRows) {
      const int64_t left = queries_.size() - query;
      if (left > int64_t{2} * kValueRows) {
        AddTile<3 * kValueRows, kVectors>(values, keys, query, column, lanes);
      } else if (left > kValueRows) {
        AddTile<2 * kValueRows, kVectors>(values, keys, query, column, lanes);
      } else {
        AddTile<kValueRows, kVectors>(values, keys, query, column, lanes);
      }
    }
  }

  template <int kRows, int kVectors, class Lanes>
  HWY_NOINLINE void AddTile(TokenRows values, int64_t keys, int64_t query, int64_t column,
                            Lanes lanes) {
    const WholeVector whole;
    const int64_t width = width_;
    float* const corner = totals_ + query * width + column;
    const auto decayed = [&](int r, int v) TROUPE_VECTOR_LAMBDA {
      return hn::Mul(whole.Load(corner + r * width + v * kFloatLanes), Splat(decays_[query + r]));
    };
    Sums totals[kRows][kVectors];
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (kRounds) {
          KeepInRegister(totals[r][v] = hn::Zero(IntTag()));
        } else {
          totals[r][v] = decayed(r, v);
        }
      }
    }
    const float* weights = scores_ + query;
    int64_t key = 0;
    do {
      Floats row[kVectors];
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        row[v] = InRegister(lanes.Load(values[key] + column + v * kFloatLanes));
      TROUPE_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        const Floats weight = Splat(weights[key * kBlockStride + r]);
        TROUPE_UNROLLED
        for (int v = 0; v < kVectors; ++v)
          totals[r][v] = Arithmetic::Add(totals[r][v], weight, row[v]);
      }
    } while (++key != keys);
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        float* const to = corner + r * width + v * kFloatLanes;
        if constexpr (kRounds) {
          KeepInRegister(totals[r][v]);
          // The row before a chunk's rounded values has their units.
          const Floats units =
              hn::Mul(whole.Load(values[-1] + column + v * kFloatLanes), Splat(units_[query + r]));
          whole.Store(hn::MulAdd(hn::ConvertTo(FloatTag(), totals[r][v]), units, decayed(r, v)),
                      to);
        } else {
          whole.Store(totals[r][v], to);
        }
      }
    }
  }

  const AttentionHead& head_;
  const Range queries_;
  const int64_t width_;         // The depth of a value, in whole vectors.
  float* const scores_;         // [keys of the chunk][queries]
  float* const packed_;         // [depth][queries]
  float* const totals_;         // [queries][width_]: the weighted values so far.
  float* const copied_values_;  // [keys of the chunk][width_], for values stored by columns.
  // For each query: its greatest score so far, the sum of its weights, and the factor by which the
  // present chunk shrinks the earlier weights.
  HWY_ALIGN float peaks_[kBlockStride];
  HWY_ALIGN float sums_[kBlockStride] = {};
  HWY_ALIGN float decays_[kBlockStride] = {};
  HWY_ALIGN float units_[kBlockStride] = {};  // Of the chunk's weights, once they are rounded.
  float key_biases_[kChunkKeys] = {};
};

template <class Arithmetic>
void AttendBlock(const AttentionHead& head, Range queries, Range keys, float* scratch) {
  QueryBlock<Arithmetic>(head, queries, scratch).Attend(keys);
}

template <auto attend_rounded_block>
constexpr AttentionTiles kAttentionTilesWith = {
    kBlockQueries,        ScratchFloats, VisibleKeys, AttendBlock<InFloat32>,
    attend_rounded_block, RoundChunk,    AttendChunk, JoinChunks};

// 16 bits gain on the same instruction sets as in Gemm.
const AttentionTiles* TargetAttentionTiles([[maybe_unused]] bool has_dot) {
#if TROUPE_AVX2_OR_BETTER
  if (has_dot) return &kAttentionTilesWith<AttendBlock<InInt16<AddPairProductsByDot>>>;
#endif
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4
  return &kAttentionTilesWith<AttendBlock<InInt16<AddPairProducts>>>;
#else
  return &kAttentionTilesWith<nullptr>;
#endif
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(TargetAttentionTiles);

const AttentionTiles& AttentionTiles::For(Isa isa) {
  return *TROUPE_FOR_ISA(isa, TargetAttentionTiles)(isa.has_dot);
}

}  // namespace troupe::simd
#endif  // HWY_ONCE
