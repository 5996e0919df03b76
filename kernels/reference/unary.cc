#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/functional/function_ref.h"
#include "kernels/reference/activations.h"
#include "kernels/reference/families.h"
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

// x * gate, where a closed gate stops an infinity too.
double GatedBy(double x, double gate) { return gate == 0 ? 0 : x * gate; }

double ExactGelu(double x) { return GatedBy(x, std::erfc(-x / std::numbers::sqrt2) / 2); }
double TanhGelu(double x) {
  const double u = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return GatedBy(x, SigmoidOf(2 * u));
}

absl::Status RunGelu(KernelContext& context) {
  const bool by_tanh = context.attributes().String("approximate") == "tanh";
  return by_tanh ? MapFloats<TanhGelu>(context) : MapFloats<ExactGelu>(context);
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
    {"Abs", MapNumbers<kMagnitude>, true},
    {"Neg", MapNumbers<[](auto x) { return Negated(x); }>, true},
    {"Sign", MapNumbers<kSignum>, true},
    {"Square", MapNumbers<[](auto x) { return Times(x, x); }>, true},
    {"Relu", MapNumbers<[](auto x) { return IsNegative(x) ? 0 : x; }>, true},
    {"Cast", MapNumbers<[](auto x) { return x; }>, true},
    {"Clamp", RunClamp, true},
    {"Not", MapBits<[](int64_t x) { return x == 0; }>},
    {"BitwiseNot", MapBits<[](int64_t x) { return ~x; }>},
    {"IsNaN", TROUPE_OF_X(std::isnan(x)), true},
    {"IsInf", TROUPE_OF_X(std::isinf(x)), true},
    {"Floor", TROUPE_OF_X(std::floor(x)), true},
    {"Ceil", TROUPE_OF_X(std::ceil(x)), true},
    {"Round", MapFloats<RoundToEven>, true},
    {"Sqrt", TROUPE_OF_X(std::sqrt(x)), true},
    {"Rsqrt", TROUPE_OF_X(1 / std::sqrt(x)), true},
    {"Reciprocal", TROUPE_OF_X(1 / x), true},
    {"Exp", TROUPE_OF_X(std::exp(x)), true},
    {"Log", TROUPE_OF_X(std::log(x)), true},
    {"Sin", TROUPE_OF_X(std::sin(x)), true},
    {"Cos", TROUPE_OF_X(std::cos(x)), true},
    {"Tan", TROUPE_OF_X(std::tan(x)), true},
    {"Asin", TROUPE_OF_X(std::asin(x)), true},
    {"Acos", TROUPE_OF_X(std::acos(x)), true},
    {"Atan", TROUPE_OF_X(std::atan(x)), true},
    {"Sinh", TROUPE_OF_X(std::sinh(x)), true},
    {"Cosh", TROUPE_OF_X(std::cosh(x)), true},
    {"Tanh", TROUPE_OF_X(std::tanh(x)), true},
    {"Asinh", TROUPE_OF_X(std::asinh(x)), true},
    {"Acosh", TROUPE_OF_X(std::acosh(x)), true},
    {"Atanh", TROUPE_OF_X(std::atanh(x)), true},
    {"Erf", TROUPE_OF_X(std::erf(x)), true},
    {"Sigmoid", MapFloats<SigmoidOf>, true},
    {"LeakyRelu", MapFloats<LeakyReluOf>, true},
    {"Elu", MapFloats<EluOf>, true},
    {"Softplus", MapFloats<SoftplusOf>, true},
    {"HardSigmoid", MapFloats<HardSigmoidOf>, true},
    {"HardSwish", TROUPE_OF_X(GatedBy(x, HardSigmoidOf(x, 1.0 / 6, 0.5))), true},
    {"Mish", TROUPE_OF_X(GatedBy(x, std::tanh(SoftplusOf(x)))), true},
    {"Swish", MapFloats<[](double x, double alpha) { return GatedBy(x, SigmoidOf(alpha * x)); }>,
     true},
    {"Gelu", RunGelu, true},
};

#undef TROUPE_OF_X

}  // namespace

absl::Span<const Entry> UnaryKernels() { return kUnaryKernels; }

}  // namespace troupe::reference
