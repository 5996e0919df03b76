#include "graph/passes/editing/axis_order.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ops/movement/movement.h"

namespace troupe {
namespace {

// Neighbouring axes of a Reshape's operand that become neighbouring axes of its result.
struct AxisGroup {
  AxisOrder from;
  AxisOrder to;
};

// Matches axes from the back of `rest`. Whenever some axes of `from` surely hold as many elements
// as some of `to`, it moves them to `groups`. It stops where that cannot be proved.
void SplitOffGroups(const Dims& from, const Dims& to, AxisGroup& rest,
                    std::vector<AxisGroup>& groups) {
  while (!rest.from.empty() && !rest.to.empty()) {
    auto i = rest.from.end();
    auto j = rest.to.end();
    Dim taken = from[*--i];
    Dim given = to[*--j];
    while (!SurelyEqual(taken, given)) {
      if (!taken.is_constant() || !given.is_constant()) return;
      if (taken.size() < given.size()) {
        if (i == rest.from.begin()) return;
        taken = ops::DimProduct(taken, from[*--i]);
      } else {
        if (j == rest.to.begin()) return;
        given = ops::DimProduct(given, to[*--j]);
      }
    }
    groups.push_back({{i, rest.from.end()}, {j, rest.to.end()}});
    rest.from.erase(i, rest.from.end());
    rest.to.erase(j, rest.to.end());
  }
}

// Splits a Reshape into the smallest groups that can be proved independent. Axes of size 1 are in
// no group. The axes that cannot be matched from either end form one group together.
std::vector<AxisGroup> GroupReshapedAxes(const Dims& from, const Dims& to) {
  AxisGroup rest = {WithoutUnitAxes(NaturalOrder(from.size()), from),
                    WithoutUnitAxes(NaturalOrder(to.size()), to)};
  std::vector<AxisGroup> groups;
  SplitOffGroups(from, to, rest, groups);
  std::reverse(rest.from.begin(), rest.from.end());
  std::reverse(rest.to.begin(), rest.to.end());
  SplitOffGroups(from, to, rest, groups);
  if (!rest.from.empty() || !rest.to.empty()) groups.push_back(std::move(rest));
  for (AxisGroup& group : groups) {
    std::sort(group.from.begin(), group.from.end());
    std::sort(group.to.begin(), group.to.end());
  }
  return groups;
}

}  // namespace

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

bool HasAxis(absl::Span<const int64_t> axes, int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

AxisOrder CompleteOrder(AxisOrder order, int64_t rank) {
  if (order.empty()) return NaturalOrder(rank);
  const int64_t highest = *std::max_element(order.begin(), order.end());
  const auto place = [&](int64_t axis) { return std::find(order.begin(), order.end(), axis); };
  for (int64_t axis = highest + 1; axis < rank; ++axis) order.insert(place(axis - 1) + 1, axis);
  for (int64_t axis = highest - 1; axis >= 0; --axis) {
    if (!HasAxis(order, axis)) order.insert(axis == 0 ? order.begin() : place(axis + 1), axis);
  }
  return order;
}

std::optional<ReshapeOrders> OrdersForReshape(const Dims& from, const Dims& to, AxisOrder held) {
  const std::vector<AxisGroup> groups = GroupReshapedAxes(from, to);
  const AxisOrder moving = WithoutUnitAxes(held, from);
  AxisGroup all;
  for (size_t count = 0; count < groups.size(); ++count) {
    if (all.from.size() == moving.size()) return std::nullopt;
    const auto next = moving.begin() + std::ssize(all.from);
    const AxisGroup& group = *std::find_if(
        groups.begin(), groups.end(), [&](const AxisGroup& g) { return HasAxis(g.from, *next); });
    if (!std::is_permutation(group.from.begin(), group.from.end(), next)) return std::nullopt;
    all.from.insert(all.from.end(), group.from.begin(), group.from.end());
    all.to.insert(all.to.end(), group.to.begin(), group.to.end());
  }
  auto sorted = all.from.begin();
  for (int64_t& axis : held) {
    if (from[axis].size() != 1) axis = *sorted++;
  }
  return ReshapeOrders{std::move(held), CompleteOrder(std::move(all.to), std::ssize(to))};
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
