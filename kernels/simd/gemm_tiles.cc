#include "kernels/simd/gemm_tiles.h"

#include <algorithm>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm_tiles.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Without a fused multiply-add, products need a register too.
constexpr int kMaxVectors = kHas32Registers ? 4 : HWY_NATIVE_FMA ? 3 : 2;
constexpr int kMaxDotColumns = std::min<int>(kHas32Registers ? 4 : 2, kFloatLanes);

// As many as there are registers for: each row also needs one for its address.
constexpr int TileRows(int vectors) { return std::min((kHas32Registers ? 24 : 12) / vectors, 8); }

class RowCursor {
 public:
  HWY_INLINE RowCursor(const GemmRows& rows, int64_t first) : rows_(rows) {
    const int64_t line = first < rows.line_size ? 0 : first / rows.line_size;
    line_start_ = line * rows.line_stride;
    column_ = first - line * rows.line_size;
  }

  template <int kRows>
  HWY_INLINE void Take(const float* (&starts)[kRows]) {
    if (HWY_LIKELY(column_ + kRows <= rows_.line_size)) {
      const float* first = rows_.data + line_start_ + column_ * rows_.stride;
      TROUPE_UNROLLED
      for (int r = 0; r < kRows; ++r) starts[r] = first + r * rows_.stride;
      column_ += kRows;
      return;
    }
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      if (column_ == rows_.line_size) {
        column_ = 0;
        line_start_ += rows_.line_stride;
      }
      starts[r] = rows_.data + line_start_ + column_++ * rows_.stride;
    }
  }

 private:
  const GemmRows& rows_;
  int64_t line_start_;
  int64_t column_;
};

// Walks through the memory after a panel, at a pace that gets it all to the second-level cache by
// the time that the panel is done.
class Lookahead {
 public:
  HWY_INLINE Lookahead(const PanelProduct& product, int64_t width, int64_t tile_rows) {
    const int64_t row_bytes = width * static_cast<int64_t>(sizeof(float));
    address_ =
        reinterpret_cast<uintptr_t>(product.panel) + product.runs * product.run_size * row_bytes;
    step_ = std::min<int64_t>(row_bytes * tile_rows / product.rows, 64);
  }

  HWY_INLINE void Step() {
    __builtin_prefetch(reinterpret_cast<const void*>(address_), /*write=*/0, /*locality=*/2);
    address_ += step_;
  }

 private:
  uintptr_t address_;
  uintptr_t step_;
};

// Each element of the left operand is broadcast, and meets kVectors vectors of columns.
template <int kVectors>
class BroadcastTiles {
 public:
  static constexpr int kFullRows = TileRows(kVectors);

  HWY_INLINE explicit BroadcastTiles(const PanelProduct& product)
      : product_(product), lookahead_(product, kWidth, kFullRows) {}

  template <int kRows>
  HWY_INLINE void Compute(const float* const (&a)[kRows], int64_t row) {
    const FirstLanes last(product_.columns - kLastColumn);
    Floats sums[kVectors][kRows];
    TROUPE_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      const Floats bias = v + 1 < kVectors ? LoadBias(product_.out, v * kFloatLanes, WholeVector())
                                           : LoadBias(product_.out, kLastColumn, last);
      TROUPE_UNROLLED
      for (int r = 0; r < kRows; ++r) sums[v][r] = bias;
    }

    const float* b = product_.panel;
    int64_t run = 0;
    do {
      int64_t k = product_.a.run_offsets[run];
      const int64_t end = k + product_.run_size;
      do {
        Accumulate(a, k, b, sums);
        b += kWidth;
        if constexpr (kVectors > 1 && kRows > 2)
          lookahead_.Step();  // Others have no load to spare.
      } while (++k != end);
    } while (++run != product_.runs);

    TROUPE_UNROLLED
    for (int v = 0; v + 1 < kVectors; ++v) {
      StoreSums(sums[v], product_.out, row, v * kFloatLanes, WholeVector());
    }
    StoreSums(sums[kVectors - 1], product_.out, row, kLastColumn, last);
  }

 private:
  static constexpr int64_t kWidth = kVectors * kFloatLanes;
  static constexpr int64_t kLastColumn = kWidth - kFloatLanes;

  template <int kRows>
  static HWY_INLINE void Accumulate(const float* const (&a)[kRows], int64_t k, const float* b,
                                    Floats (&sums)[kVectors][kRows]) {
    Floats weights[kVectors];
    TROUPE_UNROLLED
    for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(FloatTag(), b + v * kFloatLanes);
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      const Floats x = Splat(a[r][k]);
      TROUPE_UNROLLED
      for (int v = 0; v < kVectors; ++v) sums[v][r] = hn::MulAdd(x, weights[v], sums[v][r]);
    }
  }

  const PanelProduct& product_;
  Lookahead lookahead_;
};

// Each output is a dot product of its own, whose lanes are added up at the end.
template <int kColumns>
class DotTiles {
 public:
  static constexpr int kFullRows = 4;

  HWY_INLINE explicit DotTiles(const PanelProduct& product) : product_(product) {}

  template <int kRows>
  HWY_INLINE void Compute(const float* const (&a)[kRows], int64_t row) {
    Floats dots[kRows][kColumns];
    TROUPE_UNROLLED
    for (int i = 0; i < kRows * kColumns; ++i) dots[i / kColumns][i % kColumns] = Splat(0);

    const float* b = product_.panel;
    for (int64_t run = 0; run < product_.runs; ++run) {
      const int64_t offset = product_.a.run_offsets[run];
      ForEachVector(product_.run_size, [&](int64_t k, auto lanes) TROUPE_VECTOR_LAMBDA {
        TROUPE_UNROLLED
        for (int r = 0; r < kRows; ++r) {
          const Floats x = lanes.Load(a[r] + offset + k);
          TROUPE_UNROLLED
          for (int c = 0; c < kColumns; ++c) {
            dots[r][c] = hn::MulAdd(x, hn::Load(FloatTag(), b + c * kFloatLanes), dots[r][c]);
          }
        }
        b += kColumns * kFloatLanes;
      });
    }

    const FirstLanes lanes(kColumns);
    const Floats bias = LoadBias(product_.out, 0, lanes);
    Floats sums[kRows];
    TROUPE_UNROLLED
    for (int r = 0; r < kRows; ++r) sums[r] = hn::Add(bias, Totals(dots[r]));
    StoreSums(sums, product_.out, row, 0, lanes);
  }

 private:
  // Lane c is the sum of dots[c].
  static HWY_INLINE Floats Totals(const Floats (&dots)[kColumns]) {
    const FloatTag d;
    Floats totals = hn::SumOfLanes(d, dots[0]);
    TROUPE_UNROLLED
    for (int c = 1; c < kColumns; ++c) {
      totals = hn::IfThenElse(hn::FirstN(d, c), totals, hn::SumOfLanes(d, dots[c]));
    }
    return totals;
  }

  const PanelProduct& product_;
};

// Covers the rows from `row` on with tiles of kRows, then with ever lower ones.
template <int kRows, class Tiles>
HWY_INLINE void CoverRows(Tiles& tiles, RowCursor& cursor, int64_t row, int64_t rows) {
  for (; row + kRows <= rows; row += kRows) {
    const float* starts[kRows];
    cursor.Take(starts);
    tiles.Compute(starts, row);
  }
  if constexpr (kRows > 1) CoverRows<(kRows > 4 ? 4 : kRows / 2)>(tiles, cursor, row, rows);
}

// Picks the Tiles<width> for a width of at most kWidth.
template <template <int> class Tiles, int kWidth>
HWY_NOINLINE void MultiplyWith(const PanelProduct& product, int64_t width) {
  if constexpr (kWidth > 1) {
    if (width < kWidth) return MultiplyWith<Tiles, kWidth - 1>(product, width);
  }
  Tiles<kWidth> tiles(product);
  RowCursor cursor(product.a, product.first_row);
  CoverRows<Tiles<kWidth>::kFullRows>(tiles, cursor, 0, product.rows);
}

void MultiplyByBroadcasts(const PanelProduct& product) {
  MultiplyWith<BroadcastTiles, kMaxVectors>(product, DivideUp(product.columns, kFloatLanes));
}

void MultiplyByDots(const PanelProduct& product) {
  MultiplyWith<DotTiles, kMaxDotColumns>(product, product.columns);
}

void CopyRows(const float* b, int64_t stride, int64_t depth, int64_t columns, float* panel) {
  for (int64_t k = 0; k < depth; ++k) {
    ForEachVector(columns, [&](int64_t c, auto lanes) TROUPE_VECTOR_LAMBDA {
      hn::Store(lanes.Load(b + k * stride + c), FloatTag(), panel);
      panel += kFloatLanes;
    });
  }
}

// Transposes four floats, from `k` on, of each of four columns.
HWY_INLINE void InterleaveSquare(const float* const* columns, int64_t k, int64_t width, float* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) to[i / 4 * width + i % 4] = columns[i % 4][k + i / 4];
#else
  const hn::Full128<float> d;
  const auto load = [&](int c) TROUPE_VECTOR_LAMBDA { return hn::LoadU(d, columns[c] + k); };
  const auto low02 = hn::InterleaveLower(d, load(0), load(2));
  const auto low13 = hn::InterleaveLower(d, load(1), load(3));
  const auto high02 = hn::InterleaveUpper(d, load(0), load(2));
  const auto high13 = hn::InterleaveUpper(d, load(1), load(3));
  hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + width);
  hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * width);
  hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * width);
#endif
}

void Interleave(const float* const* columns, int64_t count, int64_t depth, int64_t width,
                float* packed) {
  constexpr int64_t kDepthAtOnce = 32;  // Keeps what is being written in the first-level cache.
  for (int64_t first = 0; first < depth; first += kDepthAtOnce) {
    const int64_t end = std::min(first + kDepthAtOnce, depth);
    for (int64_t c = 0; c < count; c += 4) {
      int64_t k = first;
      for (; c + 4 <= count && k + 4 <= end; k += 4) {
        InterleaveSquare(columns + c, k, width, packed + k * width + c);
      }
      for (; k < end; ++k) {
        for (int64_t i = c; i < std::min(c + 4, count); ++i) packed[k * width + i] = columns[i][k];
      }
    }
  }
}

const GemmTiles* TargetGemmTiles() {
  static constexpr GemmTiles kTiles = {.lanes = kFloatLanes,
                                       .multiply = MultiplyByBroadcasts,
                                       .max_vectors = kMaxVectors,
                                       .multiply_by_dots = MultiplyByDots,
                                       .max_dot_columns = kMaxDotColumns,
                                       .copy_rows = CopyRows,
                                       .interleave = Interleave};
  return &kTiles;
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(TargetGemmTiles);

const GemmTiles& GemmTiles::For(Isa isa) { return *TROUPE_FOR_ISA(isa, TargetGemmTiles)(); }

}  // namespace troupe::simd
#endif
