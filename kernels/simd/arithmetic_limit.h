#ifndef TROUPE_KERNELS_SIMD_ARITHMETIC_LIMIT_H_
#define TROUPE_KERNELS_SIMD_ARITHMETIC_LIMIT_H_

#include "kernels/isa.h"

namespace troupe::simd {

// Measures, in about 20 ms, how many float32 operations one core does in a nanosecond when it does
// nothing but multiply and add in registers.
double MeasureArithmeticLimit(Isa isa);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_ARITHMETIC_LIMIT_H_
