// A Graph that a user holds has its large weights as evictable file constants (see
// graph/base/file_constant.h), whose data pointers are null. That lets Prepare free each weight as
// it is packed even if the user keeps the graph. Whatever reads the constants of such a graph must
// first pass it through WithResidentConstants or TakeFileConstants. These functions cover subgraphs
// too.
#ifndef TROUPE_GRAPH_IR_FILE_CONSTANTS_H_
#define TROUPE_GRAPH_IR_FILE_CONSTANTS_H_

#include "absl/status/statusor.h"
#include "graph/ir/ir.h"
#include "troupe/graph.h"

namespace troupe {

// What the builder hands to its user.
absl::StatusOr<Graph> WithEvictableConstants(const Graph& graph);

// The same graph, with every constant readable for as long as the result lives. It fails if a
// weight has to be read again and its file has changed.
absl::StatusOr<Graph> WithResidentConstants(const Graph& graph);

// The same for the graphs among a node's attributes.
absl::Status MakeSubgraphsResident(Node& node);

// The same for Prepare: `graph` gets plain tensors, and each is freed when `graph` drops it.
absl::Status TakeFileConstants(GraphIr& graph);

}  // namespace troupe

#endif  // TROUPE_GRAPH_IR_FILE_CONSTANTS_H_
