// Finds the nodes of a batched graph that would let one call's rows affect another's.
#ifndef TROUPE_GRAPH_PASSES_BATCHING_ROW_ANALYSIS_H_
#define TROUPE_GRAPH_PASSES_BATCHING_ROW_ANALYSIS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "graph/ir/ir.h"
#include "graph/passes/batching/batch_axis_rules.h"

namespace troupe {

struct RowAnalysis {
  // By value. An output of a node that runs for each call is kJoined if the calls' values are sure
  // to fit together along one axis, so that the nodes after it can be batched again.
  std::vector<BatchRole> roles;
  // By value: whether it is a few integers that inference can follow, such as a shape.
  std::vector<bool> is_shape_arithmetic;
  // By node: whether it must run for each call on its own.
  std::vector<bool> per_call;
};

// All inputs of `body` are joined along their first axes. The analysis is conservative, except that
// it cannot see into stages and custom operators. It trusts those to keep rows apart if their
// operands are joined along the first axis and their results could be too.
absl::StatusOr<RowAnalysis> AnalyzeRows(const GraphIr& body);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_BATCHING_ROW_ANALYSIS_H_
