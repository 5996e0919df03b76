#include "graph/passes/editing/conversions.h"

#include <utility>

#include "graph/ops/layers/quantization.h"

namespace troupe {

std::optional<Int8Conversion> AsInt8Conversion(const Editor& editor, NodeId id) {
  if (id == kNoNode) return std::nullopt;
  const Node& node = editor.node(id);
  if (!node.Is(OpId::kQuantize) && !node.Is(OpId::kDequantize)) return std::nullopt;
  const TensorType* floats = &editor.value(node.inputs[0]).type;
  const TensorType* bytes = &editor.value(node.outputs[0]).type;
  if (node.Is(OpId::kDequantize)) std::swap(floats, bytes);
  std::optional<Quantization> quantization = QuantizationIn(node.attributes);
  if (!quantization || floats->dtype != DType::kFloat32 || !Is8Bit(bytes->dtype)) {
    return std::nullopt;
  }
  if (quantization->axis < 0) {
    if (!bytes->dims) return std::nullopt;
    quantization->axis += static_cast<int>(bytes->dims->size());
  }
  return Int8Conversion{node, *std::move(quantization)};
}

std::optional<Int8Conversion> DequantizeBefore(const Editor& editor, ValueId value) {
  if (editor.ProducedBy(value, OpId::kDequantize) == nullptr) return std::nullopt;
  return AsInt8Conversion(editor, editor.producer(value));
}

std::optional<Int8Conversion> QuantizeAfter(const Editor& editor, ValueId value) {
  std::optional<Int8Conversion> reader = AsInt8Conversion(editor, editor.SoleReader(value));
  if (!reader || !reader->node.Is(OpId::kQuantize) || !reader->per_tensor()) return std::nullopt;
  return reader;
}

const Node* RoundingBefore(const Editor& editor, ValueId value) {
  const Node* back = editor.ProducedBy(value, OpId::kDequantize);
  if (back == nullptr || attr::kAxis.Of(back->attributes) != 0) return nullptr;
  const Node* rounding = editor.ProducedBy(back->inputs[0], OpId::kDynamicQuantize);
  return rounding != nullptr && rounding->outputs == back->inputs ? rounding : nullptr;
}

}  // namespace troupe
