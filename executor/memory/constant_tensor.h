// Tensors that an executor keeps from run to run: constants and fallbacks. They reach stages,
// subgraphs and outputs like any other, and so carry a mark, which all their views share.
#ifndef TROUPE_EXECUTOR_MEMORY_CONSTANT_TENSOR_H_
#define TROUPE_EXECUTOR_MEMORY_CONSTANT_TENSOR_H_

#include "troupe/tensor.h"

namespace troupe {

Tensor MarkConstant(const Tensor& owned);

// If so, a caller must get a copy.
bool IsConstant(const Tensor& tensor);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_MEMORY_CONSTANT_TENSOR_H_
