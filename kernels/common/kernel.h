// How an operator's work is prepared, in two steps: *pack* once, from attributes and constants, and
// *bind* for each set of shapes. Both results are immutable and shared by all runs.
//
// A kernel's bits must not depend on where ParallelFor cuts its ranges. Operands may be aligned to
// no more than their element size, and may end at an unmapped page.
#ifndef TROUPE_KERNELS_COMMON_KERNEL_H_
#define TROUPE_KERNELS_COMMON_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graph/ir/node_view.h"
#include "graph/ir/op_def.h"
#include "kernels/common/isa.h"
#include "troupe/context.h"

namespace troupe {

class BoundKernel {
 public:
  virtual ~BoundKernel() = default;

  // Not called if every output is empty.
  virtual absl::Status Run(KernelContext& context) const = 0;

  size_t scratch_bytes = 0;
  // Operands whose bytes the first output may take, if they are as many.
  uint32_t in_place_operands = 0;
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  // All shapes are known, and so are the values of the operator's shape operands; other constants
  // may not be. It may run before each firing, so it should be quick. The result may point into
  // `this`. Null leaves these shapes to the reference kernel, which a kernel that packed operands
  // cannot do.
  virtual absl::StatusOr<std::unique_ptr<BoundKernel>> Bind(const NodeView& node) const = 0;

  // Constants that the kernel has its own copy of. In Run they have a shape and no elements.
  uint32_t packed_operands = 0;
};

// The node being packed. Dtypes are known; dimensions may not be. Constants last only for the call.
class PackContext : public NodeView {
 public:
  using Weights = std::shared_ptr<const std::byte>;

  Isa isa() const { return isa_; }

  // `bytes` of memory, 64-byte aligned, that `fill` has written from the constant `operands`.
  // Kernels that give the same constants and `layout` share one copy, so `layout` must name all
  // else that the contents depend on, apart from isa().
  virtual absl::StatusOr<Weights> Pack(uint32_t operands, std::string_view layout, size_t bytes,
                                       absl::FunctionRef<void(std::byte*)> fill) = 0;

 protected:
  PackContext(NodeView node, Isa isa) : NodeView(std::move(node)), isa_(isa) {}
  ~PackContext() = default;

 private:
  Isa isa_;
};

// The fastest kernel for a node that is neither a stage nor a view.
absl::StatusOr<std::unique_ptr<Kernel>> PackKernel(PackContext& context);

// Binds `kernel`, or the reference kernel if it declines.
absl::StatusOr<std::unique_ptr<BoundKernel>> BindKernel(const Kernel& kernel, const NodeView& node);

// The plain loops that define the operator, or a custom operator's own function.
absl::StatusOr<std::unique_ptr<BoundKernel>> BindReferenceKernel(const NodeView& node);

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_KERNEL_H_
