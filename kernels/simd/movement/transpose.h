#ifndef TROUPE_KERNELS_SIMD_MOVEMENT_TRANSPOSE_H_
#define TROUPE_KERNELS_SIMD_MOVEMENT_TRANSPOSE_H_

#include <cstdint>
#include <memory>

#include "kernels/common/kernel.h"
#include "kernels/simd/movement/strided_copy.h"

namespace troupe::simd {

// Copies a box from the first operand to the first output in tiles. Null unless source and target
// are contiguous along different axes, and those are long enough to fill vectors.
std::unique_ptr<BoundKernel> BindTiledTranspose(const CopyBox& box, int64_t element_size, Isa isa);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_MOVEMENT_TRANSPOSE_H_
