// Orders in which a tensor's axes may lie in memory, and how a Reshape behaves under them.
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

// Extends an order of some axes to all `rank` of them. A missing axis is put just before the axis
// with the next higher number, so that an image which gains a spatial axis stays channels-last.
AxisOrder CompleteOrder(AxisOrder order, int64_t rank);

// Orders of a Reshape's operand and result in which both have their elements in the same places.
struct ReshapeOrders {
  AxisOrder from;
  AxisOrder to;
};

// Finds orders in which a Reshape of an operand that is held in order `held` moves no elements.
// That is possible if the axes that it merges are neighbours in `held`. The operand's order is then
// `held` itself, unless those neighbours are out of sequence, as in a channel shuffle.
std::optional<ReshapeOrders> OrdersForReshape(const Dims& from, const Dims& to, AxisOrder held);

// A constant shape that makes a Reshape with `copy_zeros` change dimensions `from` into `to`, if
// there is one. It can have a 0 for a size that stays in place, and one -1.
std::optional<std::vector<int64_t>> ConstantShapeBetween(const Dims& from, const Dims& to);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_EDITING_AXIS_ORDER_H_
