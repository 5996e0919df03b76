// Lets products and gathers read weights in blocks as they are, so that those are never widened.
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/blocks.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

constexpr int64_t kBlockGrain = 16;

// The DequantizeBlocks that makes `value` of all its rows, if one does.
const Node* WholeBlocksOf(const Editor& editor, ValueId value) {
  const Node* const node = editor.ProducedBy(value, OpId::kDequantizeBlocks);
  return node != nullptr && node->input(kBlockRows) == kNoValue ? node : nullptr;
}

// Gathers the rows first, and dequantises only those.
absl::Status GatherBeforeDequantizing(Editor& editor, const Node& gather) {
  const Node* found = WholeBlocksOf(editor, gather.inputs[0]);
  const std::optional<Dims>& dims = editor.value(gather.inputs[0]).type.dims;
  if (found == nullptr || !dims) return absl::OkStatus();
  const int64_t rank = std::ssize(*dims);
  if ((attr::kAxis.Of(gather) + rank) % rank == rank - 1) return absl::OkStatus();
  Node dequantize = *found;
  for (ValueId& operand : dequantize.inputs) {
    if (operand == kNoValue) continue;
    TROUPE_ASSIGN_OR_RETURN(
        operand,
        editor.AddNode(gather.name, OpId::kGather, {operand, gather.inputs[1]}, gather.attributes));
  }
  TROUPE_ASSIGN_OR_RETURN(const ValueId rows,
                          editor.AddNode(gather.name, OpId::kDequantizeBlocks, dequantize.inputs,
                                         dequantize.attributes));
  editor.Replace(gather.outputs[0], rows);
  return absl::OkStatus();
}

absl::Status MultiplyByBlocks(Editor& editor, const Node& product) {
  const Node* weights = WholeBlocksOf(editor, product.inputs[kLayerWeights]);
  const std::optional<Shape> shape = editor.value(product.inputs[kLayerWeights]).type.shape();
  if (weights == nullptr || !shape || shape->size() != 2 || Product(*shape) == 0 ||
      attr::kTransposeA.Of(product) || !attr::kTransposeB.Of(product)) {
    return absl::OkStatus();
  }
  // With other blocks there is no fast kernel, and it is better to widen the weights once.
  const int64_t block = attr::kBlock.Of(*weights);
  if (block % kBlockGrain != 0 && block < shape->back()) return absl::OkStatus();
  std::vector<ValueId> inputs = product.inputs;
  inputs.resize(InBlockMatMul(kBlockOperands), kNoValue);
  for (int i = 0; i < kBlockOperands; ++i) {
    const ValueId operand = weights->input(i);
    if (operand != kNoValue && editor.constant(operand) == nullptr) return absl::OkStatus();
    inputs[InBlockMatMul(i)] = operand;
  }
  Attributes attributes = weights->attributes;
  Activation::Of(product.attributes).Store(attributes);
  if (const Node* rounding = editor.ProducedBy(inputs[kLayerInput], OpId::kRoundBlocks)) {
    attributes.Set({attr::kInputBlock, attr::kBlock.Of(*rounding)});
    inputs[kLayerInput] = rounding->inputs[0];
  }
  while (inputs.back() == kNoValue) inputs.pop_back();
  TROUPE_ASSIGN_OR_RETURN(
      const ValueId fused,
      editor.AddNode(product.name, OpId::kBlockMatMul, std::move(inputs), std::move(attributes)));
  editor.Replace(product.outputs[0], fused);
  return absl::OkStatus();
}

}  // namespace

absl::Status FuseBlocks(Editor& editor) {
  for (NodeId id = 0, count = editor.num_nodes(); id < count; ++id) {
    if (!editor.is_live(id)) continue;
    // The functions get copies, since adding nodes invalidates references.
    const Node& node = editor.node(id);
    if (node.Is(OpId::kGather)) {
      TROUPE_RETURN_IF_ERROR(GatherBeforeDequantizing(editor, Node(node)));
    } else if (node.Is(OpId::kMatMul) || node.Is(OpId::kFusedMatMul)) {
      TROUPE_RETURN_IF_ERROR(MultiplyByBlocks(editor, Node(node)));
    }
  }
  return absl::OkStatus();
}

}  // namespace troupe
