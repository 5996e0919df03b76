// The activation functions that both unary operators and recurrent cells apply.
#ifndef TROUPE_KERNELS_REFERENCE_ACTIVATIONS_H_
#define TROUPE_KERNELS_REFERENCE_ACTIVATIONS_H_

#include <cmath>

#include "kernels/reference/wide.h"

namespace troupe::reference {

inline double SigmoidOf(double x) { return 1 / (1 + std::exp(-x)); }
inline double SoftplusOf(double x) { return Larger(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
inline double LeakyReluOf(double x, double alpha) { return x < 0 ? alpha * x : x; }
inline double EluOf(double x, double alpha) { return x < 0 ? alpha * std::expm1(x) : x; }
inline double HardSigmoidOf(double x, double alpha, double beta) {
  return Smaller(Larger(alpha * x + beta, 0.0), 1.0);
}

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_ACTIVATIONS_H_
