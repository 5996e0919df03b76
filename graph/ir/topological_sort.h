#ifndef TROUPE_GRAPH_IR_TOPOLOGICAL_SORT_H_
#define TROUPE_GRAPH_IR_TOPOLOGICAL_SORT_H_

#include "absl/status/status.h"
#include "graph/ir/ir.h"

namespace troupe {

// Puts the nodes in dependency order. They keep their order, except that a node moves ahead of any
// that needs it. A cycle is an error that names a node on it.
absl::Status SortNodes(GraphIr& graph);

// Drops the values that no node, input or output mentions, and renumbers the rest.
void DropUnusedValues(GraphIr& graph);

}  // namespace troupe

#endif  // TROUPE_GRAPH_IR_TOPOLOGICAL_SORT_H_
