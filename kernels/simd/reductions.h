#ifndef TROUPE_KERNELS_SIMD_REDUCTIONS_H_
#define TROUPE_KERNELS_SIMD_REDUCTIONS_H_

#include <cstdint>
#include <memory>

#include "kernels/kernel.h"
#include "kernels/reduction_axes.h"

namespace troupe::simd {

enum class Reduction : uint8_t { kSum, kMean, kMax, kMin };

// Reduces the middle axis of the first operand, which holds float32 and is not empty.
std::unique_ptr<BoundKernel> BindReduction(Isa isa, Reduction reduction, const AroundAxis& shape);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_REDUCTIONS_H_
