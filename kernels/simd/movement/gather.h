#ifndef TROUPE_KERNELS_SIMD_MOVEMENT_GATHER_H_
#define TROUPE_KERNELS_SIMD_MOVEMENT_GATHER_H_

#include <cstddef>
#include <cstdint>

namespace troupe::simd {

// Copies rows `indices[0]` to `indices[count - 1]` of `table` to consecutive rows of `to`.
using GatherRows = void (*)(const std::byte* table, const int64_t* indices, int64_t count,
                            int64_t row_bytes, std::byte* to);

GatherRows ChooseRowGatherer(int64_t row_bytes);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_MOVEMENT_GATHER_H_
