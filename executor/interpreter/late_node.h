#ifndef TROUPE_EXECUTOR_INTERPRETER_LATE_NODE_H_
#define TROUPE_EXECUTOR_INTERPRETER_LATE_NODE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/ir/node_view.h"
#include "troupe/op_data.h"

namespace troupe {

// A node whose shapes were not known when its run was planned, inferred again from the tensors that
// actually reached it. A kernel can then be bound to it.
class LateNode {
 public:
  // `planned` is what was known of the node beforehand. The result refers to the same Node, and
  // keeps copies of the shape operands among `inputs`. Errors name the node.
  static absl::StatusOr<LateNode> Infer(const NodeView& planned, absl::Span<OpData* const> inputs,
                                        const Limits& limits);

  NodeView view() const;

  // Whether `inputs` have the same shapes, and the same values of shape operands, as those that
  // this was inferred from. If so, a kernel that was bound to it can be used again.
  bool Matches(absl::Span<OpData* const> inputs) const;

  // A tensor with the dtype and shape of output `index`, but no memory yet. If the shape depends on
  // the data, the tensor is empty.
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
