#ifndef TROUPE_KERNELS_SIMD_BOUND_BY_H_
#define TROUPE_KERNELS_SIMD_BOUND_BY_H_

#include <memory>
#include <utility>

#include "kernels/kernel.h"

namespace troupe::simd {

// A kernel whose Bind is `bind(node)`. It keeps alive whatever that function holds.
template <class BindFunction>
std::unique_ptr<Kernel> KernelBoundBy(BindFunction bind) {
  class BoundBy final : public Kernel {
   public:
    explicit BoundBy(BindFunction bind) : bind_(std::move(bind)) {}
    absl::StatusOr<std::unique_ptr<BoundKernel>> Bind(const NodeView& node) const override {
      return std::unique_ptr<BoundKernel>(bind_(node));
    }

   private:
    BindFunction bind_;
  };
  return std::make_unique<BoundBy>(std::move(bind));
}

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_BOUND_BY_H_
