#ifndef TROUPE_EXECUTOR_INTERPRETER_LATE_NODE_H_
#define TROUPE_EXECUTOR_INTERPRETER_LATE_NODE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/ir/node_view.h"
#include "troupe/op_data.h"

namespace troupe {

// A node, inferred again on the tensors that reached it: what a kernel is bound to when shapes were
// not known ahead.
class LateNode {
 public:
  // `planned` is what was known before. Keeps a reference to its Node, and copies of `inputs`'
  // shape operands. Errors name the node.
  static absl::StatusOr<LateNode> Infer(const NodeView& planned, absl::Span<OpData* const> inputs,
                                        const Limits& limits);

  NodeView view() const;

  // Whether inference on `inputs` would give this again.
  bool Matches(absl::Span<OpData* const> inputs) const;

  // A tensor for each output, with no elements yet. One whose shape depends on the data is empty.
  Tensor BlankOutput(size_t index) const;
  bool has_shape(size_t index) const { return outputs_[index].type.shape().has_value(); }

 private:
  explicit LateNode(const Node& node) : node_(&node) {}

  const Node* node_;
  std::vector<std::optional<ValueInfo>> inputs_;
  std::vector<ValueInfo> outputs_;
};

// Whether a node has nothing to compute, since all its outputs are known to be empty.
bool HasOnlyEmptyOutputs(const NodeView& node);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_INTERPRETER_LATE_NODE_H_
