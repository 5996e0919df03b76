#include "graph/passes/axis_order.h"

#include <algorithm>
#include <numeric>

#include "graph/dims.h"

namespace troupe {

AxisOrder NaturalOrder(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

bool IsNatural(absl::Span<const int64_t> order) {
  return std::is_sorted(order.begin(), order.end());
}

AxisOrder Inverse(absl::Span<const int64_t> order) {
  AxisOrder places(order.size());
  for (int64_t place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  return places;
}

AxisOrder WithoutUnitAxes(absl::Span<const int64_t> order, const Dims& dims) {
  AxisOrder rest;
  for (const int64_t axis : order) {
    if (dims[axis].size() != 1) rest.push_back(axis);
  }
  return rest;
}

std::optional<std::vector<int64_t>> ConstantShapeBetween(const Dims& from, const Dims& to) {
  std::vector<int64_t> shape;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const Dim& dim = to[axis];
    if (dim.size() == 0) return std::nullopt;
    const bool copied = dim.is_named() && axis < from.size() && SurelyEqual(from[axis], dim);
    shape.push_back(copied ? 0 : dim.size());
  }
  if (std::count(shape.begin(), shape.end(), -1) > 1) return std::nullopt;
  return shape;
}

}  // namespace troupe
