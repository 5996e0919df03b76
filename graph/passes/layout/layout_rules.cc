#include "graph/passes/layout/layout_rules.h"

#include <algorithm>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/quantization.h"
#include "graph/ops/movement/regions.h"

namespace troupe {
namespace {

// A rule adapts `moved` to the new order of axes. `moved` starts as a copy of the node, with its
// output in the same order as its operands. The rule returns false if the node cannot be reordered.
using LayoutRule = bool (*)(const NodeView& node, ReorderedNode& moved);

// Axes that inference has validated, counted from the front.
std::vector<int64_t> FromTheFront(absl::Span<const int64_t> axes, int64_t rank) {
  std::vector<int64_t> positive;
  for (const int64_t axis : axes) positive.push_back((axis % rank + rank) % rank);
  return positive;
}

std::vector<int64_t> PlacesOf(absl::Span<const int64_t> axes, const AxisOrder& order) {
  return Reordered(Inverse(order), FromTheFront(axes, std::ssize(order)));
}

// The order of the remaining axes, renumbered, after `axes` have been removed.
AxisOrder DropAxes(const AxisOrder& order, absl::Span<const int64_t> axes) {
  const std::vector<int64_t> dropped = FromTheFront(axes, std::ssize(order));
  AxisOrder rest;
  for (const int64_t axis : order) {
    if (HasAxis(dropped, axis)) continue;
    rest.push_back(axis - std::count_if(dropped.begin(), dropped.end(),
                                        [axis](int64_t other) { return other < axis; }));
  }
  return rest;
}

bool KeepAsItIs(const NodeView& /*node*/, ReorderedNode& /*moved*/) { return true; }

bool ReorderAxis(const NodeView& node, ReorderedNode& moved) {
  moved.attributes.Set({attr::kAxis, PlacesOf({attr::kAxis.Of(node)}, moved.input_order)[0]});
  return true;
}

bool ReorderSoftmax(const NodeView& node, ReorderedNode& moved) {
  // Softmax is fastest along the last axis, so one that is there already must stay there.
  const int64_t last = std::ssize(moved.input_order) - 1;
  const bool was_last = FromTheFront({attr::kAxis.Of(node)}, last + 1)[0] == last;
  return ReorderAxis(node, moved) && (!was_last || attr::kAxis.Of(moved) == last);
}

bool ReorderArgExtreme(const NodeView& node, ReorderedNode& moved) {
  if (!attr::kKeepDims.Of(node)) {
    moved.output_order = DropAxes(moved.input_order, {attr::kAxis.Of(node)});
  }
  return ReorderAxis(node, moved);
}

bool ReorderGather(const NodeView& node, ReorderedNode& moved) {
  const std::optional<Dims>& indices = node.input(1).dims;
  if (!indices || indices->size() > 1 || attr::kBatchDims.Of(node) != 0) return false;
  if (indices->empty()) {
    moved.output_order = DropAxes(moved.input_order, {attr::kAxis.Of(node)});
  }
  return ReorderAxis(node, moved);
}

// This also serves Squeeze, which changes the axes as a reduction without `keep_dims` does.
bool ReorderReduction(const NodeView& node, ReorderedNode& moved) {
  const auto axes = node.ints(1);
  if (!axes) return false;
  moved.lists.emplace_back(1, PlacesOf(*axes, moved.input_order));
  const bool keeps_dims = !node.node().Is(OpId::kSqueeze) && attr::kKeepDims.Of(node);
  if (!keeps_dims) moved.output_order = DropAxes(moved.input_order, *axes);
  return true;
}

bool ReorderUnsqueeze(const NodeView& node, ReorderedNode& moved) {
  const auto listed = node.ints(1);
  if (!listed) return false;
  const int64_t rank = std::ssize(moved.input_order) + std::ssize(*listed);
  const std::vector<int64_t> added = FromTheFront(*listed, rank);
  AxisOrder kept = NaturalOrder(rank);
  std::erase_if(kept, [&](int64_t axis) { return HasAxis(added, axis); });
  moved.output_order = CompleteOrder(Reordered(kept, moved.input_order), rank);
  moved.lists.emplace_back(1, PlacesOf(added, moved.output_order));
  return true;
}

bool ReorderSlice(const NodeView& node, ReorderedNode& moved) {
  std::optional<std::vector<int64_t>> axes = node.ints(3);
  if (const auto starts = node.input(1).shape(); starts && !node.has_input(3)) {
    axes = NaturalOrder(Product(*starts));
  }
  if (axes) moved.lists.emplace_back(3, PlacesOf(*axes, moved.input_order));
  return axes.has_value();
}

bool ReorderPad(const NodeView& node, ReorderedNode& moved) {
  const size_t rank = moved.input_order.size();
  const auto axes = node.has_input(3) ? node.ints(3) : NaturalOrder(rank);
  if (!axes) return false;
  const std::vector<int64_t> places = PlacesOf(*axes, moved.input_order);
  const auto pads = node.ints(1);
  if (!pads) {
    moved.lists.emplace_back(3, places);
    return true;
  }
  // List the pads for all axes and drop the `axes` operand. Convolutions can absorb this form.
  std::vector<int64_t> all(2 * rank);
  for (size_t i = 0; i < places.size(); ++i) {
    all[places[i]] = (*pads)[i];
    all[rank + places[i]] = (*pads)[places.size() + i];
  }
  moved.lists = {{1, std::move(all)}, {3, std::nullopt}};
  return true;
}

bool ReorderResize(const NodeView& node, ReorderedNode& moved) {
  const absl::Span<const int64_t> axes = attr::kAxes.Of(node);
  const AxisOrder& order = moved.input_order;
  moved.attributes.Set({attr::kAxes, axes.empty() ? Inverse(order) : PlacesOf(axes, order)});
  return true;
}

bool ReorderShape(const NodeView& node, ReorderedNode& moved) {
  const AxisOrder places = Inverse(moved.input_order);
  const AxisSlice axes =
      SliceAxis(std::ssize(places), attr::kStart.Of(node), attr::kEnd.Of(node), 1);
  moved.picks.assign(places.begin() + axes.start, places.begin() + axes.start + axes.count);
  moved.attributes = {};
  moved.output_order = {0};
  return axes.count > 0;
}

bool ReorderReshape(const NodeView& node, ReorderedNode& moved) {
  const Dims& from = *node.input(0).dims;
  const Dims& to = *node.output(0).dims;
  std::optional<ReshapeOrders> orders = OrdersForReshape(from, to, moved.input_order);
  if (!orders) return false;
  moved.input_order = std::move(orders->from);
  moved.output_order = std::move(orders->to);
  moved.op = OpId::kReshape;
  moved.attributes = {{attr::kCopyZeros, 1}};
  moved.lists.emplace_back(1, ConstantShapeBetween(Reordered(from, moved.input_order),
                                                   Reordered(to, moved.output_order)));
  return moved.lists.back().second.has_value();
}

bool ReorderConversion(const NodeView& node, ReorderedNode& /*moved*/) {
  const auto is_scalar = [&](int operand) {
    if (!node.has_input(operand)) return true;
    const std::optional<Shape> shape = node.input(operand).shape();
    return shape && Product(*shape) == 1;
  };
  return attr::kScales.Of(node).size() <= 1 && is_scalar(1) && is_scalar(2);
}

constexpr std::pair<OpId, LayoutRule> kLayoutRules[] = {
    {OpId::kConcat, ReorderAxis},
    {OpId::kSplit, ReorderAxis},
    {OpId::kSoftmax, ReorderSoftmax},
    {OpId::kLogSoftmax, ReorderSoftmax},
    {OpId::kArgMax, ReorderArgExtreme},
    {OpId::kArgMin, ReorderArgExtreme},
    {OpId::kReduceSum, ReorderReduction},
    {OpId::kReduceMean, ReorderReduction},
    {OpId::kReduceMax, ReorderReduction},
    {OpId::kReduceMin, ReorderReduction},
    {OpId::kReduceProd, ReorderReduction},
    {OpId::kSqueeze, ReorderReduction},
    {OpId::kUnsqueeze, ReorderUnsqueeze},
    {OpId::kReshape, ReorderReshape},
    {OpId::kFlatten, ReorderReshape},
    {OpId::kSlice, ReorderSlice},
    {OpId::kPad, ReorderPad},
    {OpId::kResize, ReorderResize},
    {OpId::kGather, ReorderGather},
    {OpId::kShape, ReorderShape},
    {OpId::kQuantize, ReorderConversion},
    {OpId::kDequantize, ReorderConversion},
    {OpId::kRelabel, ReorderConversion},
};

LayoutRule FindLayoutRule(const Node& node) {
  if (node.op == nullptr) return nullptr;
  if (node.op->elementwise) {
    return std::count(node.inputs.begin(), node.inputs.end(), kNoValue) == 0 ? KeepAsItIs : nullptr;
  }
  for (const auto& [op, rule] : kLayoutRules) {
    if (node.Is(op)) return rule;
  }
  return nullptr;
}

}  // namespace

int CountDataOperands(const Node& node) {
  if (FindLayoutRule(node) == nullptr) return 0;
  return node.op->elementwise || node.Is(OpId::kConcat) ? static_cast<int>(node.inputs.size()) : 1;
}

std::optional<ReorderedNode> Reorder(const NodeView& node, const AxisOrder& order) {
  if (!node.output(0).dims || IsQuantizedAlongAxis(node.output(0))) return std::nullopt;
  ReorderedNode moved = {order, order, node.node().op_id(), node.attributes()};
  if (!FindLayoutRule(node.node())(node, moved)) return std::nullopt;
  return moved;
}

}  // namespace troupe
