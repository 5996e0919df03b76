#include "graph/passes/editing/channels.h"

#include "graph/ir/op_def.h"

namespace troupe {

int64_t ChannelsOf(const Editor& editor, ValueId id) {
  const TensorType& type = editor.value(id).type;
  const bool has_channels = type.dtype == DType::kFloat32 && type.dims && !type.dims->empty();
  return has_channels ? type.dims->back().size() : -1;
}

bool WorksAlongChannels(const Editor& editor, const Node& node) {
  const int64_t axis = attr::kAxis.Of(node);
  return ChannelsOf(editor, node.inputs[0]) > 0 &&
         (axis == -1 || axis + 1 == std::ssize(*editor.value(node.inputs[0]).type.dims));
}

std::vector<int64_t> JoinedChannels(const Editor& editor, ValueId id) {
  const Node* concat = editor.ProducedBy(id, OpId::kConcat);
  if (concat == nullptr || !WorksAlongChannels(editor, *concat)) return {};
  std::vector<int64_t> channels;
  for (const ValueId part : concat->inputs) {
    if (channels.emplace_back(ChannelsOf(editor, part)) < 1) return {};
  }
  return channels;
}

std::vector<ValueId> WeightsOfParts(NodeAdder& add, ValueId weights,
                                    absl::Span<const int64_t> channels) {
  std::vector<ValueId> parts;
  int64_t first = 0;
  for (const int64_t count : channels) {
    parts.push_back(add.Op(
        OpId::kSlice, {weights, add.Ints({first}), add.Ints({first + count}), add.Ints({-1})}));
    first += count;
  }
  return parts;
}

}  // namespace troupe
