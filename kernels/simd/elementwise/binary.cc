#include "kernels/simd/elementwise/elementwise.h"
#include "kernels/simd/vector/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/elementwise/binary.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/elementwise/elementwise-inl.h"
#include "kernels/simd/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

template <class V>
HWY_INLINE V Sum(V a, V b) {
  return hn::Add(a, b);
}
template <class V>
HWY_INLINE V Difference(V a, V b) {
  return hn::Sub(a, b);
}
HWY_INLINE Floats Product(Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats Quotient(Floats a, Floats b) { return hn::Div(a, b); }
HWY_INLINE Floats SquaredDifference(Floats a, Floats b) {
  return hn::Mul(hn::Sub(a, b), hn::Sub(a, b));
}

template <class V>
HWY_INLINE Ints IsEqual(V a, V b) {
  return Truth(hn::Eq(a, b));
}
template <class V>
HWY_INLINE Ints IsUnequal(V a, V b) {
  return Truth(hn::Not(hn::Eq(a, b)));
}
template <class V>
HWY_INLINE Ints IsLess(V a, V b) {
  return Truth(hn::Lt(a, b));
}
template <class V>
HWY_INLINE Ints IsGreater(V a, V b) {
  return Truth(hn::Gt(a, b));
}
HWY_INLINE Ints IsAtMost(Floats a, Floats b) { return Truth(hn::Le(a, b)); }
HWY_INLINE Ints IsAtLeast(Floats a, Floats b) { return Truth(hn::Ge(a, b)); }

HWY_INLINE Ints Both(Ints a, Ints b) { return Truth(hn::And(IsTrue(a), IsTrue(b))); }
HWY_INLINE Ints Either(Ints a, Ints b) { return Truth(IsTrue(hn::Or(a, b))); }

HWY_INLINE Floats Selected(Ints condition, Floats a, Floats b) {
  return hn::IfThenElse(hn::RebindMask(FloatTag(), IsTrue(condition)), a, b);
}

absl::Span<const MapFunction> BinaryTable() {
  static constexpr MapFunction kMaps[] = {
      Map<Sum<Floats>, float, float, float>("Add"),
      Map<Difference<Floats>, float, float, float>("Sub"),
      Map<Product, float, float, float>("Mul"),
      Map<Quotient, float, float, float>("Div"),
      Map<Least<Floats>, float, float, float>("Min"),
      Map<Greatest<Floats>, float, float, float>("Max"),
      Map<SquaredDifference, float, float, float>("SquaredDifference"),
      Map<LeakyRelu<Floats>, float, float, float>("PRelu"),
      Map<Sum<Ints>, int32_t, int32_t, int32_t>("Add"),
      Map<Difference<Ints>, int32_t, int32_t, int32_t>("Sub"),
      Map<IsEqual<Floats>, bool, float, float>("Equal"),
      Map<IsUnequal<Floats>, bool, float, float>("NotEqual"),
      Map<IsLess<Floats>, bool, float, float>("Less"),
      Map<IsGreater<Floats>, bool, float, float>("Greater"),
      Map<IsAtMost, bool, float, float>("LessEqual"),
      Map<IsAtLeast, bool, float, float>("GreaterEqual"),
      Map<IsEqual<Ints>, bool, int32_t, int32_t>("Equal"),
      Map<IsUnequal<Ints>, bool, int32_t, int32_t>("NotEqual"),
      Map<IsLess<Ints>, bool, int32_t, int32_t>("Less"),
      Map<IsGreater<Ints>, bool, int32_t, int32_t>("Greater"),
      Map<Both, bool, bool, bool>("And"),
      Map<Either, bool, bool, bool>("Or"),
      Map<Selected, float, bool, float, float>("Select"),
  };
  return kMaps;
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(BinaryTable);

absl::Span<const MapFunction> BinaryMaps(Isa isa) { return TROUPE_FOR_ISA(isa, BinaryTable)(); }

}  // namespace troupe::simd
#endif  // HWY_ONCE
