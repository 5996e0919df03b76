// Avoids the copy that a Concat along the channels makes, when a pointwise convolution with few
// output channels reads it. The convolution is split into one for each part, and each adds the
// previous one's result as its residual.
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/ir/op_def.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/linear.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// The number of channels in each part. Empty unless `id` comes from a Concat along the channels,
// has a single use, and all those numbers are known.
std::vector<int64_t> JoinedChannels(const Editor& editor, ValueId id) {
  const Node* concat = editor.ProducedBy(id, OpId::kConcat);
  if (concat == nullptr || editor.SoleReader(id) == kNoNode) return {};
  const int64_t axis = attr::kAxis.Of(concat->attributes);
  std::vector<int64_t> channels;
  for (const ValueId part : concat->inputs) {
    const TensorType& type = editor.value(part).type;
    if (type.dtype != DType::kFloat32 || !type.dims || type.dims->back().size() < 1 ||
        (axis != -1 && axis != std::ssize(*type.dims) - 1)) {
      return {};
    }
    channels.push_back(type.dims->back().size());
  }
  return channels;
}

// A pool handles each channel separately, so a strided one can be applied to the parts first. The
// Concat then copies less.
absl::Status PoolParts(Editor& editor, const Node& pool) {
  if (JoinedChannels(editor, pool.input(0)).empty() || AllEqual(attr::kStrides.Of(pool), 1)) {
    return absl::OkStatus();
  }
  Node concat = *editor.ProducedBy(pool.input(0), OpId::kConcat);
  for (ValueId& part : concat.inputs) {
    TROUPE_ASSIGN_OR_RETURN(part, editor.AddNode(pool.name, pool.op_id(), {part}, pool.attributes));
  }
  TROUPE_ASSIGN_OR_RETURN(const ValueId joined, editor.AddNode(concat.name, OpId::kConcat,
                                                               concat.inputs, concat.attributes));
  editor.Replace(pool.outputs[0], joined);
  return absl::OkStatus();
}

absl::Status ConvolveParts(Editor& editor, const Node& conv) {
  const std::vector<int64_t> channels = JoinedChannels(editor, conv.input(kLayerInput));
  const Tensor* weights = editor.constant(conv.input(kLayerWeights));
  if (channels.size() < 2 || weights == nullptr || conv.input(kLayerResidual) != kNoValue ||
      !IsPointwiseConv(conv.attributes, weights->shape()) ||
      4 * weights->dim(0) * (std::ssize(channels) - 1) > weights->shape().back()) {
    return absl::OkStatus();
  }
  const std::vector<ValueId> parts =
      editor.ProducedBy(conv.input(kLayerInput), OpId::kConcat)->inputs;
  ValueId sums = kNoValue;
  for (int64_t i = 0, first = 0; i < std::ssize(parts); first += channels[i++]) {
    TROUPE_ASSIGN_OR_RETURN(
        const ValueId own_weights,
        editor.AddNode(conv.name, OpId::kSlice,
                       {conv.input(kLayerWeights), editor.AddInts({first}),
                        editor.AddInts({first + channels[i]}), editor.AddInts({-1})}));
    const bool last = i + 1 == std::ssize(parts);
    TROUPE_ASSIGN_OR_RETURN(
        sums, editor.AddNode(conv.name, OpId::kFusedConv,
                             {parts[i], own_weights, last ? conv.input(kLayerBias) : kNoValue, sums,
                              last ? conv.input(kLayerSlopes) : kNoValue},
                             last ? conv.attributes : Attributes()));
  }
  editor.Replace(conv.outputs[0], sums);
  return absl::OkStatus();
}

}  // namespace

absl::Status SkipConcats(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    const Node& node = editor.node(id);
    if (!editor.is_live(id)) continue;
    if (node.Is(OpId::kMaxPool) || node.Is(OpId::kAveragePool)) {
      TROUPE_RETURN_IF_ERROR(PoolParts(editor, Node(node)));
    } else if (node.Is(OpId::kConv) || node.Is(OpId::kFusedConv)) {
      TROUPE_RETURN_IF_ERROR(ConvolveParts(editor, Node(node)));
    }
  }
  return absl::OkStatus();
}

}  // namespace troupe
