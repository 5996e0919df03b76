// Moves each Dequantize later, and each Quantize earlier, past nodes that only move or pick
// elements. Those nodes then handle 8-bit data, which is a quarter of the size. The conversions
// also end up next to the arithmetic that they can be fused with.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/linear.h"
#include "graph/ops/layers/quantization.h"
#include "graph/ops/movement/rearrange.h"
#include "graph/passes/editing/conversions.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

size_t CountMovedOperands(const Node& node) {
  return node.Is(OpId::kConcat) ? node.inputs.size() : 1;
}

bool PadsWithZeros(const NodeView& pad) {
  return !pad.has_input(2) || (pad.constant(2) != nullptr && *pad.constant(2)->data<float>() == 0);
}

// Whether every window of a MaxPool covers some of the input. A window that covers only padding
// gives minus infinity, which no quantised integer can represent.
bool WindowsAlwaysMeetInput(const NodeView& pool) {
  const Attributes& attributes = pool.attributes();
  const absl::Span<const int64_t> window = attr::kWindow.Of(attributes);
  const absl::Span<const int64_t> pads = attr::kPads.Of(attributes);
  const std::optional<Dims>& x = pool.input(0).dims;
  for (size_t i = 0; i < pads.size() / 2; ++i) {
    const int64_t before = pads[i];
    const int64_t after = pads[window.size() + i];
    const bool may_be_empty = !x || !(*x)[i + 1].is_constant() || (*x)[i + 1].size() == 0;
    const bool padding_has_window =
        before + after >= window[i] || (before > 0 && attr::kCeilMode.Of(attributes));
    if (std::max(before, after) >= window[i] || (may_be_empty && padding_has_window)) return false;
  }
  return AllEqual(attr::kDilations.Of(attributes), 1);
}

// Whether the node gives the same whether it comes before or after a Dequantize with one scale.
bool CommutesWithDequantize(const Editor& editor, NodeId id) {
  const Node& node = editor.node(id);
  if (node.Is(OpId::kPad)) return PadsWithZeros(editor.view(id));
  if (node.Is(OpId::kResize)) {
    return attr::kMode.Of(node) == "nearest" && attr::kCoordinates.Of(node) != "tf_crop_and_resize";
  }
  if (node.Is(OpId::kMaxPool)) return WindowsAlwaysMeetInput(editor.view(id));
  return node.OnlyMovesData() || node.Is(OpId::kArgMax) || node.Is(OpId::kArgMin);
}

// The position in the node's output of its input's `axis`, along which the scales vary. Returns
// nothing if the node splits that axis or merges it with another.
std::optional<int> MovedAxis(const NodeView& node, int axis) {
  const std::optional<Shape> from = node.input(0).shape();
  const std::optional<Shape> to = node.output(0).shape();
  if (!from || !to) return std::nullopt;
  if (node.node().Is(OpId::kTranspose)) {
    const Shape perm = TransposePermutation(node.attributes(), static_cast<int>(from->size()));
    return static_cast<int>(std::ranges::find(perm, axis) - perm.begin());
  }
  if (!node.node().op->view) return std::nullopt;
  const int64_t outer = Product(absl::MakeSpan(*from).first(axis));
  for (int i = 0; i < std::ssize(*to); ++i) {
    if ((*to)[i] == (*from)[axis] && Product(absl::MakeSpan(*to).first(i)) == outer) return i;
  }
  return std::nullopt;
}

// Returns `value` as plain integers, without a quantisation in its type. Nothing is lost, since the
// Dequantize that follows has the scales in its attributes.
absl::StatusOr<ValueId> Unlabelled(Editor& editor, ValueId value, const std::string& name) {
  while (const Node* relabel = editor.ProducedBy(value, OpId::kRelabel)) value = relabel->inputs[0];
  if (!editor.value(value).type.quantization) return value;
  return editor.AddNode(name, OpId::kRelabel, {value});
}

ValueId ZeroPointOf(Editor& editor, const Int8Conversion& conversion) {
  const int32_t zero = conversion.quantization.zero_points[0];
  const bool is_signed = editor.value(conversion.node.inputs[0]).type.dtype == DType::kInt8;
  return editor.AddConstant(is_signed ? Tensor::Scalar(static_cast<int8_t>(zero))
                                      : Tensor::Scalar(static_cast<uint8_t>(zero)),
                            Cat("the number ", zero), {});
}

absl::Status SinkDequantize(Editor& editor, NodeId id) {
  std::optional<Int8Conversion> first = DequantizeBefore(editor, editor.node(id).input(0));
  if (!first || !CommutesWithDequantize(editor, id)) {
    return absl::OkStatus();
  }
  Node node = editor.node(id);
  const TensorType stored = editor.value(first->node.inputs[0]).type;
  bool unlabel = IsQuantizedAlongAxis(stored);
  for (size_t i = 0; i < CountMovedOperands(node); ++i) {
    const std::optional<Int8Conversion> part = DequantizeBefore(editor, node.inputs[i]);
    if (!part || part->quantization != first->quantization) return absl::OkStatus();
    node.inputs[i] = part->node.inputs[0];
    const TensorType& type = editor.value(node.inputs[i]).type;
    if (type.dtype != stored.dtype) return absl::OkStatus();
    unlabel |= type.quantization != stored.quantization;
  }
  if (!first->per_tensor()) {
    const std::optional<int> axis = MovedAxis(editor.view(id), first->quantization.axis);
    if (!axis) return absl::OkStatus();
    first->node.attributes.Set({attr::kAxis, *axis});
  }
  for (size_t i = 0; unlabel && i < CountMovedOperands(node); ++i) {
    TROUPE_ASSIGN_OR_RETURN(node.inputs[i], Unlabelled(editor, node.inputs[i], node.name));
  }
  if (node.Is(OpId::kPad)) {
    node.inputs.resize(std::max<size_t>(node.inputs.size(), 3));
    node.inputs[2] = ZeroPointOf(editor, *first);
  }
  TROUPE_ASSIGN_OR_RETURN(const ValueId moved,
                          editor.AddNode(node.name, node.op_id(), node.inputs, node.attributes));
  std::vector<ValueId> results = editor.node(editor.producer(moved)).outputs;
  for (ValueId& result : results) {
    if (editor.value(result).type.dtype != stored.dtype) continue;  // An index, as from ArgMax.
    TROUPE_ASSIGN_OR_RETURN(result, editor.AddNode(first->node.name, OpId::kDequantize, {result},
                                                   first->node.attributes));
  }
  for (size_t i = 0; i < results.size(); ++i) editor.Replace(node.outputs[i], results[i]);
  return absl::OkStatus();
}

// Rewrites a Concat of dequantised constants with different scales, such as the gates of an LSTM,
// as one 8-bit constant with a scale for each index along the joined axis.
absl::Status JoinQuantizedConstants(Editor& editor, NodeId id) {
  if (!editor.node(id).Is(OpId::kConcat)) return absl::OkStatus();
  Node node = editor.node(id);
  Quantization joined;
  DType dtype = DType::kUnknown;
  for (ValueId& input : node.inputs) {
    const std::optional<Int8Conversion> part = DequantizeBefore(editor, input);
    const Tensor* bytes = part ? editor.constant(input = part->node.inputs[0]) : nullptr;
    if (bytes == nullptr || bytes->size() == 0) return absl::OkStatus();
    if (dtype == DType::kUnknown) dtype = bytes->dtype();
    joined.axis = static_cast<int>((attr::kAxis.Of(node) + bytes->rank()) % bytes->rank());
    const auto& [scales, zero_points, axis] = part->quantization;
    if (bytes->dtype() != dtype || (!part->per_tensor() && axis != joined.axis)) {
      return absl::OkStatus();
    }
    for (int64_t i = 0; i < bytes->dim(joined.axis); ++i) {
      joined.scales.push_back(scales[i % scales.size()]);
      joined.zero_points.push_back(zero_points[i % scales.size()]);
    }
  }
  for (ValueId& input : node.inputs) {
    TROUPE_ASSIGN_OR_RETURN(input, Unlabelled(editor, input, node.name));
  }
  Attributes attributes;
  StoreQuantization(joined, attributes);
  TROUPE_ASSIGN_OR_RETURN(ValueId result,
                          editor.AddNode(node.name, OpId::kConcat, node.inputs, node.attributes));
  TROUPE_ASSIGN_OR_RETURN(
      result, editor.AddNode(node.name, OpId::kDequantize, {result}, std::move(attributes)));
  editor.Replace(node.outputs[0], result);
  return absl::OkStatus();
}

absl::Status HoistQuantize(Editor& editor, NodeId id) {
  const Node& mover = editor.node(id);
  if (mover.op == nullptr || mover.Is(OpId::kRelabel)) return absl::OkStatus();
  if (!mover.op->view && !mover.Is(OpId::kTranspose) && !mover.Is(OpId::kConcat))
    return absl::OkStatus();
  const std::optional<Int8Conversion> quantize = QuantizeAfter(editor, mover.outputs[0]);
  if (!quantize) return absl::OkStatus();
  Node node = mover;
  for (size_t i = 0; i < CountMovedOperands(node); ++i) {
    TROUPE_ASSIGN_OR_RETURN(node.inputs[i],
                            editor.AddNode(quantize->node.name, OpId::kQuantize, {node.inputs[i]},
                                           quantize->node.attributes));
  }
  TROUPE_ASSIGN_OR_RETURN(const ValueId moved,
                          editor.AddNode(node.name, node.op_id(), node.inputs, node.attributes));
  editor.Replace(quantize->node.outputs[0], moved);
  return absl::OkStatus();
}

// If a Resize lies between a Dequantize and a Quantize with the same quantisation, it can
// interpolate the stored integers directly. Its own rounding then does what the Quantize did.
absl::Status ResizeStoredValues(Editor& editor, NodeId id) {
  if (!editor.node(id).Is(OpId::kResize)) return absl::OkStatus();
  Node node = editor.node(id);
  const std::optional<Int8Conversion> before = DequantizeBefore(editor, node.inputs[0]);
  const std::optional<Int8Conversion> after = QuantizeAfter(editor, node.outputs[0]);
  if (!before || !after || before->quantization != after->quantization ||
      attr::kCoordinates.Of(node) == "tf_crop_and_resize") {
    return absl::OkStatus();
  }
  const TensorType& from = editor.value(node.inputs[0] = before->node.inputs[0]).type;
  const TensorType& to = editor.value(after->node.outputs[0]).type;
  if (from.dtype != to.dtype || from.quantization != to.quantization) return absl::OkStatus();
  std::string ties(attr::kTies.Of(after->node));
  // A Quantize rounds to even before it adds the zero point. With an odd zero point, the stored
  // result of a tie is therefore odd.
  if (ties == "even" && after->quantization.zero_points[0] % 2 != 0) ties = "odd";
  node.attributes.Set({attr::kTies, std::move(ties)});
  TROUPE_ASSIGN_OR_RETURN(const ValueId resized,
                          editor.AddNode(node.name, OpId::kResize, node.inputs, node.attributes));
  editor.Replace(after->node.outputs[0], resized);
  return absl::OkStatus();
}

}  // namespace

absl::Status MoveToIntegers(Editor& editor) {
  const NodeId count = editor.num_nodes();
  for (NodeId id = 0; id < count; ++id) {
    if (editor.is_live(id)) TROUPE_RETURN_IF_ERROR(SinkDequantize(editor, id));
    if (editor.is_live(id)) TROUPE_RETURN_IF_ERROR(JoinQuantizedConstants(editor, id));
    if (editor.is_live(id)) TROUPE_RETURN_IF_ERROR(ResizeStoredValues(editor, id));
  }
  for (NodeId id = count; id-- > 0;) {
    if (editor.is_live(id)) TROUPE_RETURN_IF_ERROR(HoistQuantize(editor, id));
  }
  return absl::OkStatus();
}

}  // namespace troupe
