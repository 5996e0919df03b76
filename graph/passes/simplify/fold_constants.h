#ifndef TROUPE_GRAPH_PASSES_SIMPLIFY_FOLD_CONSTANTS_H_
#define TROUPE_GRAPH_PASSES_SIMPLIFY_FOLD_CONSTANTS_H_

#include <optional>
#include <vector>

#include "graph/ir/node_view.h"
#include "graph/passes/passes.h"

namespace troupe {

// The outputs of a node, if they can be had without running the graph and are within
// Limits::max_folded_bytes. A node that fails is left to fail in a run that needs it.
std::optional<std::vector<Tensor>> TryToFold(const NodeView& node, const Limits& limits,
                                             Evaluator evaluate);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_SIMPLIFY_FOLD_CONSTANTS_H_
