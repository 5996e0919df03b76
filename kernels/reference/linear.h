// The reference products, for operators that are defined through them.
#ifndef TROUPE_KERNELS_REFERENCE_LINEAR_H_
#define TROUPE_KERNELS_REFERENCE_LINEAR_H_

#include "absl/status/status.h"
#include "troupe/context.h"
#include "troupe/tensor.h"

namespace troupe::reference {

// Conv (without a bias) and MatMul, with the attributes of `context`. All three tensors must have
// the same dtype.
absl::Status ConvolveInto(KernelContext& context, const Tensor& x, const Tensor& w, Tensor& output);
absl::Status MultiplyInto(KernelContext& context, const Tensor& a, const Tensor& b, Tensor& output);

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_LINEAR_H_
