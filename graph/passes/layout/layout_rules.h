// How each operator computes on tensors whose axes are held in another order.
#ifndef TROUPE_GRAPH_PASSES_LAYOUT_LAYOUT_RULES_H_
#define TROUPE_GRAPH_PASSES_LAYOUT_LAYOUT_RULES_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/ir/node_view.h"
#include "graph/passes/editing/axis_order.h"

namespace troupe {

// A node that gives the same results as another, when its data operands are held in `input_order`
// and its outputs in `output_order`.
struct ReorderedNode {
  AxisOrder input_order;
  AxisOrder output_order;
  OpId op;
  Attributes attributes;
  // Operands to replace by constant int64 vectors, by position. An empty optional removes the
  // operand.
  std::vector<std::pair<int, std::optional<std::vector<int64_t>>>> lists;
  // If not empty, a Gather of these indices follows the node. It puts a Shape's result back in
  // order.
  std::vector<int64_t> picks;
};

// How many of a node's first operands are data, whose axes may be held in any order. The rest are
// parameters such as shapes and axes. It is 0 if the operator has no layout rule.
int CountDataOperands(const Node& node);

// Rewrites the node for data operands that are held in `order`, which has the highest rank among
// them. Returns nothing if too little is known about the node, or if it would become slower.
std::optional<ReorderedNode> Reorder(const NodeView& node, const AxisOrder& order);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_LAYOUT_LAYOUT_RULES_H_
