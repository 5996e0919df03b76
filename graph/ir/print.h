#ifndef TROUPE_GRAPH_IR_PRINT_H_
#define TROUPE_GRAPH_IR_PRINT_H_

#include <string>
#include <vector>

#include "graph/ir/ir.h"

namespace troupe {

// The graph as text for people, with a line for each input, node and output:
//
//   %2 float32[1,8] = MatMul(%0, float32[4,8]) transpose_b=1  'dense'
//
// Constants appear as their types, and as their values if they are a few integers. Attributes that
// have their defaults are left out. A node's subgraphs follow it, indented.
std::vector<std::string> PrintGraph(const GraphIr& graph);

}  // namespace troupe

#endif  // TROUPE_GRAPH_IR_PRINT_H_
