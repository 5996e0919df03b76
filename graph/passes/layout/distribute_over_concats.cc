// Moves the work on each channel that follows a Concat of convolutions, such as a batch
// normalisation and its activation, to the parts. Each convolution can then absorb it, which saves
// a pass over the tensor. A Split that only undoes a Concat is dropped.
#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "graph/ir/op_def.h"
#include "graph/passes/editing/channels.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

bool IsScaleOrShift(const Editor& editor, const Node& node) {
  if (!node.Is(OpId::kMul) && !node.Is(OpId::kAdd)) return false;
  const Tensor* values = editor.constant(node.inputs[1]);
  const int64_t channels = ChannelsOf(editor, node.inputs[0]);
  return values != nullptr && values->rank() > 0 && values->size() == channels &&
         values->shape().back() == channels &&
         values->rank() <= std::ssize(*editor.value(node.inputs[0]).type.dims);
}

bool IsAbsorbedActivation(const Node& node) {
  return std::ranges::any_of(
      std::initializer_list<OpId>{OpId::kRelu, OpId::kClamp, OpId::kLeakyRelu, OpId::kHardSwish,
                                  OpId::kSwish, OpId::kGelu},
      [&](OpId op) { return node.Is(op); });
}

// Whether only one node reads the value, and a convolution could absorb that node.
bool EndsOpenLayer(const Editor& editor, ValueId id) {
  constexpr int kLongestChain = 4;
  for (int i = 0; i < kLongestChain; ++i) {
    if (ChannelsOf(editor, id) < 1 || editor.SoleReader(id) == kNoNode) return false;
    if (editor.ProducedBy(id, OpId::kConv) != nullptr) return true;
    const NodeId producer = editor.producer(id);
    if (producer == kNoNode || !IsScaleOrShift(editor, editor.node(producer))) return false;
    id = editor.node(producer).inputs[0];
  }
  return false;
}

// `node` and `concat` are copies, since adding a node invalidates references.
absl::Status ApplyToParts(Editor& editor, const Node& node, Node concat) {
  int64_t first = 0;
  for (ValueId& part : concat.inputs) {
    const int64_t channels = ChannelsOf(editor, part);
    std::vector<ValueId> operands = {part};
    if (node.inputs.size() > 1) {
      const float* values = editor.constant(node.inputs[1])->data<float>() + first;
      operands.push_back(
          editor.AddConstant(Tensor::FromVector(std::vector<float>(values, values + channels)),
                             Cat(channels, " channels from ", first), {node.inputs[1]}));
    }
    TROUPE_ASSIGN_OR_RETURN(
        part, editor.AddNode(node.name, node.op_id(), std::move(operands), node.attributes));
    first += channels;
  }
  TROUPE_ASSIGN_OR_RETURN(const ValueId joined, editor.AddNode(concat.name, OpId::kConcat,
                                                               concat.inputs, concat.attributes));
  editor.Replace(node.outputs[0], joined);
  return absl::OkStatus();
}

void BypassIfUndone(Editor& editor, const Node& split, const Node& concat) {
  const auto channels = [&](ValueId id) { return ChannelsOf(editor, id); };
  const auto is_known = [&](ValueId id) { return channels(id) > 0 && !editor.is_output(id); };
  if (!WorksAlongChannels(editor, split) || !std::ranges::all_of(split.outputs, is_known) ||
      !std::ranges::equal(split.outputs, concat.inputs, {}, channels, channels)) {
    return;
  }
  for (size_t i = 0; i < split.outputs.size(); ++i) {
    editor.Replace(split.outputs[i], concat.inputs[i]);
  }
}

}  // namespace

absl::Status DistributeOverConcats(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    const Node& node = editor.node(id);
    if (!editor.is_live(id) || node.input(0) == kNoValue || !node.after.empty()) continue;
    const Node* concat = editor.ProducedBy(node.inputs[0], OpId::kConcat);
    if (concat == nullptr || !WorksAlongChannels(editor, *concat)) continue;
    const auto is_open = [&](ValueId part) { return EndsOpenLayer(editor, part); };
    if (node.Is(OpId::kSplit)) {
      BypassIfUndone(editor, Node(node), Node(*concat));
    } else if ((IsScaleOrShift(editor, node) || IsAbsorbedActivation(node)) &&
               editor.SoleReader(node.inputs[0]) == id &&
               std::ranges::all_of(concat->inputs, is_open)) {
      TROUPE_RETURN_IF_ERROR(ApplyToParts(editor, Node(node), *concat));
    }
  }
  return absl::OkStatus();
}

}  // namespace troupe
