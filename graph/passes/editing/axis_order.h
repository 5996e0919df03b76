// The order in which a tensor's axes lie in memory, and shapes that hold for any order.
#ifndef TROUPE_GRAPH_PASSES_EDITING_AXIS_ORDER_H_
#define TROUPE_GRAPH_PASSES_EDITING_AXIS_ORDER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "troupe/type.h"

namespace troupe {

// The axes of a value, outermost in memory first. An NCHW image held channels-last has {0, 2, 3,
// 1}.
using AxisOrder = std::vector<int64_t>;

AxisOrder NaturalOrder(size_t rank);
bool IsNatural(absl::Span<const int64_t> order);

// For each axis, its place in `order`.
AxisOrder Inverse(absl::Span<const int64_t> order);

// items[order[0]], items[order[1]] and so on.
template <class List>
List Reordered(const List& items, absl::Span<const int64_t> order) {
  List reordered;
  for (const int64_t axis : order) reordered.push_back(items[axis]);
  return reordered;
}

// `order` without the axes of size 1, whose places make no difference to memory.
AxisOrder WithoutUnitAxes(absl::Span<const int64_t> order, const Dims& dims);

bool HasAxis(absl::Span<const int64_t> axes, int64_t axis);

// Completes an order of some of `rank` axes. Each of the rest goes before the axis that follows it,
// so that an image which gains a spatial axis stays channels-last.
AxisOrder CompleteOrder(AxisOrder order, int64_t rank);

// Orders of a Reshape's operand and result in which both have their elements in the same places.
struct ReshapeOrders {
  AxisOrder from;
  AxisOrder to;
};

// A Reshape can split and merge axes wherever they lie, if those that it merges lie together in
// `held`. The operand's order is `held` too, unless they lie together but out of order, as in a
// channel shuffle.
std::optional<ReshapeOrders> OrdersForReshape(const Dims& from, const Dims& to, AxisOrder held);

// The constant with which a Reshape that copies zeros turns `from` into `to`, if there is one.
std::optional<std::vector<int64_t>> ConstantShapeBetween(const Dims& from, const Dims& to);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_EDITING_AXIS_ORDER_H_
