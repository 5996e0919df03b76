#include "kernels/common/axes.h"

#include "graph/base/dims.h"

namespace troupe {

AxisNumbers RowMajorStrides(absl::Span<const int64_t> shape) {
  AxisNumbers strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  return strides;
}

AroundAxes::AroundAxes(absl::Span<const int64_t> shape, size_t begin, size_t end)
    : outer(Product(shape.first(begin))),
      size(Product(shape.subspan(begin, end - begin))),
      inner(Product(shape.subspan(end))) {}

uint32_t MaskOfAxes(absl::Span<const int64_t> axes, size_t rank) {
  uint32_t mask = 0;
  for (const int64_t axis : axes) mask |= 1u << PositiveAxis(axis, rank);
  return mask;
}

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
