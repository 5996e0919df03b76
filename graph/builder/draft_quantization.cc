// An operator on quantised tensors means: dequantise the operands, compute in float, and quantise
// the results. The draft adds those conversions as nodes of their own. So only the operators of
// graph/ops/layers/quantization.cc, and those that merely move data, ever see a quantised tensor.
#include <algorithm>
#include <string_view>
#include <utility>
#include <variant>

#include "graph/base/dtype.h"
#include "graph/builder/draft.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/quantization.h"

namespace troupe {
namespace {

constexpr int kPadValue = 2;

// Whether the node works on the stored integers themselves, so that no conversions are added around
// it.
bool TakesStoredValues(const Node& node) {
  const auto is_graph = [](const Attribute& attribute) {
    return std::holds_alternative<Graph>(attribute.value);
  };
  return node.custom || node.op->reads_shape_only || node.Is(OpId::kRelabel) ||
         std::ranges::any_of(node.attributes, is_graph);
}

bool StatesQuantization(const Node& node) {
  const auto scales = attr::kScales.Find(node);  // Defaults are not filled in yet.
  return node.input(1) != kNoValue || (scales && !scales->empty());
}

// Whether the node can move quantised integers as they are.
bool PassesThrough(const NodeView& node) {
  if (!node.has_input(0) || !node.input(0).quantization) return false;
  const TensorType& x = node.input(0);
  const auto differs = [&](const TensorType& type) {
    return type.quantization && (type.quantization != x.quantization || type.dtype != x.dtype);
  };
  for (int i = 1; i < node.num_inputs(); ++i) {
    if (node.has_input(i) && differs(node.input(i))) return false;
  }
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (differs(node.output(i)) || IsFloat(node.output(i).dtype)) return false;
  }
  const Node& source = node.node();
  if (IsQuantizedAlongAxis(x)) return source.Is(OpId::kIdentity) || source.Is(OpId::kTranspose);
  return source.OnlyMovesData() || source.Is(OpId::kResize);
}

Attributes QuantizeAttributes(const TensorType& type, Attributes attributes = {}) {
  attributes.Set({attr::kTo, type.dtype});
  StoreQuantization(*type.quantization, attributes);
  return attributes;
}

}  // namespace

absl::StatusOr<Draft::Ids> Draft::AddOp(Node node) {
  const auto is_quantized = [&](ValueId id) {
    return id != kNoValue && value(id).type.quantization.has_value();
  };
  if (TakesStoredValues(node) || (std::ranges::none_of(node.inputs, is_quantized) &&
                                  std::ranges::none_of(node.outputs, is_quantized))) {
    return AddExactOp(std::move(node));
  }
  if (PassesThrough(NodeView::In(graph_.values, node))) {
    if (node.Is(OpId::kPad)) TROUPE_RETURN_IF_ERROR(PadWithZeroPoint(node));
    return AddExactOp(std::move(node));
  }
  if (node.Is(OpId::kDequantize)) {
    if (is_quantized(node.input(0)) && !StatesQuantization(node)) {
      StoreQuantization(*value(node.inputs[0]).type.quantization, node.attributes);
    }
    return AddExactOp(std::move(node));
  }
  for (ValueId& input : node.inputs) {
    if (!is_quantized(input)) continue;
    // If this node's outputs are declared, its operands may have no producer yet. Declaring the
    // Dequantize's output too postpones its inference in the same way.
    Ids floats(node.outputs.empty() ? 0 : 1);
    for (ValueId& id : floats) id = DeclareFloatsOf(input);
    TROUPE_ASSIGN_OR_RETURN(floats,
                            AddOp({node.name, &DefOf(OpId::kDequantize), {}, {input}, floats}));
    input = floats[0];
  }
  return AddQuantizing(std::move(node));
}

absl::StatusOr<Draft::Ids> Draft::AddQuantizing(Node node) {
  const Ids declared = node.outputs;
  if (node.Is(OpId::kQuantize)) {
    if (!declared.empty() && value(declared[0]).type.quantization && !StatesQuantization(node)) {
      node.attributes = QuantizeAttributes(value(declared[0]).type, std::move(node.attributes));
    }
    return AddExactOp(std::move(node));
  }
  for (ValueId& output : node.outputs) {
    if (!value(output).type.quantization) continue;
    const ValueId floats = DeclareFloatsOf(output);
    Node quantize{node.name,
                  &DefOf(OpId::kQuantize),
                  QuantizeAttributes(value(output).type),
                  {floats},
                  {std::exchange(output, floats)}};
    TROUPE_RETURN_IF_ERROR(AddExactOp(std::move(quantize)).status());
  }
  TROUPE_ASSIGN_OR_RETURN(const Ids outputs, AddExactOp(std::move(node)));
  return declared.empty() ? outputs : declared;
}

ValueId Draft::DeclareFloatsOf(ValueId quantized) {
  return AddValue({.name = value(quantized).name}, Source::kNone);
}

absl::Status Draft::PadWithZeroPoint(Node& pad) {
  if (pad.input(kPadValue) != kNoValue) return absl::OkStatus();
  const TensorType& x = value(pad.inputs[0]).type;
  Tensor zero;
  TROUPE_RETURN_IF_ERROR(VisitInteger(x.dtype, [&]<class T>(T) {
    zero = Tensor::Scalar(static_cast<T>(x.quantization->zero_points[0]));
    return absl::OkStatus();
  }));
  if (pad.inputs.size() <= kPadValue) pad.inputs.resize(kPadValue + 1, kNoValue);
  pad.inputs[kPadValue] = AddValue(ValueInfo::OfConstant(std::move(zero)), Source::kConstant);
  return absl::OkStatus();
}

}  // namespace troupe
