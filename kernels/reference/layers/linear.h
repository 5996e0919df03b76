// The reference products, for operators that are defined through them.
#ifndef TROUPE_KERNELS_REFERENCE_LAYERS_LINEAR_H_
#define TROUPE_KERNELS_REFERENCE_LAYERS_LINEAR_H_

#include "absl/status/status.h"
#include "troupe/attributes.h"
#include "troupe/context.h"
#include "troupe/tensor.h"

namespace troupe::reference {

inline const Tensor* InputOrNull(const KernelContext& context, int operand) {
  return context.has_input(operand) ? &context.input(operand) : nullptr;
}

// Conv with these attributes. `bias` may be null.
absl::Status ConvolveWithBias(Context& context, const Attributes& attributes, const Tensor& x,
                              const Tensor& w, const Tensor* bias, Tensor& output);

// Conv (without a bias) and MatMul, with the attributes of `context`. All three tensors must have
// the same dtype.
absl::Status ConvolveInto(KernelContext& context, const Tensor& x, const Tensor& w, Tensor& output);
absl::Status MultiplyInto(KernelContext& context, const Tensor& a, const Tensor& b, Tensor& output);

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_LAYERS_LINEAR_H_
