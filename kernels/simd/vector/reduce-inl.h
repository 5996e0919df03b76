// Reduces many floats to one. The order of operations depends only on how many there are, so
// results are reproducible.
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

// A reducer has a neutral value, a way to combine two vectors, and a way to combine the lanes of
// one.
struct SumReducer {
  static constexpr float kNeutral = 0;
  static HWY_INLINE Floats Combine(Floats a, Floats b) { return hn::Add(a, b); }
  static HWY_INLINE Floats Across(Floats v) { return hn::SumOfLanes(FloatTag(), v); }
};

// A maximum that may lose a NaN, and is quicker than MaxReducer. It suits softmax, where a NaN
// reaches the result anyway.
struct PeakReducer {
  static constexpr float kNeutral = -std::numeric_limits<float>::infinity();
  static HWY_INLINE Floats Combine(Floats a, Floats b) { return hn::Max(a, b); }
  static HWY_INLINE Floats Across(Floats v) { return hn::MaxOfLanes(FloatTag(), v); }
};

template <bool greatest>
struct ExtremeReducer {
  static constexpr float kNeutral = greatest ? PeakReducer::kNeutral : -PeakReducer::kNeutral;
  static HWY_INLINE Floats Combine(Floats a, Floats b) {
    return greatest ? Greatest(a, b) : Least(a, b);
  }
  static HWY_INLINE Floats Across(Floats v) {
    const FloatTag d;
    if (!hn::AllTrue(d, hn::Eq(v, v))) return Splat(std::numeric_limits<float>::quiet_NaN());
    return greatest ? hn::MaxOfLanes(d, v) : hn::MinOfLanes(d, v);
  }
};
using MaxReducer = ExtremeReducer<true>;
using MinReducer = ExtremeReducer<false>;

// Reduces `term(i)` for i in [0, count), lane by lane. Four independent chains hide the latency of
// each step.
template <class Reducer, class Term>
HWY_INLINE Floats ReduceVectors(int64_t count, const Term& term) {
  Floats a = Splat(Reducer::kNeutral);
  int64_t i = 0;
  if (count >= 4) {
    Floats b = a, c = a, d = a;
    for (; i + 4 <= count; i += 4) {
      a = Reducer::Combine(a, term(i));
      b = Reducer::Combine(b, term(i + 1));
      c = Reducer::Combine(c, term(i + 2));
      d = Reducer::Combine(d, term(i + 3));
    }
    a = Reducer::Combine(Reducer::Combine(a, b), Reducer::Combine(c, d));
  }
  for (; i < count; ++i) a = Reducer::Combine(a, term(i));
  return a;
}

// Reduces `term(index, lanes)`, called as by ForEachVector, over a row. Every lane of the result
// has the total.
template <class Reducer, class Term>
HWY_INLINE Floats ReduceRow(int64_t count, const Term& term) {
  const int64_t whole = count / kFloatLanes;
  Floats total = ReduceVectors<Reducer>(
      whole, [&](int64_t i) TROUPE_VECTOR_LAMBDA { return term(i * kFloatLanes, WholeVector()); });
  if (const PartVector tail = {static_cast<size_t>(count % kFloatLanes)}; tail.count > 0) {
    const Floats last = term(whole * kFloatLanes, tail);
    total = Reducer::Combine(total, tail.Filled(last, Splat(Reducer::kNeutral)));
  }
  return Reducer::Across(total);
}

template <class Reducer>
HWY_INLINE Floats ReduceRow(const float* row, int64_t count) {
  return ReduceRow<Reducer>(
      count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA { return lanes.Load(row + i); });
}

// Rows up to this long would leave a vector mostly empty. It is quicker to transpose a block of
// them and work on columns.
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
