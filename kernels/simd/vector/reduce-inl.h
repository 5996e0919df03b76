// Folding many floats into one, in an order that depends only on how many there are.
#if defined(TROUPE_KERNELS_SIMD_VECTOR_REDUCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_SIMD_VECTOR_REDUCE_INL_H_
#undef TROUPE_KERNELS_SIMD_VECTOR_REDUCE_INL_H_
#else
#define TROUPE_KERNELS_SIMD_VECTOR_REDUCE_INL_H_
#endif

#include <cstdint>
#include <limits>

#include "hwy/highway.h"
#include "kernels/simd/vector/math-inl.h"
#include "kernels/simd/vector/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {

// A fold has a value that changes nothing, combines two vectors, and combines a vector's lanes.
struct SumFold {
  static constexpr float kNeutral = 0;
  static HWY_INLINE Floats Combine(Floats a, Floats b) { return hn::Add(a, b); }
  static HWY_INLINE Floats Across(Floats v) { return hn::SumOfLanes(FloatTag(), v); }
};

// Quicker than MaxFold, where a NaN shows in the result by another way.
struct PeakFold {
  static constexpr float kNeutral = -std::numeric_limits<float>::infinity();
  static HWY_INLINE Floats Combine(Floats a, Floats b) { return hn::Max(a, b); }
  static HWY_INLINE Floats Across(Floats v) { return hn::MaxOfLanes(FloatTag(), v); }
};

template <bool greatest>
struct ExtremeFold {
  static constexpr float kNeutral = greatest ? PeakFold::kNeutral : -PeakFold::kNeutral;
  static HWY_INLINE Floats Combine(Floats a, Floats b) {
    return greatest ? Greatest(a, b) : Least(a, b);
  }
  static HWY_INLINE Floats Across(Floats v) {
    const FloatTag d;
    if (!hn::AllTrue(d, hn::Eq(v, v))) return Splat(std::numeric_limits<float>::quiet_NaN());
    return greatest ? hn::MaxOfLanes(d, v) : hn::MinOfLanes(d, v);
  }
};
using MaxFold = ExtremeFold<true>;
using MinFold = ExtremeFold<false>;

// Folds `term(i)` for i in [0, count), lane by lane. Four chains hide the latency of each step.
template <class Fold, class Term>
HWY_INLINE Floats FoldVectors(int64_t count, const Term& term) {
  Floats a = Splat(Fold::kNeutral);
  int64_t i = 0;
  if (count >= 4) {
    Floats b = a, c = a, d = a;
    for (; i + 4 <= count; i += 4) {
      a = Fold::Combine(a, term(i));
      b = Fold::Combine(b, term(i + 1));
      c = Fold::Combine(c, term(i + 2));
      d = Fold::Combine(d, term(i + 3));
    }
    a = Fold::Combine(Fold::Combine(a, b), Fold::Combine(c, d));
  }
  for (; i < count; ++i) a = Fold::Combine(a, term(i));
  return a;
}

// Folds `term(index, lanes)`, called as by ForEachVector, over a row. Each lane has the result.
template <class Fold, class Term>
HWY_INLINE Floats FoldRow(int64_t count, const Term& term) {
  const int64_t whole = count / kFloatLanes;
  Floats total = FoldVectors<Fold>(
      whole, [&](int64_t i) TROUPE_VECTOR_LAMBDA { return term(i * kFloatLanes, WholeVector()); });
  if (const PartVector tail = {static_cast<size_t>(count % kFloatLanes)}; tail.count > 0) {
    const Floats last = term(whole * kFloatLanes, tail);
    total = Fold::Combine(total, tail.Filled(last, Splat(Fold::kNeutral)));
  }
  return Fold::Across(total);
}

template <class Fold>
HWY_INLINE Floats FoldRow(const float* row, int64_t count) {
  return FoldRow<Fold>(
      count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA { return lanes.Load(row + i); });
}

// Rows up to this long leave a vector mostly empty. They are better turned into columns, a block
// at a time.
inline constexpr int64_t kTinyRow = 6;
inline constexpr int64_t kTinyRowBlock = 64;

HWY_INLINE void RowsToColumns(const float* from, int64_t rows, int64_t size, float* to) {
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t row = 0; row < rows; ++row) to[i * kTinyRowBlock + row] = from[row * size + i];
  }
}

}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TROUPE_KERNELS_SIMD_VECTOR_REDUCE_INL_H_
