// The kernels that move data have nothing to pack, so each is only a bind function. They are never
// called for strings, or for an empty operand or result. Returning null leaves the node to its
// reference kernel.
#ifndef TROUPE_KERNELS_SIMD_MOVEMENT_MOVEMENT_H_
#define TROUPE_KERNELS_SIMD_MOVEMENT_MOVEMENT_H_

#include <memory>

#include "kernels/common/kernel.h"

namespace troupe::simd {

std::unique_ptr<BoundKernel> BindGather(const NodeView& node, Isa isa);
std::unique_ptr<BoundKernel> BindGatherElements(const NodeView& node, Isa isa);
std::unique_ptr<BoundKernel> BindResize(const NodeView& node, Isa isa);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_MOVEMENT_MOVEMENT_H_
