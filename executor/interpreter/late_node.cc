#include "executor/interpreter/late_node.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ir/infer.h"
#include "graph/ir/op_def.h"

namespace troupe {

absl::StatusOr<LateNode> LateNode::Infer(const NodeView& planned, absl::Span<OpData* const> inputs,
                                         const Limits& limits) {
  LateNode late(planned.node());
  late.inputs_.resize(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i]->empty()) continue;
    const Tensor& tensor = inputs[i]->tensor();
    ValueInfo& operand = late.inputs_[i].emplace(ValueInfo{.type = tensor.type()});
    operand.type.quantization = planned.input(i).quantization;
    if (const Tensor* constant = planned.constant(i)) {
      operand.constant = *constant;
    } else if (HasOperand(planned.node().op->shape_operands, i)) {
      TROUPE_ASSIGN_OR_RETURN(operand.constant, tensor.Clone());
    }
  }
  TROUPE_ASSIGN_OR_RETURN(late.outputs_, troupe::Infer(late.view(), limits));
  // With actual operands, inference must give whole shapes. The exceptions are operators whose
  // kernels allocate their own outputs.
  for (const ValueInfo& output : late.outputs_) {
    if (output.type.shape() || planned.node().op->data_dependent || planned.node().custom) continue;
    return absl::InternalError(
        Cat(planned.node().Describe(), ": inference gave only ", output.type));
  }
  return late;
}

NodeView LateNode::view() const {
  std::vector<const ValueInfo*> inputs;
  std::vector<const ValueInfo*> outputs;
  for (const auto& input : inputs_) inputs.push_back(input ? &*input : nullptr);
  for (const ValueInfo& output : outputs_) outputs.push_back(&output);
  return {*node_, std::move(inputs), std::move(outputs)};
}

bool LateNode::Matches(absl::Span<OpData* const> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs_[i]) continue;
    const Tensor& tensor = inputs[i]->tensor();
    if (!std::ranges::equal(*inputs_[i]->type.dims, tensor.shape(), {}, &Dim::size)) return false;
    if (HasOperand(node_->op->shape_operands, i) && tensor.size() > 0 &&
        std::memcmp(inputs_[i]->constant.data(), tensor.data(), tensor.size_bytes()) != 0) {
      return false;
    }
  }
  return true;
}

Tensor LateNode::BlankOutput(size_t index) const {
  const TensorType& type = outputs_[index].type;
  return Tensor::Wrap(type.dtype, type.shape().value_or(Shape{0}), nullptr);
}

bool HasOnlyEmptyOutputs(const NodeView& node) {
  for (int i = 0; i < node.num_outputs(); ++i) {
    const std::optional<Shape> shape = node.output(i).shape();
    if (!shape || Product(*shape) > 0) return false;
  }
  return true;
}

}  // namespace troupe
