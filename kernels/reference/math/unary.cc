#include <algorithm>
#include <cmath>
#include <cstddef>

#include "absl/functional/function_ref.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/reference/activations.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

template <class Wide>
absl::Status MapChunks(KernelContext& context, double element_ns,
                       absl::FunctionRef<void(absl::Span<Wide>)> map) {
  context.ParallelFor(context.input(0).size(), element_ns, [&](int64_t begin, int64_t end) {
    Wide chunk[kWideChunk];
    for (int64_t first = begin; first < end; first += kWideChunk) {
      const int64_t count = std::min(kWideChunk, end - first);
      Widen(context.input(0), first, 1, count, chunk);
      map(absl::MakeSpan(chunk, count));
      Narrow(chunk, count, context.output(0), first);
    }
  });
  return absl::OkStatus();
}

template <class Wide, class Function>
absl::Status MapWide(KernelContext& context, double element_ns, Function function) {
  return MapChunks<Wide>(context, element_ns, [&](absl::Span<Wide> chunk) {
    for (Wide& x : chunk) x = function(x);
  });
}

template <auto function>
absl::Status MapNumbers(KernelContext& context) {
  return VisitWide(context.input(0).dtype(),
                   [&]<class Wide>(Wide) { return MapWide<Wide>(context, 1, function); });
}

template <auto function>
absl::Status MapBits(KernelContext& context) {
  return MapWide<int64_t>(context, 1, function);
}

// `function` takes x, and then the attributes alpha and beta if it needs them.
template <auto function>
absl::Status MapFloats(KernelContext& context) {
  constexpr bool kHasBeta = std::invocable<decltype(function), double, double, double>;
  constexpr bool kHasAlpha = kHasBeta || std::invocable<decltype(function), double, double>;
  const double alpha = kHasAlpha ? attr::kAlpha.Of(context) : 0;
  const double beta = kHasBeta ? attr::kBeta.Of(context) : 0;
  return MapWide<double>(context, 8, [=](double x) -> double {
    if constexpr (std::invocable<decltype(function), double>) {
      return function(x);
    } else if constexpr (std::invocable<decltype(function), double, double>) {
      return function(x, alpha);
    } else {
      return function(x, alpha, beta);
    }
  });
}

absl::Status RunGelu(KernelContext& context) {
  const bool by_tanh = attr::kApproximate.Of(context) == "tanh";
  return by_tanh ? MapFloats<TanhGeluOf>(context) : MapFloats<GeluOf>(context);
}

absl::Status RunClamp(KernelContext& context) {
  const DType dtype = context.input(0).dtype();
  return VisitWide(dtype, [&]<class Wide>(Wide) {
    const auto bound = [&](FloatKey key) {
      return std::clamp(Converted<Wide>(key.Of(context)), LeastOf<Wide>(dtype),
                        GreatestOf<Wide>(dtype));
    };
    return MapWide<Wide>(context, 1, [low = bound(attr::kMin), high = bound(attr::kMax)](Wide x) {
      return Smaller(Larger(x, low), high);
    });
  });
}

absl::Status RunBitCast(KernelContext& context) {
  const Tensor& x = context.input(0);
  std::copy_n(x.data<std::byte>(), x.size_bytes(), context.output(0).mutable_data<std::byte>());
  return absl::OkStatus();
}

// Rounds by arithmetic, since nearbyint would follow the host's rounding mode.
double RoundToEven(double x) {
  return std::isfinite(x) ? std::copysign(x - std::remainder(x, 1.0), x) : x;
}

#define TROUPE_OF_X(expression) MapFloats<[](double x) { return expression; }>

constexpr Entry kUnaryKernels[] = {
    {OpId::kAbs, MapNumbers<[](auto x) { return Magnitude(x); }>, kTakesHalves},
    {OpId::kNeg, MapNumbers<[](auto x) { return Negated(x); }>, kTakesHalves},
    {OpId::kSign, MapNumbers<[](auto x) { return Signum(x); }>, kTakesHalves},
    {OpId::kSquare, MapNumbers<[](auto x) { return Times(x, x); }>, kTakesHalves},
    {OpId::kRelu, MapNumbers<[](auto x) { return IsNegative(x) ? 0 : x; }>, kTakesHalves},
    {OpId::kCast, MapNumbers<[](auto x) { return x; }>, kTakesHalves},
    {OpId::kBitCast, RunBitCast, kTakesHalves},
    {OpId::kClamp, RunClamp, kTakesHalves},
    {OpId::kNot, MapBits<[](int64_t x) { return x == 0; }>},
    {OpId::kBitwiseNot, MapBits<[](int64_t x) { return ~x; }>},
    {OpId::kIsNaN, TROUPE_OF_X(std::isnan(x)), kTakesHalves},
    {OpId::kIsInf, TROUPE_OF_X(std::isinf(x)), kTakesHalves},
    {OpId::kFloor, TROUPE_OF_X(std::floor(x)), kTakesHalves},
    {OpId::kCeil, TROUPE_OF_X(std::ceil(x)), kTakesHalves},
    {OpId::kRound, MapFloats<RoundToEven>, kTakesHalves},
    {OpId::kSqrt, TROUPE_OF_X(std::sqrt(x)), kTakesHalves},
    {OpId::kRsqrt, TROUPE_OF_X(1 / std::sqrt(x)), kTakesHalves},
    {OpId::kReciprocal, TROUPE_OF_X(1 / x), kTakesHalves},
    {OpId::kExp, TROUPE_OF_X(std::exp(x)), kTakesHalves},
    {OpId::kLog, TROUPE_OF_X(std::log(x)), kTakesHalves},
    {OpId::kSin, TROUPE_OF_X(std::sin(x)), kTakesHalves},
    {OpId::kCos, TROUPE_OF_X(std::cos(x)), kTakesHalves},
    {OpId::kTan, TROUPE_OF_X(std::tan(x)), kTakesHalves},
    {OpId::kAsin, TROUPE_OF_X(std::asin(x)), kTakesHalves},
    {OpId::kAcos, TROUPE_OF_X(std::acos(x)), kTakesHalves},
    {OpId::kAtan, TROUPE_OF_X(std::atan(x)), kTakesHalves},
    {OpId::kSinh, TROUPE_OF_X(std::sinh(x)), kTakesHalves},
    {OpId::kCosh, TROUPE_OF_X(std::cosh(x)), kTakesHalves},
    {OpId::kTanh, TROUPE_OF_X(std::tanh(x)), kTakesHalves},
    {OpId::kAsinh, TROUPE_OF_X(std::asinh(x)), kTakesHalves},
    {OpId::kAcosh, TROUPE_OF_X(std::acosh(x)), kTakesHalves},
    {OpId::kAtanh, TROUPE_OF_X(std::atanh(x)), kTakesHalves},
    {OpId::kErf, TROUPE_OF_X(std::erf(x)), kTakesHalves},
    {OpId::kSigmoid, MapFloats<SigmoidOf>, kTakesHalves},
    {OpId::kLeakyRelu, MapFloats<LeakyReluOf>, kTakesHalves},
    {OpId::kElu, MapFloats<EluOf>, kTakesHalves},
    {OpId::kSoftplus, MapFloats<SoftplusOf>, kTakesHalves},
    {OpId::kHardSigmoid, MapFloats<HardSigmoidOf>, kTakesHalves},
    {OpId::kHardSwish, MapFloats<HardSwishOf>, kTakesHalves},
    {OpId::kMish, TROUPE_OF_X(GatedBy(x, std::tanh(SoftplusOf(x)))), kTakesHalves},
    {OpId::kSwish, MapFloats<SwishOf>, kTakesHalves},
    {OpId::kGelu, RunGelu, kTakesHalves},
};

#undef TROUPE_OF_X

}  // namespace

absl::Span<const Entry> UnaryKernels() { return kUnaryKernels; }

}  // namespace troupe::reference
