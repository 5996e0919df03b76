// Steps of the reference kernels on quantised tensors.
#ifndef TROUPE_KERNELS_REFERENCE_QUANTIZATION_H_
#define TROUPE_KERNELS_REFERENCE_QUANTIZATION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/context.h"

namespace troupe::reference {

// Scales or zero points: none, one, one for each index along an axis, or one for each element.
class Spread {
 public:
  Spread(const Tensor& values, const Shape& over, int64_t axis, double fallback);

  // The value for element `index`.
  double operator[](int64_t index) const;

 private:
  Tensor values_;
  double fallback_;
  int64_t run_ = 1;  // How many elements in a row share a value.
};

template <class T>
Tensor Borrowed(absl::Span<const T> values) {
  return Tensor::Wrap({std::ssize(values)}, values.data());
}

// No tensor if the operand was left out.
Tensor OperandOrNone(const KernelContext& context, int index);

void QuantizeInto(const Tensor& x, const Spread& scales, const Spread& zero_points, bool ties_away,
                  Tensor& output);

// The product of operands 0 and 1 less their zero points, exactly, as float64: a Conv if the node
// has groups, and otherwise a MatMul.
absl::StatusOr<Tensor> CenteredProduct(KernelContext& context, const Spread& first_zeros,
                                       const Spread& second_zeros);

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_QUANTIZATION_H_
