#ifndef TROUPE_GRAPH_BUILDER_PORT_TYPES_H_
#define TROUPE_GRAPH_BUILDER_PORT_TYPES_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "troupe/graph.h"
#include "troupe/type.h"

namespace troupe {

using PortTypes = std::map<std::string, TensorType>;

// Returns the graph with the named ports changed to these types, as PrepareOptions::input_types and
// output_types ask. It adds ordinary nodes that convert them.
absl::StatusOr<Graph> WithPortTypes(Graph graph, const PortTypes& inputs, const PortTypes& outputs);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BUILDER_PORT_TYPES_H_
