#ifndef TROUPE_BOUNDARY_H_
#define TROUPE_BOUNDARY_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "troupe/graph.h"
#include "troupe/type.h"

namespace troupe {

// Other types for a graph's inputs or outputs, by name. A type gives a dtype and perhaps a
// quantisation; its dimensions are ignored.
using PortTypes = std::map<std::string, TensorType>;

// The same graph, taking and giving those types. A floating-point or quantised tensor may have any
// other such type, and ordinary nodes convert it. Quantising rounds ties away from zero and
// saturates, and NaN gives the zero point.
absl::StatusOr<Graph> WithPortTypes(const Graph& graph, const PortTypes& inputs,
                                    const PortTypes& outputs);

}  // namespace troupe

#endif  // TROUPE_BOUNDARY_H_
