#include "kernels/reduction_axes.h"

namespace troupe {

AxisSubset AxisSubset::Of(const Shape& shape, uint32_t mask) {
  AxisSubset subset;
  bool merges = false;
  int64_t stride = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; stride *= shape[axis--]) {
    if (shape[axis] == 1) continue;
    const bool included = (mask >> axis & 1) != 0;
    if (included && merges) {
      subset.sizes[subset.rank - 1] *= shape[axis];
    } else if (included) {
      subset.sizes[subset.rank] = shape[axis];
      subset.strides[subset.rank++] = stride;
    }
    if (included) subset.count *= shape[axis];
    merges = included;
  }
  return subset;
}

int64_t AxisSubset::Offset(int64_t index) const {
  int64_t offset = 0;
  for (int axis = 0; index > 0; index /= sizes[axis++]) {
    offset += index % sizes[axis] * strides[axis];
  }
  return offset;
}

}  // namespace troupe
