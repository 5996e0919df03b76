#include "kernels/simd/elementwise/elementwise.h"
#include "kernels/simd/vector/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/elementwise/unary.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/elementwise/elementwise-inl.h"
#include "kernels/simd/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats Magnitude(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats Negated(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats Squared(Floats x) { return hn::Mul(x, x); }
HWY_INLINE Floats RoundedDown(Floats x) { return hn::Floor(x); }
HWY_INLINE Floats RoundedUp(Floats x) { return hn::Ceil(x); }
HWY_INLINE Floats Rounded(Floats x) { return hn::Round(x); }
HWY_INLINE Floats SignOf(Floats x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), Splat(0)), hn::CopySign(Splat(1), x), x);
}
HWY_INLINE Floats Root(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats Inverse(Floats x) { return hn::Div(Splat(1), x); }
HWY_INLINE Floats InverseRoot(Floats x) { return Inverse(Root(x)); }
HWY_INLINE Floats Rectified(Floats x) { return AtLeast(x, Splat(0)); }
HWY_INLINE Ints IsNotANumber(Floats x) { return Truth(hn::Not(hn::Eq(x, x))); }
HWY_INLINE Ints IsFalse(Ints x) { return Truth(hn::Not(IsTrue(x))); }

HWY_INLINE Floats IntToFloat(Ints x) { return hn::ConvertTo(FloatTag(), x); }
HWY_INLINE Ints BoolToInt(Ints x) { return Truth(IsTrue(x)); }
HWY_INLINE Floats BoolToFloat(Ints x) { return IntToFloat(BoolToInt(x)); }
HWY_INLINE Ints Widened(Ints x) { return x; }
// Highway saturates, but leaves NaN to the CPU.
HWY_INLINE Ints FloatToInt(Floats x) {
  return hn::ConvertTo(IntTag(), hn::IfThenElseZero(hn::Eq(x, x), x));
}
HWY_INLINE Ints FloatToByte(Floats x) { return FloatToInt(Clamped(x, Splat(0), Splat(255))); }

// Highway's own conversions do not keep infinities, or round, on every target.
HWY_INLINE Floats HalfToFloat(Ints bits) {
  const IntTag d;
  const Ints magnitude = hn::And(bits, hn::Set(d, 0x7fff));
  const Ints rebias = hn::IfThenElse(hn::Lt(magnitude, hn::Set(d, 0x7c00)), hn::Set(d, 112 << 23),
                                     hn::Set(d, 224 << 23));
  const Ints normal = hn::Add(hn::ShiftLeft<13>(magnitude), rebias);
  const Ints subnormal = hn::BitCast(IntTag(), hn::Mul(IntToFloat(magnitude), Splat(0x1p-24f)));
  const Ints sign = hn::ShiftLeft<31>(hn::ShiftRight<15>(bits));
  return hn::BitCast(FloatTag(), hn::Or(sign, hn::IfThenElse(hn::Lt(magnitude, hn::Set(d, 0x400)),
                                                             subnormal, normal)));
}

HWY_INLINE Ints FloatToHalf(Floats x) {
  const IntTag d;
  const Floats size = hn::Min(hn::Abs(x), Splat(0x1p16f));  // Which becomes infinity.
  const Ints bits = hn::BitCast(d, size);
  const Ints is_odd = hn::And(hn::ShiftRight<13>(bits), hn::Set(d, 1));
  const Ints normal =
      hn::ShiftRight<13>(hn::Add(hn::Add(bits, is_odd), hn::Set(d, 0xfff - (112 << 23))));
  // Next to a half, a float's last place is a subnormal float16's.
  const Ints subnormal = hn::And(hn::BitCast(d, hn::Add(size, Splat(0.5f))), hn::Set(d, 0x7ff));
  const Ints number = hn::IfThenElse(hn::Lt(bits, hn::Set(d, 113 << 23)), subnormal, normal);
  const Ints magnitude =
      hn::IfThenElse(hn::RebindMask(d, hn::Eq(x, x)), number, hn::Set(d, 0x7e00));
  return hn::Or(magnitude, hn::And(hn::ShiftRight<16>(hn::BitCast(d, x)), hn::Set(d, 0x8000)));
}

template <auto function>
constexpr MapFunction OfFloats(std::string_view op, double vector_ns = kLightNs,
                               std::string_view first = "", std::string_view second = "") {
  return Map<function, float, float>(op, vector_ns, first, second);
}

absl::Span<const MapFunction> UnaryTable() {
  static constexpr MapFunction kMaps[] = {
      OfFloats<Magnitude>("Abs"),
      OfFloats<Negated>("Neg"),
      OfFloats<Squared>("Square"),
      OfFloats<RoundedDown>("Floor"),
      OfFloats<RoundedUp>("Ceil"),
      OfFloats<Rounded>("Round"),
      OfFloats<SignOf>("Sign"),
      OfFloats<Rectified>("Relu"),
      OfFloats<Clamped<Floats>>("Clamp", kLightNs, "min", "max"),
      OfFloats<LeakyRelu<Floats>>("LeakyRelu", kLightNs, "alpha"),
      OfFloats<HardSigmoid<Floats>>("HardSigmoid", kLightNs, "alpha", "beta"),
      OfFloats<HardSwish<Floats>>("HardSwish"),
      OfFloats<Root>("Sqrt", kHeavyNs),
      OfFloats<InverseRoot>("Rsqrt", kHeavyNs),
      OfFloats<Inverse>("Reciprocal"),
      OfFloats<Exp<Floats>>("Exp", kHeavyNs),
      OfFloats<Log<Floats>>("Log", kHeavyNs),
      OfFloats<Sin<Floats>>("Sin", kHeavyNs),
      OfFloats<Cos<Floats>>("Cos", kHeavyNs),
      OfFloats<Erf<Floats>>("Erf", kHeavyNs),
      OfFloats<Tanh<Floats>>("Tanh", kHeavyNs),
      OfFloats<Sigmoid<Floats>>("Sigmoid", kHeavyNs),
      OfFloats<Elu<Floats>>("Elu", kHeavyNs, "alpha"),
      OfFloats<Swish<Floats>>("Swish", kHeavyNs, "alpha"),
      OfFloats<Gelu<Floats>>("Gelu", kHeavyNs),
      OfFloats<GeluTanh<Floats>>(kTanhGeluMap, kHeavyNs),
      OfFloats<Softplus<Floats>>("Softplus", 2 * kHeavyNs),
      OfFloats<Mish<Floats>>("Mish", 2 * kHeavyNs),
      Map<IsNotANumber, bool, float>("IsNaN"),
      Map<IsFalse, bool, bool>("Not"),
      Map<BoolToFloat, float, bool>("Cast"),
      Map<BoolToInt, int32_t, bool>("Cast"),
      Map<IntToFloat, float, uint8_t>("Cast"),
      Map<IntToFloat, float, int32_t>("Cast"),
      Map<HalfToFloat, float, Float16>("Cast"),
      Map<FloatToHalf, Float16, float>("Cast"),
      Map<FloatToInt, int32_t, float>("Cast"),
      Map<FloatToByte, uint8_t, float>("Cast"),
      Map<Widened, int32_t, uint8_t>("Cast"),
  };
  return kMaps;
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(UnaryTable);

absl::Span<const MapFunction> UnaryMaps(Isa isa) { return TROUPE_FOR_ISA(isa, UnaryTable)(); }

}  // namespace troupe::simd
#endif  // HWY_ONCE
