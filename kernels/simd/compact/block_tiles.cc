// Within a block, products are summed as integers, exactly. Each block's sum is then scaled and
// added to a float32 total, in the order of the blocks. So no tile's shape can change a result.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "kernels/simd/compact/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/compact/block_tiles.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/compact/records-inl.h"
#include "kernels/simd/int8/int8-inl.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

using RoundedBlock = BlockTiles::RoundedBlock;
constexpr int64_t kHeaderWords = BlockTiles::kHeaderWords;

// Multiplies unsigned weights of kBits by signed inputs, four in each lane.
template <bool kByDot, int kBits>
struct QuadProducts {
  // Two products of full unsigned bytes overflow an int16, but those of magnitudes do not. Only
  // AVX2 can move the weights' signs to the inputs.
  static constexpr bool kMovesSigns =
      TROUPE_AVX2_OR_BETTER && !TROUPE_AVX512 && !kByDot && kBits == 8;
  // That, and Arm's instruction, need signed weights, so 8-bit ones have this taken off first.
  static constexpr int32_t kTakenOff =
      kMovesSigns || (TROUPE_NEON && kByDot && kBits == 8) ? 128 : 0;
  // Without dot products, x86 is quickest if a lane has two int16 sums for as long as those cannot
  // overflow. This is that many steps, or 0 if the sums are int32 throughout.
  static constexpr int kShortSteps = TROUPE_AVX2_OR_BETTER && !kByDot ? 128 >> kBits : 0;

  static HWY_INLINE Ints Add(Ints sums, Ints weights, Ints x) {
    if (kTakenOff != 0)
      weights = hn::Xor(weights, hn::Set(IntTag(), static_cast<int32_t>(0x80808080)));
#if TROUPE_MAY_HAVE_DOT
    if constexpr (kByDot) return AddQuadProductsByDot(sums, weights, x);
#endif
#if TROUPE_AVX2_OR_BETTER && !TROUPE_AVX512
    if constexpr (kMovesSigns) {
      const Ints pairs = {
          _mm256_maddubs_epi16(_mm256_abs_epi8(weights.raw), _mm256_sign_epi8(x.raw, weights.raw))};
      return AddPairProducts(sums, pairs, hn::Set(IntTag(), 0x10001));
    }
#endif
#if TROUPE_AVX2_OR_BETTER
    if constexpr (kShortSteps > 0) return AddBytePairProducts(sums, weights, x);
#endif
    return AddQuadProducts(sums, weights, x);
  }
};

// The integer sums of one block, for a tile.
template <bool kByDot, int kBits, int kRows, int kVectors>
struct BlockSums {
  using Products = QuadProducts<kByDot, kBits>;

  // `x` has the rows' rounded blocks. Eight steps use whole words, so their shifts are constants.
  HWY_INLINE BlockSums(const BlockRecord<kVectors>& record, const float* const (&x)[kRows],
                       int64_t at, uint64_t steps) {
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      const Ints start = SplatWord(x[r] + at + offsetof(RoundedBlock, start) / sizeof(float));
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        sums[v][r] = start;
        if (Products::kShortSteps == 0) KeepInRegister(sums[v][r]);
      }
    }
    uint64_t eights = 0;
    do {
      TROUPE_UNROLLED
      for (int i = 0; i < 8; ++i) {
        AddStep(record, x, at + kHeaderWords, 8 * eights + i, i);
        const bool is_last = i == 3 && steps == 4;
        if constexpr (Products::kShortSteps > 0) {
          if (is_last || (i + 1) % Products::kShortSteps == 0) AddShorts();
        }
        if (is_last) return;
      }
    } while (++eights * 8 != steps);
  }

  HWY_INLINE void AddStep(const BlockRecord<kVectors>& record, const float* const (&x)[kRows],
                          int64_t at, uint64_t step, int i) {
    Ints weights[kVectors];
    record.LoadStep(kBits, step, weights);
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      const Ints quad = SplatWord(x[r] + at + step);
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (Products::kShortSteps > 0) {
          const Ints before = i % Products::kShortSteps == 0 ? hn::Zero(IntTag()) : shorts[v][r];
          shorts[v][r] = Products::Add(before, weights[v], quad);
        } else {
          sums[v][r] = Products::Add(sums[v][r], weights[v], quad);
        }
      }
    }
  }

  HWY_INLINE void AddShorts() {
#if TROUPE_AVX2_OR_BETTER
    TROUPE_UNROLLED
    for (int i = 0; i < kVectors * kRows; ++i) {
      Ints& sum = sums[i / kRows][i % kRows];
      sum = AddPairProducts(sum, shorts[i / kRows][i % kRows], hn::Set(IntTag(), 0x10001));
    }
#endif
  }

  Ints sums[kVectors][kRows];
  Ints shorts[kVectors][kRows];
};

// The tiles that read a panel each fetch an equal share of the next one, so that the memory is busy
// during all of them. A lone tile looks less far ahead.
struct FetchShare {
  FetchShare(const CompactFormat& format, int64_t tiles)
      : distance(tiles == 1 ? kFetchDistance : format.panel_bytes()),
        block_bytes(
            DivideUp(format.record_bytes + (format.group_bytes >> format.unit_shift), 64 * tiles) *
            64),
        end(distance + format.panel_bytes()) {}

  int64_t distance;  // From the start of the panel, to the next line to fetch.
  int64_t block_bytes;
  int64_t end;
};

// A tile has this many sums twice: as the integers of one block, and as the totals.
constexpr int kTileSums = kHas32Registers ? 12 : 6;
constexpr int kBlockTileRows = kTileSums / 2;

template <bool kByDot, int kBits, int kRows, int kVectors>
HWY_NOINLINE void MultiplyBlockTile(const CompactPanelProduct& product, int64_t row, int64_t column,
                                    FetchShare& fetch) {
  const CompactFormat& format = product.format;
  const int64_t steps = format.block / 4;
  const int64_t blocks = format.blocks();
  const float* a[kRows];
  Floats totals[kVectors][kRows];
  TROUPE_UNROLLED
  for (int r = 0; r < kRows; ++r) {
    a[r] = product.a + (row + r) * product.stride;
    TROUPE_UNROLLED
    for (int v = 0; v < kVectors; ++v) totals[v][r] = Splat(0);
  }

  for (int64_t index = 0, at = 0; index < blocks; ++index, at += kHeaderWords + steps) {
    const BlockRecord<kVectors> record(format, product.panel, index, column);
    if (fetch.distance < fetch.end) {
      FetchAhead(product.panel, fetch.block_bytes, fetch.distance);
      fetch.distance += fetch.block_bytes;
    }
    const auto header = [&](int r, size_t offset) { return a[r] + at + offset / sizeof(float); };
    BlockSums<kByDot, kBits, kRows, kVectors> block(record, a, at, steps);
    Floats scales[kVectors];
    record.LoadScales(scales);
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      const Floats step = Splat(*header(r, offsetof(RoundedBlock, step)));
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        KeepInRegister(block.sums[v][r]);
        totals[v][r] = hn::MulAdd(hn::ConvertTo(FloatTag(), block.sums[v][r]),
                                  hn::Mul(scales[v], step), totals[v][r]);
      }
    }
    if (!record.has_offsets()) continue;
    Floats offsets[kVectors];
    record.LoadOffsets(scales, offsets);
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      const Floats sum = Splat(*header(r, offsetof(RoundedBlock, sum)));
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) totals[v][r] = hn::MulAdd(offsets[v], sum, totals[v][r]);
    }
  }

  TROUPE_UNROLLED
  for (int v = 0; v < kVectors; ++v, column += kFloatLanes) {
    if (column >= product.columns) break;
    const FirstLanes lanes(product.columns - column);
    const Floats bias = LoadBias(product.out, column, lanes);
    TROUPE_UNROLLED
    for (Floats& total : totals[v]) total = hn::Add(total, bias);
    StoreSums(totals[v], product.out, row, column, lanes);
  }
}

// Computes the rows from `row` on with tiles of kRows, and what is left with ever shorter tiles.
template <bool kByDot, int kBits, int kRows = kBlockTileRows>
void MultiplyBlockRows(const CompactPanelProduct& product, int64_t row, FetchShare& fetch) {
  constexpr int kVectors = kRows * kPanelVectors <= kTileSums ? kPanelVectors : kPanelVectors / 2;
  // Each tile unpacks the weights again, so the last eight rows go as 4 + 4 and not 6 + 2.
  for (; row + kRows <= product.rows && (kRows != 6 || product.rows - row != 8); row += kRows) {
    for (int64_t column = 0; column < product.columns; column += kVectors * kFloatLanes) {
      MultiplyBlockTile<kByDot, kBits, kRows, kVectors>(product, row, column, fetch);
    }
  }
  if constexpr (kRows > 1) {
    if (row < product.rows)
      MultiplyBlockRows<kByDot, kBits, (kRows > 4 ? 4 : kRows - 1)>(product, row, fetch);
  }
}

template <bool kByDot, int kBits>
void MultiplyBlockPanel(const CompactPanelProduct& product) {
  FetchShare fetch(product.format, DivideUp(product.rows * kPanelVectors, kTileSums));
  MultiplyBlockRows<kByDot, kBits>(product, 0, fetch);
}

// This must round exactly as the reference kernel of RoundBlocks does.
template <int32_t kTakenOff>
void RoundRow(const CompactFormat& format, int64_t input_block, const float* row, float* to) {
  const int64_t depth = format.depth;
  const int64_t block = format.block;
  const int32_t zero_point = format.zero_point - kTakenOff;
  for (int64_t k = 0; k < depth;) {
    const int64_t end = k + std::min(input_block, depth - k);
    // As integers, magnitudes keep their order and a NaN is the greatest.
    Ints peaks = hn::Set(IntTag(), std::bit_cast<int32_t>(0x1p-100f));
    ForEachVector(end - k, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
      peaks = hn::Max(peaks, hn::BitCast(IntTag(), hn::Abs(lanes.Load(row + k + i))));
    });
    const Floats peak = hn::BitCast(FloatTag(), hn::MaxOfLanes(IntTag(), peaks));
    const float largest = hn::GetLane(peak);
    const float step =
        std::isfinite(largest) ? largest / 127 : std::numeric_limits<float>::quiet_NaN();
    const Floats per_step = Splat(127 / largest);
    for (; k < end; k += block, to += kHeaderWords + block / 4) {
      Ints sums = hn::Zero(IntTag());
      for (int64_t i = 0; i < block; i += kFloatLanes) {
        const Floats rounded =
            hn::Add(hn::Mul(LoadPadded(row, k + i, depth), per_step), Splat(kRoundingShift));
        const Ints integers =
            hn::Sub(hn::BitCast(IntTag(), rounded), hn::BitCast(IntTag(), Splat(kRoundingShift)));
        StoreNarrowed(integers, reinterpret_cast<uint8_t*>(to + kHeaderWords) + i, kFloatLanes);
        sums = hn::Add(sums, integers);
      }
      const int32_t sum = std::isfinite(largest) ? hn::GetLane(hn::SumOfLanes(IntTag(), sums)) : 0;
      const RoundedBlock header = {step, step * static_cast<float>(sum), -zero_point * sum};
      std::memcpy(to, &header, sizeof(header));
    }
  }
}

template <bool kByDot, int kBits>
constexpr BlockTiles kBlockTilesOf = {kBlockTileRows,
                                      RoundRow<QuadProducts<kByDot, kBits>::kTakenOff>,
                                      MultiplyBlockPanel<kByDot, kBits>};

template <bool kByDot>
BlockTiles BlockTilesFor(int bits) {
  return bits == 4   ? kBlockTilesOf<kByDot, 4>
         : bits == 5 ? kBlockTilesOf<kByDot, 5>
         : bits == 6 ? kBlockTilesOf<kByDot, 6>
                     : kBlockTilesOf<kByDot, 8>;
}

BlockTiles TargetBlockTiles([[maybe_unused]] bool has_dot, int bits) {
#if TROUPE_MAY_HAVE_DOT
  if (has_dot) return BlockTilesFor<true>(bits);
#endif
  return BlockTilesFor<false>(bits);
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(TargetBlockTiles);

BlockTiles BlockTiles::For(Isa isa, const CompactFormat& format) {
  return TROUPE_FOR_ISA(isa, TargetBlockTiles)(isa.has_dot, format.bits);
}

}  // namespace troupe::simd
#endif  // HWY_ONCE
