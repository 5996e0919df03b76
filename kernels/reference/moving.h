// Moving elements of any dtype, strings included.
#ifndef TROUPE_KERNELS_REFERENCE_MOVING_H_
#define TROUPE_KERNELS_REFERENCE_MOVING_H_

#include <cstdint>

#include "absl/types/span.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "troupe/context.h"

namespace troupe::reference {

// Copies `count` elements, `step` apart in `from`, to consecutive places in `to`.
void CopyElements(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index,
                  int64_t count, int64_t step = 1);

// Zeros, or empty strings.
void ClearElements(Tensor& to, int64_t index, int64_t count);

// Moves `index` to the next one within `shape`, in row-major order. False once it wraps around.
bool StepThrough(absl::Span<const int64_t> shape, absl::Span<int64_t> index);

// The elements of a short int32 or int64 operand; none if it was left out.
AxisNumbers ListOperand(const KernelContext& context, int index);

// An attribute that names an axis of the first operand, as one that is not negative.
int AxisAttribute(const KernelContext& context, IntKey key = attr::kAxis);

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_MOVING_H_
