// Elementary functions of float vectors, within a few units in the last place. NaN gives NaN, and
// an infinity gives the function's limit. Each lane's result depends on that lane alone.
#if defined(TROUPE_KERNELS_SIMD_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_SIMD_VECTOR_MATH_INL_H_
#undef TROUPE_KERNELS_SIMD_VECTOR_MATH_INL_H_
#else
#define TROUPE_KERNELS_SIMD_VECTOR_MATH_INL_H_
#endif

#include <cmath>
#include <cstdint>
#include <limits>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Returns `value` in every lane of a vector of the first argument's type.
template <class V>
HWY_INLINE V Like(V, float value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// AtLeast and AtMost are Max and Min that preserve a NaN in `x`. x86's instructions do that for
// free, since they return their second operand if either is NaN.
inline constexpr bool kExtremesKeepNaN =
    HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;
template <class V>
HWY_INLINE V AtLeast(V x, V low) {
  return kExtremesKeepNaN ? hn::Max(low, x) : hn::IfThenElse(hn::Lt(x, low), low, x);
}
template <class V>
HWY_INLINE V AtMost(V x, V high) {
  return kExtremesKeepNaN ? hn::Min(high, x) : hn::IfThenElse(hn::Gt(x, high), high, x);
}
template <class V>
HWY_INLINE V Clamped(V x, V low, V high) {
  return AtMost(AtLeast(x, low), high);
}

// Max and Min that keep a NaN in either operand.
template <class V>
HWY_INLINE V Greatest(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), AtLeast(a, b), b);
}
template <class V>
HWY_INLINE V Least(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), AtMost(a, b), b);
}

namespace detail {

// Evaluates a polynomial whose coefficients start with the constant term. Pairs of terms are
// computed independently, which halves the chain of dependent operations.
template <class V, class... Rest>
HWY_INLINE V Polynomial(V x, float first, float second, Rest... rest) {
  const V pair = hn::MulAdd(x, Like(x, second), Like(x, first));
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return hn::MulAdd(hn::Mul(x, x), Like(x, rest...), pair);
  } else {
    return hn::MulAdd(hn::Mul(x, x), Polynomial(x, rest...), pair);
  }
}

// The same by Horner's rule, which has the fewest operations but the longest chain.
template <class V, class... Rest>
HWY_INLINE V Horner(V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Like(x, first);
  } else {
    return hn::MulAdd(x, Horner(x, rest...), Like(x, first));
  }
}

inline constexpr float kLog2OfE = 1.44269504f;
// The logarithm of 2 in two parts; the first times any exponent is exact.
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;

// Adding this to a small number rounds it to an integer n, and leaves n + 127 in the lowest bits.
inline constexpr float kExponentRounder = 0x1.8p23f + 127;

// Returns 2^n, given n + kExponentRounder, for n in [-126, 127].
template <class V>
HWY_INLINE V PowerOfTwo(V rounded) {
  const hn::DFromV<V> d;
  return hn::BitCast(d,
                     hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), rounded)));
}

// Returns the m for which exp(x) = 2^n * (1 + m), and sets `rounded` to n + kExponentRounder.
template <class V>
HWY_INLINE V SplitExp(V x, V& rounded) {
  rounded = hn::MulAdd(x, Like(x, kLog2OfE), Like(x, kExponentRounder));
  const V n = hn::Sub(rounded, Like(x, kExponentRounder));
  const V r = hn::NegMulAdd(n, Like(x, kLn2Low), hn::NegMulAdd(n, Like(x, kLn2High), x));
  // A minimax fit of (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2.
  const V p =
      Polynomial(r, 0.49999997f, 0.166665435f, 0.0416672006f, 0.00836654101f, 0.0013882526f);
  return hn::MulAdd(hn::Mul(r, r), p, r);
}

// log(erfc(t)) for t in [0, 10]. It is a minimax fit up to where erf rounds to 1. Beyond that it is
// not accurate, but keeps falling, so its exponential stays negligible.
template <class V>
HWY_INLINE V LogErfc(V t) {
  return hn::Mul(t, Polynomial(t, -1.12837923f, -0.636616051f, -0.102819197f, 0.0193407089f,
                               -0.000239894027f, -0.00122154178f, 0.00036828639f, -3.868145e-05f));
}

// Returns the m for which 2^t = scale * m, for t in [-126, 127]. It is quicker than SplitExp, but
// less accurate for large t, whose rounding error shows in the result. Use it where such terms are
// negligible.
template <class V>
HWY_INLINE V SplitPowerOfTwo(V t, V& scale) {
  const V rounded = hn::Add(t, Like(t, kExponentRounder));
  scale = PowerOfTwo(rounded);
  // A minimax fit for |r| <= 1 / 2.
  const V r = hn::Sub(t, hn::Sub(rounded, Like(t, kExponentRounder)));
  return Horner(r, 1.f, 0.693147004f, 0.240222424f, 0.0555073395f, 0.00967151299f, 0.00132647099f);
}

// Returns x / (1 + 2^t). For a very large t it gives zero, even if x is infinite.
template <class V>
HWY_INLINE V Gated(V x, V t) {
  V scale;
  const V m = SplitPowerOfTwo(AtLeast(t, Like(t, -30)), scale);
  return hn::IfThenZeroElse(hn::Gt(t, Like(t, 125)), hn::Div(x, hn::MulAdd(m, scale, Like(t, 1))));
}

// Returns sin(x - half_periods * pi), negated if `flips` is odd. That argument must be within pi /
// 2 of zero.
template <class V>
HWY_INLINE V SineNear(V x, V half_periods, V flips) {
  // Pi is split into parts with so few bits that their products with `half_periods` are exact.
  for (const float part : {0x1.92p1f, 0x1.fb4p-11f, 0x1.444p-23f, 0x1.68cp-38f}) {
    x = hn::NegMulAdd(half_periods, Like(x, part), x);
  }
  const V square = hn::Mul(x, x);
  const V series = Horner(square, -0.166666597f, 0.00833306648f, -0.000198096037f, 2.60578349e-6f);
  const hn::DFromV<V> d;
  const auto sign = hn::ShiftLeft<31>(hn::ConvertTo(hn::RebindToSigned<decltype(d)>(), flips));
  return hn::Xor(hn::MulAdd(hn::Mul(x, square), series, x), hn::BitCast(d, sign));
}

// Returns `quick`, except in lanes where x is too large for SineNear. Those get `exact(x)`.
template <class V>
HWY_INLINE V UnlessFar(V x, V quick, float (*exact)(float)) {
  const hn::DFromV<V> d;
  const auto far = hn::Gt(hn::Abs(x), Like(x, 8192));
  if (HWY_LIKELY(hn::AllFalse(d, far))) return quick;
  HWY_ALIGN float lanes[hn::MaxLanes(hn::DFromV<V>())];
  hn::Store(x, d, lanes);
  for (float& lane : lanes) lane = exact(lane);
  return hn::IfThenElse(far, hn::Load(d, lanes), quick);
}

}  // namespace detail

template <class V>
HWY_INLINE V Exp(V x) {
  V rounded;
  const V m = detail::SplitExp(Clamped(x, Like(x, -104), Like(x, 89)), rounded);
  // 2^n is applied in two steps, since it may be out of range when the result is not.
  const V rounder = Like(x, detail::kExponentRounder);
  const V n = hn::Sub(rounded, rounder);
  const V half = hn::MulAdd(n, Like(x, 0.5f), rounder);
  const V rest = hn::Sub(rounded, hn::Sub(half, rounder));
  const V scale = detail::PowerOfTwo(half);
  return hn::Mul(hn::MulAdd(m, scale, scale), detail::PowerOfTwo(rest));
}

// A quicker Exp for x <= 0. It gives zero in place of subnormal numbers, which are slow to work on.
template <class V>
HWY_INLINE V ExpOfNegative(V x) {
  V rounded;
  const V m = detail::SplitExp(x, rounded);
  const V scale = detail::PowerOfTwo(rounded);
  return hn::IfThenZeroElse(hn::Lt(x, Like(x, -87.3f)), hn::MulAdd(m, scale, scale));
}

// exp(x) - 1 for x <= 0, accurate near zero too.
template <class V>
HWY_INLINE V Expm1OfNegative(V x) {
  V rounded;
  const V m = detail::SplitExp(AtLeast(x, Like(x, -20)), rounded);
  const V scale = detail::PowerOfTwo(rounded);
  return hn::MulAdd(m, scale, hn::Sub(scale, Like(x, 1)));
}

template <class V>
HWY_INLINE V Log(V x) {
  using Limits = std::numeric_limits<float>;
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  const hn::RebindToSigned<decltype(d)> di;
  const auto subnormal = hn::Lt(x, Like(x, Limits::min()));
  const auto bits = hn::BitCast(du, hn::IfThenElse(subnormal, hn::Mul(x, Like(x, 0x1p23f)), x));

  // x = 2^n * m, with m between sqrt(1/2) and sqrt(2).
  const auto root_half = hn::BitCast(du, Like(x, 0.707106781f));
  const auto above = hn::Sub(bits, root_half);
  const V m = hn::BitCast(d, hn::Add(hn::And(above, hn::Set(du, 0x7FFFFF)), root_half));
  const V n = hn::Sub(hn::ConvertTo(d, hn::ShiftRight<23>(hn::BitCast(di, above))),
                      hn::IfThenElseZero(subnormal, Like(x, 23)));

  // log(m) = 2 * atanh(s), by its series.
  const V s = hn::Div(hn::Sub(m, Like(x, 1)), hn::Add(m, Like(x, 1)));
  const V series = detail::Polynomial(hn::Mul(s, s), 2.f, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9);
  V y = hn::MulAdd(s, series, hn::Mul(n, Like(x, detail::kLn2Low)));
  y = hn::MulAdd(n, Like(x, detail::kLn2High), y);

  y = hn::IfThenElse(hn::Lt(x, Like(x, Limits::infinity())), y, x);
  y = hn::IfThenElse(hn::Lt(x, Like(x, 0)), Like(x, Limits::quiet_NaN()), y);
  return hn::IfThenElse(hn::Eq(x, Like(x, 0)), Like(x, -Limits::infinity()), y);
}

template <class V>
HWY_INLINE V Sin(V x) {
  const V periods = hn::Round(hn::Mul(x, Like(x, 0.318309886f)));
  return detail::UnlessFar(x, detail::SineNear(x, periods, periods), sinf);
}

template <class V>
HWY_INLINE V Cos(V x) {
  const V half = Like(x, 0.5f);
  const V periods = hn::Round(hn::MulAdd(x, Like(x, 0.318309886f), half));
  return detail::UnlessFar(x, detail::SineNear(x, hn::Sub(periods, half), periods), cosf);
}

// For very negative x, where the result is close to zero, the relative error grows to 5e-6.
template <class V>
HWY_INLINE V Sigmoid(V x) {
  return detail::Gated(Like(x, 1), hn::Mul(x, Like(x, -detail::kLog2OfE)));
}

template <class V>
HWY_INLINE V Tanh(V x) {
  const V m = Expm1OfNegative(hn::Mul(hn::Abs(x), Like(x, -2)));
  return hn::CopySign(hn::Div(m, hn::Add(m, Like(x, 2))), x);
}

template <class V>
HWY_INLINE V Erf(V x) {
  return hn::CopySign(Expm1OfNegative(detail::LogErfc(AtMost(hn::Abs(x), Like(x, 10)))), x);
}

// For very negative x, where the result is close to zero, the absolute error is small but the
// relative error is not.
template <class V>
HWY_INLINE V Gelu(V x) {
  const V distance = hn::Abs(x);
  // The base-2 logarithm of the normal distribution's tail. It is a minimax fit, weighted by its
  // effect on the result.
  const V log_tail =
      detail::Horner(distance, -1.f, -1.15111172f, -0.459136248f, -0.0527529456f, 0.00747755729f,
                     -0.000479470647f, -3.61828024e-05f, 6.46724038e-06f);
  V scale;
  const V m = detail::SplitPowerOfTwo(log_tail, scale);
  const V shortfall = hn::Mul(hn::Mul(distance, scale), m);
  return hn::Sub(AtLeast(x, Like(x, 0)),
                 hn::IfThenElseZero(hn::Lt(distance, Like(x, 6)), shortfall));
}

// Gelu's approximation by tanh, where (1 + tanh(u)) / 2 = sigmoid(2 * u).
template <class V>
HWY_INLINE V GeluTanh(V x) {
  constexpr float kSlope = -2 * 0.797884561f * detail::kLog2OfE;
  const V factor = detail::Polynomial(hn::Mul(x, x), kSlope, kSlope * 0.044715f);
  return detail::Gated(x, hn::Mul(x, factor));
}

template <class V>
HWY_INLINE V Swish(V x, V alpha) {
  return detail::Gated(x, hn::Mul(x, hn::Mul(alpha, Like(x, -detail::kLog2OfE))));
}

template <class V>
HWY_INLINE V HardSigmoid(V x, V alpha, V beta) {
  return Clamped(hn::MulAdd(x, alpha, beta), Like(x, 0), Like(x, 1));
}

template <class V>
HWY_INLINE V HardSwish(V x) {
  return hn::Mul(AtLeast(x, Like(x, -3)), HardSigmoid(x, Like(x, 1.f / 6), Like(x, 0.5f)));
}

template <class V>
HWY_INLINE V LeakyRelu(V x, V slope) {
  return hn::IfThenElse(hn::Lt(x, Like(x, 0)), hn::Mul(x, slope), x);
}

template <class V>
HWY_INLINE V Elu(V x, V alpha) {
  const V below = hn::Mul(alpha, Expm1OfNegative(AtMost(x, Like(x, 0))));
  return hn::IfThenElse(hn::Lt(x, Like(x, 0)), below, x);
}

template <class V>
HWY_INLINE V Softplus(V x) {
  const V e = ExpOfNegative(hn::Or(x, Like(x, -0.f)));
  const V sum = hn::Add(Like(x, 1), e);
  const V lost = hn::Sub(e, hn::Sub(sum, Like(x, 1)));  // The part of e that rounding the sum lost.
  return hn::Add(AtLeast(x, Like(x, 0)), hn::Add(Log(sum), hn::Div(lost, sum)));
}

// With e = exp(x), tanh(softplus(x)) = e * (e + 2) / (e * (e + 2) + 2).
template <class V>
HWY_INLINE V Mish(V x) {
  const V e = Exp(AtMost(x, Like(x, 20)));
  const V n = hn::Mul(e, hn::Add(e, Like(x, 2)));
  return hn::Mul(AtLeast(x, Like(x, -104)), hn::Div(n, hn::Add(n, Like(x, 2))));
}

}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TROUPE_KERNELS_SIMD_VECTOR_MATH_INL_H_
