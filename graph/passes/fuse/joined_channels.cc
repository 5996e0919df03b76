#include "graph/passes/fuse/joined_channels.h"

#include "graph/ir/op_def.h"

namespace troupe {

std::vector<int64_t> JoinedChannels(const Editor& editor, ValueId id) {
  const Node* concat = editor.ProducedBy(id, OpId::kConcat);
  if (concat == nullptr) return {};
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

}  // namespace troupe
