#ifndef TROUPE_EXECUTOR_PREPARE_PACKING_H_
#define TROUPE_EXECUTOR_PREPARE_PACKING_H_

#include "absl/status/status.h"
#include "executor/prepare/prepare.h"
#include "executor/run/program.h"
#include "graph/ir/ir.h"

namespace troupe {

// Gives `program` the actors of the graph's kernels, with their weights packed, and its own copies
// of the constants that runs read. The graph loses each constant as soon as nothing else needs it,
// which keeps the peak of memory low.
absl::Status PackWeights(const Workshop& workshop, GraphIr& graph, Program& program);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PREPARE_PACKING_H_
