// Dynamically quantised graphs compute Cast(IntegerMatMul(x, w)) * (x's scale * w's scales). That
// is the float product of dequantised operands, the form that the other passes fuse.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "graph/dims.h"
#include "graph/dtype.h"
#include "graph/ops/quantization.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

struct ScaledProduct {
  Node product;
  std::optional<Node> transpose;  // Between the product and the Cast.
  ValueId input_scale;
  Quantization weights;
};

bool IsScalarValue(const Editor& editor, ValueId value) {
  const std::optional<Shape> shape = editor.value(value).type.shape();
  return shape && shape->size() <= 1 && Product(*shape) == 1;
}

std::optional<Quantization> WeightQuantization(const Editor& editor, const Node& product,
                                               const Tensor& scales) {
  const Tensor* weights = editor.constant(product.inputs[1]);
  const Tensor* zeros = editor.constant(product.input(3));
  if (weights == nullptr || weights->rank() < 2 || weights->size() == 0 || scales.rank() > 1 ||
      (zeros == nullptr && product.input(3) != kNoValue)) {
    return std::nullopt;
  }
  const bool is_conv = product.Is("IntegerConv");
  const int axis = is_conv ? 0 : weights->rank() - 1;
  const int64_t channels = weights->dim(axis);
  const absl::Span<const float> values = scales.values<float>();
  // A vector of scales lies along the last axis, where a convolution may not have its channels.
  if ((values.size() != 1 && (is_conv || std::ssize(values) != channels)) ||
      !std::ranges::all_of(values, [](float scale) { return scale > 0 && std::isfinite(scale); })) {
    return std::nullopt;
  }
  const std::vector<int64_t> points = zeros ? ToInt64s(*zeros) : std::vector<int64_t>{0};
  Quantization quantization = {
      {values.begin(), values.end()}, {points.begin(), points.end()}, axis};
  quantization.scales.resize(channels, values[0]);
  quantization.zero_points.resize(channels, static_cast<int32_t>(points[0]));
  return quantization;
}

std::optional<ScaledProduct> AsScaledProduct(const Editor& editor, ValueId sums, ValueId factor) {
  const Node* cast = editor.ProducedBy(sums, "Cast");
  const Node* scales = editor.ProducedBy(factor, "Mul");
  if (cast == nullptr || scales == nullptr || editor.value(sums).type.dtype != DType::kFloat32) {
    return std::nullopt;
  }
  const Node* transpose = editor.ProducedBy(cast->inputs[0], "Transpose");
  const Node* product = editor.ProducedBy((transpose ? transpose : cast)->inputs[0], "IntegerConv");
  if (product == nullptr) product = editor.ProducedBy(cast->inputs[0], "IntegerMatMul");
  const int constant = editor.constant(scales->inputs[0]) != nullptr ? 0 : 1;
  const Tensor* weight_scales = editor.constant(scales->inputs[constant]);
  const ValueId input_scale = scales->inputs[1 - constant];
  if (product == nullptr || weight_scales == nullptr || !IsScalarValue(editor, input_scale) ||
      product->input(2) == kNoValue || !IsScalarValue(editor, product->input(2))) {
    return std::nullopt;
  }
  std::optional<Quantization> weights = WeightQuantization(editor, *product, *weight_scales);
  if (!weights) return std::nullopt;
  return ScaledProduct{*product, transpose ? std::optional(*transpose) : std::nullopt, input_scale,
                       *std::move(weights)};
}

absl::StatusOr<ValueId> EmitFloatProduct(Editor& editor, const ScaledProduct& scaled) {
  const Node& product = scaled.product;
  Attributes of_weights;
  StoreQuantization(scaled.weights, of_weights);
  TROUPE_ASSIGN_OR_RETURN(
      const ValueId x, editor.AddNode(product.name, "Dequantize",
                                      {product.inputs[0], scaled.input_scale, product.inputs[2]}));
  TROUPE_ASSIGN_OR_RETURN(
      const ValueId w, editor.AddNode(product.name, "Dequantize", {product.inputs[1]}, of_weights));
  TROUPE_ASSIGN_OR_RETURN(
      const ValueId y, editor.AddNode(product.name, product.Is("IntegerConv") ? "Conv" : "MatMul",
                                      {x, w}, product.attributes));
  if (!scaled.transpose) return y;
  return editor.AddNode(scaled.transpose->name, "Transpose", {y}, scaled.transpose->attributes);
}

// Lifts a Transpose over a DynamicQuantize, so that it can cancel with one on the float side.
absl::Status TransposeBeforeQuantizing(Editor& editor, const Node& transpose) {
  const Node* producer = editor.ProducedBy(transpose.inputs[0], "DynamicQuantize");
  if (producer == nullptr || editor.SoleReader(producer->outputs[0]) == kNoNode ||
      producer->outputs[0] != transpose.inputs[0]) {
    return absl::OkStatus();
  }
  const Node quantize = *producer;
  TROUPE_ASSIGN_OR_RETURN(const ValueId x, editor.AddNode(transpose.name, "Transpose",
                                                          quantize.inputs, transpose.attributes));
  TROUPE_ASSIGN_OR_RETURN(const ValueId bytes,
                          editor.AddNode(quantize.name, "DynamicQuantize", {x}));
  const std::vector<ValueId> results = editor.node(editor.producer(bytes)).outputs;
  editor.Replace(transpose.outputs[0], bytes);
  for (const int i : {1, 2}) editor.Replace(quantize.outputs[i], results[i]);
  return absl::OkStatus();
}

}  // namespace

absl::Status ScaleIntegerProducts(Editor& editor) {
  for (NodeId id = 0, count = editor.num_nodes(); id < count; ++id) {
    if (!editor.is_live(id)) continue;
    const Node& node = editor.node(id);
    if (node.Is("Transpose")) {
      TROUPE_RETURN_IF_ERROR(TransposeBeforeQuantizing(editor, Node(node)));
    } else if (node.Is("Mul")) {
      std::optional<ScaledProduct> scaled = AsScaledProduct(editor, node.inputs[0], node.inputs[1]);
      if (!scaled) scaled = AsScaledProduct(editor, node.inputs[1], node.inputs[0]);
      if (!scaled) continue;
      const ValueId output = node.outputs[0];
      TROUPE_ASSIGN_OR_RETURN(const ValueId result, EmitFloatProduct(editor, *scaled));
      editor.Replace(output, result);
    }
  }
  return absl::OkStatus();
}

}  // namespace troupe
