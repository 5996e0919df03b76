// The activation functions that unary operators, fused layers and recurrent cells share.
#ifndef TROUPE_KERNELS_REFERENCE_ACTIVATIONS_H_
#define TROUPE_KERNELS_REFERENCE_ACTIVATIONS_H_

#include <cmath>
#include <numbers>

#include "kernels/reference/wide.h"

namespace troupe::reference {

inline double SigmoidOf(double x) { return 1 / (1 + std::exp(-x)); }
inline double SoftplusOf(double x) { return Larger(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
inline double LeakyReluOf(double x, double alpha) { return x < 0 ? alpha * x : x; }
inline double EluOf(double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }
inline double HardSigmoidOf(double x, double alpha, double beta) {
  return Smaller(Larger(alpha * x + beta, 0.0), 1.0);
}

// Returns x * gate, except that a gate of zero gives zero even for an infinite x.
inline double GatedBy(double x, double gate) { return gate == 0 ? 0 : x * gate; }

inline double HardSwishOf(double x) { return GatedBy(x, HardSigmoidOf(x, 1.0 / 6, 0.5)); }
inline double SwishOf(double x, double alpha) { return GatedBy(x, SigmoidOf(alpha * x)); }
inline double GeluOf(double x) { return GatedBy(x, std::erfc(-x / std::numbers::sqrt2) / 2); }
inline double TanhGeluOf(double x) {
  const double u = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return GatedBy(x, SigmoidOf(2 * u));
}

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_ACTIVATIONS_H_
