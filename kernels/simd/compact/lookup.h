#ifndef TROUPE_KERNELS_SIMD_COMPACT_LOOKUP_H_
#define TROUPE_KERNELS_SIMD_COMPACT_LOOKUP_H_

#include <cstddef>
#include <memory>

#include "kernels/common/kernel.h"
#include "kernels/simd/compact/format.h"

namespace troupe::simd {

// A DequantizeBlocks with `rows`, which are the columns of a packed matrix. `format` and `packed`
// must outlive the result.
std::unique_ptr<BoundKernel> BindCompactLookup(Isa isa, const CompactFormat& format,
                                               const std::byte* packed);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_COMPACT_LOOKUP_H_
