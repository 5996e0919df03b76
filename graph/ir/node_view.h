#ifndef TROUPE_GRAPH_IR_NODE_VIEW_H_
#define TROUPE_GRAPH_IR_NODE_VIEW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "graph/ir/ir.h"

namespace troupe {

// A node with what is known of its operands, as inference, packing and binding see it. It borrows
// the node and the values.
class NodeView {
 public:
  // `inputs` has null for an operand that was left out.
  NodeView(const Node& node, std::vector<const ValueInfo*> inputs,
           std::vector<const ValueInfo*> outputs = {});
  // Looks the node's operands up in `values`.
  static NodeView In(absl::Span<const ValueInfo> values, const Node& node);

  const Node& node() const { return *node_; }
  const Attributes& attributes() const { return node_->attributes; }

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  bool has_input(int index) const { return index < num_inputs() && inputs_[index] != nullptr; }
  const ValueInfo& input_info(int index) const { return *inputs_[index]; }
  const TensorType& input(int index) const { return inputs_[index]->type; }

  // Null unless the operand is there and its value is known.
  const Tensor* constant(int index) const;
  // The values of an integer operand, if all are known.
  std::optional<std::vector<int64_t>> ints(int index) const;
  // What is known of each element of a small integer or bool operand, even if some are unknown.
  // This is how inference follows shapes that a graph computes.
  std::optional<Elements> elements(int index) const;

  // The outputs. They are not available during inference, which is what produces them.
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  const ValueInfo& output_info(int index) const { return *outputs_[index]; }
  const TensorType& output(int index) const { return outputs_[index]->type; }

  // These require that the shape is fully known, as it always is when a kernel is bound.
  Shape input_shape(int index) const { return *input(index).shape(); }
  Shape output_shape(int index) const { return *output(index).shape(); }

 private:
  const Node* node_;
  std::vector<const ValueInfo*> inputs_;
  std::vector<const ValueInfo*> outputs_;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_IR_NODE_VIEW_H_
