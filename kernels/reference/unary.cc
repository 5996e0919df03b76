#include <algorithm>
#include <cmath>

#include "absl/functional/function_ref.h"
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
  const double alpha = context.attributes().Float("alpha");
  const double beta = context.attributes().Float("beta");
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
  const bool by_tanh = context.attributes().String("approximate") == "tanh";
  return by_tanh ? MapFloats<TanhGeluOf>(context) : MapFloats<GeluOf>(context);
}

absl::Status RunClamp(KernelContext& context) {
  const DType dtype = context.input(0).dtype();
  return VisitWide(dtype, [&]<class Wide>(Wide) {
    const auto bound = [&](std::string_view name) {
      return std::clamp(Converted<Wide>(context.attributes().Float(name)), LeastOf<Wide>(dtype),
                        GreatestOf<Wide>(dtype));
    };
    return MapWide<Wide>(context, 1, [low = bound("min"), high = bound("max")](Wide x) {
      return Smaller(Larger(x, low), high);
    });
  });
}

constexpr auto kMagnitude = []<class Wide>(Wide x) { return std::signbit(x) ? Negated(x) : x; };
constexpr auto kSignum = []<class Wide>(Wide x) {
  return x > 0 ? Wide{1} : IsNegative(x) ? static_cast<Wide>(-1) : x;
};

// Rounds by arithmetic, since nearbyint would follow the host's rounding mode.
double RoundToEven(double x) {
  return std::isfinite(x) ? std::copysign(x - std::remainder(x, 1.0), x) : x;
}

#define TROUPE_OF_X(expression) MapFloats<[](double x) { return expression; }>

constexpr Entry kUnaryKernels[] = {
    {"Abs", MapNumbers<kMagnitude>, kTakesHalves},
    {"Neg", MapNumbers<[](auto x) { return Negated(x); }>, kTakesHalves},
    {"Sign", MapNumbers<kSignum>, kTakesHalves},
    {"Square", MapNumbers<[](auto x) { return Times(x, x); }>, kTakesHalves},
    {"Relu", MapNumbers<[](auto x) { return IsNegative(x) ? 0 : x; }>, kTakesHalves},
    {"Cast", MapNumbers<[](auto x) { return x; }>, kTakesHalves},
    {"Clamp", RunClamp, kTakesHalves},
    {"Not", MapBits<[](int64_t x) { return x == 0; }>},
    {"BitwiseNot", MapBits<[](int64_t x) { return ~x; }>},
    {"IsNaN", TROUPE_OF_X(std::isnan(x)), kTakesHalves},
    {"IsInf", TROUPE_OF_X(std::isinf(x)), kTakesHalves},
    {"Floor", TROUPE_OF_X(std::floor(x)), kTakesHalves},
    {"Ceil", TROUPE_OF_X(std::ceil(x)), kTakesHalves},
    {"Round", MapFloats<RoundToEven>, kTakesHalves},
    {"Sqrt", TROUPE_OF_X(std::sqrt(x)), kTakesHalves},
    {"Rsqrt", TROUPE_OF_X(1 / std::sqrt(x)), kTakesHalves},
    {"Reciprocal", TROUPE_OF_X(1 / x), kTakesHalves},
    {"Exp", TROUPE_OF_X(std::exp(x)), kTakesHalves},
    {"Log", TROUPE_OF_X(std::log(x)), kTakesHalves},
    {"Sin", TROUPE_OF_X(std::sin(x)), kTakesHalves},
    {"Cos", TROUPE_OF_X(std::cos(x)), kTakesHalves},
    {"Tan", TROUPE_OF_X(std::tan(x)), kTakesHalves},
    {"Asin", TROUPE_OF_X(std::asin(x)), kTakesHalves},
    {"Acos", TROUPE_OF_X(std::acos(x)), kTakesHalves},
    {"Atan", TROUPE_OF_X(std::atan(x)), kTakesHalves},
    {"Sinh", TROUPE_OF_X(std::sinh(x)), kTakesHalves},
    {"Cosh", TROUPE_OF_X(std::cosh(x)), kTakesHalves},
    {"Tanh", TROUPE_OF_X(std::tanh(x)), kTakesHalves},
    {"Asinh", TROUPE_OF_X(std::asinh(x)), kTakesHalves},
    {"Acosh", TROUPE_OF_X(std::acosh(x)), kTakesHalves},
    {"Atanh", TROUPE_OF_X(std::atanh(x)), kTakesHalves},
    {"Erf", TROUPE_OF_X(std::erf(x)), kTakesHalves},
    {"Sigmoid", MapFloats<SigmoidOf>, kTakesHalves},
    {"LeakyRelu", MapFloats<LeakyReluOf>, kTakesHalves},
    {"Elu", MapFloats<EluOf>, kTakesHalves},
    {"Softplus", MapFloats<SoftplusOf>, kTakesHalves},
    {"HardSigmoid", MapFloats<HardSigmoidOf>, kTakesHalves},
    {"HardSwish", MapFloats<HardSwishOf>, kTakesHalves},
    {"Mish", TROUPE_OF_X(GatedBy(x, std::tanh(SoftplusOf(x)))), kTakesHalves},
    {"Swish", MapFloats<SwishOf>, kTakesHalves},
    {"Gelu", RunGelu, kTakesHalves},
};

#undef TROUPE_OF_X

}  // namespace

absl::Span<const Entry> UnaryKernels() { return kUnaryKernels; }

}  // namespace troupe::reference
