#ifndef TROUPE_GRAPH_IR_USE_COUNTS_H_
#define TROUPE_GRAPH_IR_USE_COUNTS_H_

#include <vector>

#include "graph/ir/ir.h"

namespace troupe {

// For each value, how many times it is used, as an operand of a node or as an output of the graph.
inline std::vector<int> CountUses(const GraphIr& graph) {
  std::vector<int> uses(graph.values.size());
  for (const GraphOutput& output : graph.outputs) ++uses[output.value];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) ++uses[id];
    }
  }
  return uses;
}

}  // namespace troupe

#endif  // TROUPE_GRAPH_IR_USE_COUNTS_H_
