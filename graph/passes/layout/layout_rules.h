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
  // Constant lists in place of these operands; nothing leaves the operand out.
  std::vector<std::pair<int, std::optional<std::vector<int64_t>>>> lists;
  // If there are any, the result is these elements of the node's output.
  std::vector<int64_t> picks;
};

// How many of a node's operands, from the first on, are data that it can take in any order. 0 if
// the operator has no rule.
int CountDataOperands(const Node& node);

// The node for data that are now held in `order`, whose rank is the highest among them. Nothing if
// too little is known, or if it would be slower.
std::optional<ReorderedNode> Reorder(const NodeView& node, const AxisOrder& order);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_LAYOUT_LAYOUT_RULES_H_
