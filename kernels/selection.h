// Chooses the kernel of a node: a SIMD kernel if one accepts it, and otherwise the reference
// kernel.
#ifndef TROUPE_KERNELS_SELECTION_H_
#define TROUPE_KERNELS_SELECTION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "graph/ir/node_view.h"
#include "kernels/common/kernel.h"

namespace troupe {

// Packs the fastest kernel for a node that is neither a stage nor a view.
absl::StatusOr<std::unique_ptr<Kernel>> PackKernel(PackContext& context);

// Binds `kernel`, or the reference kernel if `kernel` declines these shapes.
absl::StatusOr<std::unique_ptr<BoundKernel>> BindKernel(const Kernel& kernel, const NodeView& node);

// Binds the plain loops that define the operator, or a custom operator's own function.
absl::StatusOr<std::unique_ptr<BoundKernel>> BindReferenceKernel(const NodeView& node);

}  // namespace troupe

#endif  // TROUPE_KERNELS_SELECTION_H_
