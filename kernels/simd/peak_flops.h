#ifndef TROUPE_KERNELS_SIMD_PEAK_FLOPS_H_
#define TROUPE_KERNELS_SIMD_PEAK_FLOPS_H_

#include "kernels/common/isa.h"

namespace troupe::simd {

// Measures, in about 20 ms, how many float32 operations one core does in a nanosecond when it does
// nothing but multiply and add in registers.
double MeasureArithmeticLimit(Isa isa);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_PEAK_FLOPS_H_
