#include "graph/passes/fuse/zero_padding.h"

namespace troupe {

std::optional<ZeroPadding> AsZeroPadding(const Editor& editor, ValueId value) {
  if (editor.ProducedBy(value, OpId::kPad) == nullptr) return std::nullopt;
  const NodeView pad = editor.view(editor.producer(value));
  const std::optional<std::vector<int64_t>> pads = pad.ints(1);
  if (!pads || !pad.input(0).dims || pad.input(0).dtype != DType::kFloat32 ||
      attr::kMode.Of(pad) != "constant") {
    return std::nullopt;
  }
  if (pad.has_input(2) && (!pad.constant(2) || *pad.constant(2)->data<float>() != 0)) {
    return std::nullopt;
  }
  const std::optional<std::vector<int64_t>> axes = pad.has_input(3) ? pad.ints(3) : std::nullopt;
  if (pad.has_input(3) && !axes) return std::nullopt;

  const auto rank = static_cast<int64_t>(pad.input(0).dims->size());
  ZeroPadding padding = {pad.node().input(0), std::vector<int64_t>(rank),
                         std::vector<int64_t>(rank)};
  const size_t count = pads->size() / 2;
  for (size_t i = 0; i < count; ++i) {
    if ((*pads)[i] < 0 || (*pads)[count + i] < 0) return std::nullopt;
    const size_t axis = axes ? ((*axes)[i] + rank) % rank : i;
    padding.before[axis] = (*pads)[i];
    padding.after[axis] = (*pads)[count + i];
  }
  return padding;
}

}  // namespace troupe
