// Reading operands that are indices, or that may have been left out.
#ifndef TROUPE_KERNELS_COMMON_OPERANDS_H_
#define TROUPE_KERNELS_COMMON_OPERANDS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/base/status.h"
#include "graph/ir/node_view.h"
#include "troupe/context.h"

namespace troupe {

// Element `i` of an int32 or int64 tensor.
inline int64_t IndexAt(const Tensor& indices, int64_t i) {
  return indices.dtype() == DType::kInt32 ? indices.data<int32_t>()[i] : indices.data<int64_t>()[i];
}

// `index` in [-size, size) as one in [0, size).
inline absl::StatusOr<int64_t> ResolveIndex(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    return Invalid("index ", index, " is out of range for a dimension of ", size);
  }
  return index < 0 ? index + size : index;
}

inline const float* FloatsOrNull(const KernelContext& context, int operand) {
  return context.has_input(operand) ? context.input(operand).data<float>() : nullptr;
}

// The elements of a shape operand, when binding.
inline std::vector<int64_t> ListOrEmpty(const NodeView& node, int operand) {
  return node.ints(operand).value_or(std::vector<int64_t>());
}

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_OPERANDS_H_
