// Dynamically quantised graphs compute Cast(IntegerMatMul(x, w)) * (x's scale * w's scales). That
// equals the float product of the dequantised operands, so this pass rewrites it in that form,
// which the later passes know how to fuse. A Cast without the Mul is rewritten likewise, with
// scales of 1.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ops/layers/quantization.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// The int32 operand of a Cast to float32: an integer product, perhaps transposed, perhaps plus a
// bias.
struct IntegerSums {
  bool is_conv() const { return product.Is(OpId::kIntegerConv); }

  Node product;
  std::optional<Node> transpose;
  ValueId addend = kNoValue;  // An int32 bias, which is added last.
};

std::optional<IntegerSums> AsIntegerSums(const Editor& editor, ValueId sums) {
  const Node* transpose = editor.ProducedBy(sums, OpId::kTranspose);
  const Node* product =
      editor.ProducedBy(transpose ? transpose->inputs[0] : sums, OpId::kIntegerConv);
  if (product == nullptr) product = editor.ProducedBy(sums, OpId::kIntegerMatMul);
  if (product == nullptr) return std::nullopt;
  return IntegerSums{*product, transpose ? std::optional(*transpose) : std::nullopt};
}

std::optional<IntegerSums> SumsCastTo(const Editor& editor, ValueId floats) {
  const Node* cast = editor.ProducedBy(floats, OpId::kCast);
  if (cast == nullptr || editor.value(floats).type.dtype != DType::kFloat32) return std::nullopt;
  const Node* add = editor.ProducedBy(cast->inputs[0], OpId::kAdd);
  std::optional<IntegerSums> sums = AsIntegerSums(editor, (add ? add : cast)->inputs[0]);
  if (sums && add) sums->addend = add->inputs[1];
  return sums;
}

bool IsScalarValue(const Editor& editor, ValueId value) {
  const std::optional<Shape> shape = editor.value(value).type.shape();
  return shape && shape->size() <= 1 && Product(*shape) == 1;
}

// Nothing unless the weights and their zero points are constants, and `scales` suit them.
std::optional<Quantization> WeightQuantization(const Editor& editor, const IntegerSums& sums,
                                               const Tensor& scales) {
  const Tensor* weights = editor.constant(sums.product.inputs[1]);
  const Tensor* zeros = editor.constant(sums.product.input(3));
  if (weights == nullptr || weights->rank() < 2 || weights->size() == 0 || scales.rank() > 1 ||
      (zeros == nullptr && sums.product.input(3) != kNoValue)) {
    return std::nullopt;
  }
  const int axis = sums.is_conv() ? 0 : weights->rank() - 1;
  const int64_t channels = weights->dim(axis);
  const absl::Span<const float> values = scales.values<float>();
  // A vector of scales lies along the last axis, where a convolution may not have its channels.
  if ((values.size() != 1 && (sums.is_conv() || std::ssize(values) != channels)) ||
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

ValueId UnitScale(Editor& editor) {
  return editor.AddConstant(Tensor::Scalar(1.0f), "the number 1", {});
}

// Adds the float form of the product. If `weights` is not given, the weights' scale is 1.
absl::StatusOr<ValueId> EmitFloatProduct(Editor& editor, const IntegerSums& sums,
                                         ValueId input_scale,
                                         const std::optional<Quantization>& weights) {
  const Node& product = sums.product;
  TROUPE_ASSIGN_OR_RETURN(
      const ValueId x,
      editor.AddNode(product.name, OpId::kDequantize,
                     {product.inputs[0], input_scale, product.input(2)}, {{attr::kAxis, -2}}));
  std::vector<ValueId> operands = {product.inputs[1]};
  Attributes attributes = {{attr::kAxis, sums.is_conv() ? 0 : -1}};
  if (weights) {
    StoreQuantization(*weights, attributes);
  } else {
    operands.insert(operands.end(), {UnitScale(editor), product.input(3)});
  }
  TROUPE_ASSIGN_OR_RETURN(const ValueId w,
                          editor.AddNode(product.name, OpId::kDequantize, operands, attributes));
  TROUPE_ASSIGN_OR_RETURN(const ValueId y,
                          editor.AddNode(product.name, sums.is_conv() ? OpId::kConv : OpId::kMatMul,
                                         {x, w}, product.attributes));
  if (!sums.transpose) return y;
  return editor.AddNode(sums.transpose->name, OpId::kTranspose, {y}, sums.transpose->attributes);
}

// `mul` has the Cast as its operand `which`, and the product of both scales as the other.
absl::Status ScaleOperands(Editor& editor, const Node& mul, int which) {
  const std::optional<IntegerSums> sums = SumsCastTo(editor, mul.inputs[which]);
  const Node* scales = editor.ProducedBy(mul.inputs[1 - which], OpId::kMul);
  if (!sums || sums->addend != kNoValue || scales == nullptr) return absl::OkStatus();
  const int constant = editor.constant(scales->inputs[0]) != nullptr ? 0 : 1;
  const Tensor* weight_scales = editor.constant(scales->inputs[constant]);
  const ValueId input_scale = scales->inputs[1 - constant];
  if (weight_scales == nullptr || !IsScalarValue(editor, input_scale)) return absl::OkStatus();
  const std::optional<Quantization> weights = WeightQuantization(editor, *sums, *weight_scales);
  if (!weights) return absl::OkStatus();
  TROUPE_ASSIGN_OR_RETURN(const ValueId result,
                          EmitFloatProduct(editor, *sums, input_scale, weights));
  editor.Replace(mul.outputs[0], result);
  return absl::OkStatus();
}

absl::Status CastOperands(Editor& editor, const Node& cast) {
  const std::optional<IntegerSums> sums = SumsCastTo(editor, cast.outputs[0]);
  if (!sums) return absl::OkStatus();
  const std::optional<Quantization> weights =
      WeightQuantization(editor, *sums, Tensor::Scalar(1.0f));
  TROUPE_ASSIGN_OR_RETURN(ValueId result,
                          EmitFloatProduct(editor, *sums, UnitScale(editor), weights));
  if (sums->addend != kNoValue) {
    TROUPE_ASSIGN_OR_RETURN(const ValueId addend, editor.AddNode(cast.name, OpId::kCast,
                                                                 {sums->addend}, cast.attributes));
    TROUPE_ASSIGN_OR_RETURN(result, editor.AddNode(cast.name, OpId::kAdd, {result, addend}));
  }
  editor.Replace(cast.outputs[0], result);
  return absl::OkStatus();
}

// Moves a Transpose from after a DynamicQuantize to before it, where it may cancel with another
// Transpose of the floats.
absl::Status TransposeBeforeQuantizing(Editor& editor, const Node& transpose) {
  const Node* producer = editor.ProducedBy(transpose.inputs[0], OpId::kDynamicQuantize);
  if (producer == nullptr || editor.SoleReader(producer->outputs[0]) == kNoNode ||
      producer->outputs[0] != transpose.inputs[0] ||
      attr::kBatchAxes.Of(producer->attributes) != 0) {
    return absl::OkStatus();
  }
  const Node quantize = *producer;
  TROUPE_ASSIGN_OR_RETURN(const ValueId x, editor.AddNode(transpose.name, OpId::kTranspose,
                                                          quantize.inputs, transpose.attributes));
  TROUPE_ASSIGN_OR_RETURN(const ValueId bytes, editor.AddNode(quantize.name, OpId::kDynamicQuantize,
                                                              {x}, quantize.attributes));
  const std::vector<ValueId> results = editor.node(editor.producer(bytes)).outputs;
  editor.Replace(transpose.outputs[0], bytes);
  for (const int i : {1, 2}) editor.Replace(quantize.outputs[i], results[i]);
  return absl::OkStatus();
}

}  // namespace

absl::Status ScaleIntegerProducts(Editor& editor) {
  const NodeId count = editor.num_nodes();
  const auto is = [&](NodeId id, OpId op) { return editor.is_live(id) && editor.node(id).Is(op); };
  for (NodeId id = 0; id < count; ++id) {
    if (is(id, OpId::kTranspose))
      TROUPE_RETURN_IF_ERROR(TransposeBeforeQuantizing(editor, Node(editor.node(id))));
    for (const int which : {0, 1}) {
      if (is(id, OpId::kMul))
        TROUPE_RETURN_IF_ERROR(ScaleOperands(editor, Node(editor.node(id)), which));
    }
  }
  for (NodeId id = 0; id < count; ++id) {
    if (is(id, OpId::kCast)) TROUPE_RETURN_IF_ERROR(CastOperands(editor, Node(editor.node(id))));
  }
  return absl::OkStatus();
}

}  // namespace troupe
