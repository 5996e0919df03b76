// What the operators that run subgraphs have in common. A subgraph sees nothing but its inputs:
// captured values, which may be C++ values, are operands.
#ifndef TROUPE_GRAPH_OPS_CONTROL_SUBGRAPHS_H_
#define TROUPE_GRAPH_OPS_CONTROL_SUBGRAPHS_H_

#include <optional>
#include <string_view>
#include <vector>

#include "graph/ir/op_def.h"

namespace troupe::ops {

using Types = std::vector<TensorType>;

// Appends the node's operands from `first` on.
absl::Status AddArguments(const Inference& node, int first, std::vector<ValueInfo>& arguments);

// Arguments from `first_lent` on stay their owner's, so the subgraph may only read them.
absl::Status CheckSubgraph(const Graph& graph, std::string_view name,
                           absl::Span<const ValueInfo> arguments, size_t first_lent = 0);
absl::Status CheckIsTensor(const Port& output, std::string_view subgraph_name);

Types DeclaredResults(const Graph& graph);
// Nothing if the subgraph cannot run on such arguments.
std::optional<Types> ResultsFor(const Graph& graph, absl::Span<const ValueInfo> arguments);
// The declared results in that case, which is an error only in a run.
Types BestKnownResults(const Graph& graph, absl::Span<const ValueInfo> arguments);

}  // namespace troupe::ops

#endif  // TROUPE_GRAPH_OPS_CONTROL_SUBGRAPHS_H_
