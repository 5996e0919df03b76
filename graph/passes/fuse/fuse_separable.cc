// Joins a depthwise convolution and the 1x1 convolution after it, so that what passes between them
// never leaves the cache.

#include <utility>
#include <vector>

#include "graph/ir/op_def.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/linear.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// Null unless the node is a float32 convolution with constant weights.
const Tensor* ConstantConvWeights(const Editor& editor, const Node& node) {
  if (!node.Is(OpId::kConv) && !node.Is(OpId::kFusedConv)) return nullptr;
  const Tensor* weights = editor.constant(node.input(kLayerWeights));
  const bool usable = weights && weights->dtype() == DType::kFloat32 && weights->size() > 0;
  return usable ? weights : nullptr;
}

bool IsBareDepthwise(const Editor& editor, const Node& node) {
  const Tensor* weights = ConstantConvWeights(editor, node);
  return weights != nullptr && IsDepthwiseConv(node.attributes, weights->shape()) &&
         node.input(kLayerResidual) == kNoValue && node.input(kLayerSlopes) == kNoValue;
}

bool IsPointwise(const Editor& editor, const Node& node) {
  const Tensor* weights = ConstantConvWeights(editor, node);
  return weights != nullptr && IsPointwiseConv(node.attributes, weights->shape());
}

absl::Status JoinHalves(Editor& editor, const Node& depthwise, const Node& pointwise) {
  Attributes attributes = depthwise.attributes;
  Activation::Of(depthwise.attributes).StoreAsInner(attributes);
  Activation::Of(pointwise.attributes).Store(attributes);
  const ValueId output = pointwise.outputs[0];
  TROUPE_ASSIGN_OR_RETURN(
      const ValueId fused,
      editor.AddNode(pointwise.name, OpId::kSeparableConv,
                     {depthwise.input(kLayerInput), depthwise.input(kLayerWeights),
                      depthwise.input(kLayerBias), pointwise.input(kLayerResidual),
                      pointwise.input(kLayerSlopes), pointwise.input(kLayerWeights),
                      pointwise.input(kLayerBias)},
                     std::move(attributes)));
  editor.Replace(output, fused);
  return absl::OkStatus();
}

}  // namespace

absl::Status FuseSeparableConvs(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (!editor.is_live(id) || !IsBareDepthwise(editor, editor.node(id))) continue;
    const ValueId between = editor.node(id).outputs[0];
    const NodeId reader = editor.SoleReader(between);
    if (reader == kNoNode || editor.node(reader).input(kLayerInput) != between ||
        !IsPointwise(editor, editor.node(reader))) {
      continue;
    }
    TROUPE_RETURN_IF_ERROR(JoinHalves(editor, editor.node(id), editor.node(reader)));
  }
  return absl::OkStatus();
}

}  // namespace troupe
