// Checking a node against its operator's definition, and inferring its outputs. Errors name the
// node.
#ifndef TROUPE_GRAPH_IR_INFER_H_
#define TROUPE_GRAPH_IR_INFER_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/base/size_limits.h"
#include "graph/ir/ir.h"
#include "graph/ir/node_view.h"

namespace troupe {

// Checks the node's attributes and fills in the defaults.
absl::Status CompleteAttributes(Node& node);

// `attributes`, together with the defaults of the built-in operator `op` for those that it lacks.
Attributes WithDefaults(OpId op, Attributes attributes = {});

// Checks a node's operands and returns what is known of its outputs, which have no names yet. The
// node must not be a stage.
absl::StatusOr<std::vector<ValueInfo>> Infer(NodeView node, const Limits& limits);

// Infers the outputs of `node` again and stores them in `values`.
absl::Status Reinfer(const Node& node, std::vector<ValueInfo>& values, const Limits& limits);

// Refuses a type that is past a limit, or whose quantisation makes no sense.
absl::Status ValidateType(const TensorType& type, const Limits& limits = kHighestLimits);

// Refuses a user's tensor if it has no dtype, an impossible shape, or a null or misaligned pointer.
absl::Status ValidateTensor(const Tensor& tensor);

// The value as a tensor, if inference knows all of its elements.
std::optional<Tensor> KnownElements(const ValueInfo& value);

}  // namespace troupe

#endif  // TROUPE_GRAPH_IR_INFER_H_
