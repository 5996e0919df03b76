#include "graph/passes/layout/layout_rules.h"

#include <algorithm>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/quantization.h"
#include "graph/ops/movement/regions.h"

namespace troupe {
namespace {

// A rule edits a copy of the node, which starts with one order for operands and outputs. It returns
// false if it does not apply.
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

// The order of the other axes once `axes` have gone.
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
  moved.attributes.Set({"axis", PlacesOf({node.attributes().Int("axis")}, moved.input_order)[0]});
  return true;
}

bool ReorderSoftmax(const NodeView& node, ReorderedNode& moved) {
  // Its kernels are fastest along the last axis.
  const int64_t last = std::ssize(moved.input_order) - 1;
  const bool was_last = FromTheFront({node.attributes().Int("axis")}, last + 1)[0] == last;
  return ReorderAxis(node, moved) && (!was_last || moved.attributes.Int("axis") == last);
}

bool ReorderArgExtreme(const NodeView& node, ReorderedNode& moved) {
  if (!node.attributes().Bool("keep_dims")) {
    moved.output_order = DropAxes(moved.input_order, {node.attributes().Int("axis")});
  }
  return ReorderAxis(node, moved);
}

bool ReorderGather(const NodeView& node, ReorderedNode& moved) {
  const std::optional<Dims>& indices = node.input(1).dims;
  if (!indices || indices->size() > 1 || node.attributes().Int("batch_dims") != 0) return false;
  if (indices->empty()) {
    moved.output_order = DropAxes(moved.input_order, {node.attributes().Int("axis")});
  }
  return ReorderAxis(node, moved);
}

// Squeeze is a reduction that does not keep its axes.
bool ReorderReduction(const NodeView& node, ReorderedNode& moved) {
  const auto axes = node.ints(1);
  if (!axes) return false;
  moved.lists.emplace_back(1, PlacesOf(*axes, moved.input_order));
  if (!node.attributes().Bool("keep_dims")) moved.output_order = DropAxes(moved.input_order, *axes);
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
  // The plain form, which convolutions can absorb.
  std::vector<int64_t> all(2 * rank);
  for (size_t i = 0; i < places.size(); ++i) {
    all[places[i]] = (*pads)[i];
    all[rank + places[i]] = (*pads)[places.size() + i];
  }
  moved.lists = {{1, std::move(all)}, {3, std::nullopt}};
  return true;
}

bool ReorderResize(const NodeView& node, ReorderedNode& moved) {
  const absl::Span<const int64_t> axes = node.attributes().Ints("axes");
  const AxisOrder& order = moved.input_order;
  moved.attributes.Set({"axes", axes.empty() ? Inverse(order) : PlacesOf(axes, order)});
  return true;
}

bool ReorderShape(const NodeView& node, ReorderedNode& moved) {
  const AxisOrder places = Inverse(moved.input_order);
  const AxisSlice axes = SliceAxis(std::ssize(places), node.attributes().Int("start"),
                                   node.attributes().Int("end"), 1);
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
  moved.op = "Reshape";
  moved.attributes = {{"copy_zeros", 1}};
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
  return node.attributes().Floats("scales").size() <= 1 && is_scalar(1) && is_scalar(2);
}

constexpr std::pair<std::string_view, LayoutRule> kLayoutRules[] = {
    {"Concat", ReorderAxis},
    {"Split", ReorderAxis},
    {"Softmax", ReorderSoftmax},
    {"LogSoftmax", ReorderSoftmax},
    {"ArgMax", ReorderArgExtreme},
    {"ArgMin", ReorderArgExtreme},
    {"ReduceSum", ReorderReduction},
    {"ReduceMean", ReorderReduction},
    {"ReduceMax", ReorderReduction},
    {"ReduceMin", ReorderReduction},
    {"ReduceProd", ReorderReduction},
    {"Squeeze", ReorderReduction},
    {"Unsqueeze", ReorderUnsqueeze},
    {"Reshape", ReorderReshape},
    {"Flatten", ReorderReshape},
    {"Slice", ReorderSlice},
    {"Pad", ReorderPad},
    {"Resize", ReorderResize},
    {"Gather", ReorderGather},
    {"Shape", ReorderShape},
    {"Quantize", ReorderConversion},
    {"Dequantize", ReorderConversion},
    {"Relabel", ReorderConversion},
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
  return node.op->elementwise || node.Is("Concat") ? static_cast<int>(node.inputs.size()) : 1;
}

std::optional<ReorderedNode> Reorder(const NodeView& node, const AxisOrder& order) {
  if (!node.output(0).dims || IsQuantizedAlongAxis(node.output(0))) return std::nullopt;
  ReorderedNode moved = {order, order, node.node().op_name(), node.attributes()};
  if (!FindLayoutRule(node.node())(node, moved)) return std::nullopt;
  return moved;
}

}  // namespace troupe
