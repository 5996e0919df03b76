// Rewrites that keep a graph's results, up to rounding, and make it faster.
#ifndef TROUPE_GRAPH_PASSES_PASSES_H_
#define TROUPE_GRAPH_PASSES_PASSES_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graph/ir.h"
#include "graph/node_view.h"
#include "graph/passes/editor.h"

namespace troupe {

// Computes a built-in node whose operands are all constants. Kernels live above this layer.
using Evaluator = absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(const NodeView&)>;

// Runs the passes below. Each also removes dead code.
absl::Status Optimize(GraphIr& graph, Evaluator evaluate);

absl::Status FoldConstants(Editor& editor, Evaluator evaluate);
absl::Status FuseLayers(Editor& editor);
// Needs FuseLayers to have run.
absl::Status FuseSeparableConvs(Editor& editor);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_PASSES_H_
