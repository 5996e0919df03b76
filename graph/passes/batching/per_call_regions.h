#ifndef TROUPE_GRAPH_PASSES_BATCHING_PER_CALL_REGIONS_H_
#define TROUPE_GRAPH_PASSES_BATCHING_PER_CALL_REGIONS_H_

#include "absl/status/status.h"
#include "graph/ir/ir.h"
#include "graph/passes/batching/row_analysis.h"

namespace troupe {

// Moves the nodes of `body` that must run for each call into the subgraphs of ForEachCall nodes.
// Those need to know where each call begins, so `body` gains a last input: an int64 vector that
// gives each row's position within its call. An error names a node that cannot be moved.
absl::Status OutlinePerCallRegions(GraphIr& body, const RowAnalysis& analysis);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_BATCHING_PER_CALL_REGIONS_H_
