#ifndef TROUPE_GRAPH_PASSES_FOLD_CONSTANTS_H_
#define TROUPE_GRAPH_PASSES_FOLD_CONSTANTS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/node_view.h"
#include "graph/passes/passes.h"

namespace troupe {

// The outputs of a node, if they can be had without running the graph and are no larger than
// `max_bytes` or than four times its operands. A node that fails is left to fail in a run that
// needs it.
std::optional<std::vector<Tensor>> TryToFold(const NodeView& node, int64_t max_bytes,
                                             Evaluator evaluate);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_FOLD_CONSTANTS_H_
