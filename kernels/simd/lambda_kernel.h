#ifndef TROUPE_KERNELS_SIMD_LAMBDA_KERNEL_H_
#define TROUPE_KERNELS_SIMD_LAMBDA_KERNEL_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "kernels/common/kernel.h"

namespace troupe::simd {

// Makes a Kernel whose Bind calls `bind(node)`. The kernel owns `bind`, so what that captures stays
// alive as long as the kernel.
template <class BindFunction>
std::unique_ptr<Kernel> KernelBoundBy(BindFunction bind, uint32_t packed_operands = 0) {
  class BoundBy final : public Kernel {
   public:
    explicit BoundBy(BindFunction bind) : bind_(std::move(bind)) {}
    absl::StatusOr<std::unique_ptr<BoundKernel>> Bind(const NodeView& node) const override {
      return std::unique_ptr<BoundKernel>(bind_(node));
    }

   private:
    BindFunction bind_;
  };
  auto kernel = std::make_unique<BoundBy>(std::move(bind));
  kernel->packed_operands = packed_operands;
  return kernel;
}

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_LAMBDA_KERNEL_H_
