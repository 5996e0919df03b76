// Avoids the copy that a Concat along the channels makes, when a pointwise convolution with few
// output channels reads it. The convolution is split into one for each part, and each adds the
// previous one's result as its residual.
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/ir/op_def.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/linear.h"
#include "graph/passes/editing/channels.h"
#include "graph/passes/editing/node_adder.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// Like JoinedChannels, but empty unless the Concat's result has a single use.
std::vector<int64_t> ChannelsOfSkippable(const Editor& editor, ValueId id) {
  return editor.SoleReader(id) != kNoNode ? JoinedChannels(editor, id) : std::vector<int64_t>();
}

// A pool handles each channel separately, so a strided one can be applied to the parts first. The
// Concat then copies less.
absl::Status PoolParts(Editor& editor, const Node& pool) {
  if (ChannelsOfSkippable(editor, pool.input(0)).empty() || AllEqual(attr::kStrides.Of(pool), 1)) {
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
  // Each part after the first costs a pass over the output. Together those must be this many times
  // smaller than the copy that is saved.
  constexpr int64_t kLeastSaving = 4;
  const std::vector<int64_t> channels = ChannelsOfSkippable(editor, conv.input(kLayerInput));
  const Tensor* weights = editor.constant(conv.input(kLayerWeights));
  if (channels.size() < 2 || weights == nullptr || conv.input(kLayerResidual) != kNoValue ||
      !IsPointwiseConv(conv.attributes, weights->shape()) ||
      kLeastSaving * weights->dim(0) * (std::ssize(channels) - 1) > weights->shape().back()) {
    return absl::OkStatus();
  }
  const std::vector<ValueId> parts =
      editor.ProducedBy(conv.input(kLayerInput), OpId::kConcat)->inputs;
  NodeAdder add(editor, conv.name);
  const std::vector<ValueId> own_weights = WeightsOfParts(add, conv.input(kLayerWeights), channels);
  ValueId sums = kNoValue;
  for (size_t i = 0; i + 1 < parts.size(); ++i)
    sums = add.Op(OpId::kFusedConv, {parts[i], own_weights[i], /*bias=*/kNoValue, sums});
  // The last part takes the bias and the activation.
  add.Replace(conv.outputs[0], add.Op(OpId::kFusedConv,
                                      {parts.back(), own_weights.back(), conv.input(kLayerBias),
                                       sums, conv.input(kLayerSlopes)},
                                      conv.attributes));
  return add.status();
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
