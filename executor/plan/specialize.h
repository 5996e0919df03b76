#ifndef TROUPE_EXECUTOR_PLAN_SPECIALIZE_H_
#define TROUPE_EXECUTOR_PLAN_SPECIALIZE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "executor/io/run_io.h"
#include "graph/ir/node_view.h"

namespace troupe {

// What the shapes of one run's inputs decide about a graph.
struct Specialization {
  // Like the graph's, but better known. The results of shape arithmetic are constants.
  std::vector<ValueInfo> values;
  // Values that do not exist in such a run: optional inputs that were left out.
  std::vector<bool> missing;
  // The nodes that must still fire, in order.
  std::vector<size_t> nodes;

  // With missing operands left out.
  NodeView View(const Node& node) const;
};

absl::StatusOr<Specialization> Specialize(const GraphIr& graph, const RunIo& io);

// The tensor that an input has in a run, be it the fallback; or null.
const Tensor* TensorOf(const GraphIr& graph, const RunIo& io, size_t input);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PLAN_SPECIALIZE_H_
