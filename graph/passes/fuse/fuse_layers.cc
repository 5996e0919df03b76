// Fuses each convolution and matrix product with the padding or transposition before it, and with
// the scaling, bias, residual and activation after it. A GroupNorm takes its activation too.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/linear.h"
#include "graph/passes/editing/conversions.h"
#include "graph/passes/fuse/zero_padding.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

bool IsPlainFloat32(const TensorType& type) {
  return type.dtype == DType::kFloat32 && !type.quantization;
}

bool SwapsLastTwoAxes(absl::Span<const int64_t> perm) {
  const auto rank = static_cast<int64_t>(perm.size());
  for (int64_t axis = 0; axis + 2 < rank; ++axis) {
    if (perm[axis] != axis) return false;
  }
  return rank >= 2 && perm.back() == rank - 2;
}

// Activations that need no operand but the first.
std::optional<Activation> AsActivation(const Node& node) {
  using Kind = Activation::Kind;
  const Attributes& attributes = node.attributes;

  if (node.Is(OpId::kRelu))
    return Activation{Kind::kClamp, 0, std::numeric_limits<float>::infinity()};
  if (node.Is(OpId::kClamp)) {
    return Activation{Kind::kClamp, attr::kMin.Of(attributes), attr::kMax.Of(attributes)};
  }
  if (node.Is(OpId::kHardSwish)) return Activation{Kind::kHardSwish};
  if (node.Is(OpId::kHardSigmoid))
    return Activation{Kind::kHardSigmoid, attr::kAlpha.Of(attributes), attr::kBeta.Of(attributes)};
  if (node.Is(OpId::kSigmoid)) return Activation{Kind::kSigmoid};
  if (node.Is(OpId::kTanh)) return Activation{Kind::kTanh};
  if (node.Is(OpId::kSwish)) return Activation{Kind::kSwish, attr::kAlpha.Of(attributes)};
  if (node.Is(OpId::kGelu)) {
    return Activation{attr::kApproximate.Of(attributes) == "tanh" ? Kind::kGeluByTanh
                                                                  : Kind::kGelu};
  }
  return std::nullopt;
}

// A copy of a Conv, ConvTranspose or MatMul that absorbs its neighbours one by one. The graph is
// not rewired until Commit.
class GrowingLayer {
 public:
  GrowingLayer(Editor& editor, Node node)
      : editor_(editor), node_(std::move(node)), output_(node_.outputs[0]) {
    node_.inputs.resize(kLayerSlopes + 1, kNoValue);
  }

  absl::Status Grow() {
    const std::vector<ValueId> original_inputs = node_.inputs;
    if (node_.Is(OpId::kConv)) TROUPE_RETURN_IF_ERROR(AbsorbPaddingOfInput());
    if (node_.Is(OpId::kMatMul)) {
      AbsorbTranspose(kLayerInput, attr::kTransposeA);
      AbsorbTranspose(kLayerWeights, attr::kTransposeB);
    }
    if (channels() > 0) {
      while (TryReader(&GrowingLayer::AbsorbScaleOrShift)) {
      }
      if (!node_.Is(OpId::kConvTranspose)) {
        TryReader(&GrowingLayer::AbsorbResidual);
        TryReader(&GrowingLayer::AbsorbActivation);
      }
    }
    const bool grew = output_ != node_.outputs[0] || node_.inputs != original_inputs;
    if (grew) TROUPE_RETURN_IF_ERROR(Commit());
    // Free replaced weights now, or all of the model's would be held twice until the pass ends.
    editor_.ReleaseIfUnused(original_inputs[kLayerWeights]);
    return absl::OkStatus();
  }

 private:
  // The size of the output's last axis, if it is constant and comes from the weights.
  int64_t channels() const {
    const std::optional<Dims>& dims = editor_.value(node_.inputs[kLayerWeights]).type.dims;
    if (!dims || dims->size() < 2) return -1;
    if (!node_.Is(OpId::kMatMul)) return dims->front().size();
    return (*dims)[dims->size() - (attr::kTransposeB.Of(node_) ? 2 : 1)].size();
  }

  // Absorbs a Pad of zeros before the layer. The Pad may also come before a dynamic rounding to 8
  // bits: the range that the rounding finds always includes zero, so padding does not change it.
  absl::Status AbsorbPaddingOfInput() {
    ValueId& x = node_.inputs[kLayerInput];
    const Node* found = RoundingBefore(editor_, x);
    if (found == nullptr || attr::kBatchAxes.Of(found->attributes) > 1) {
      x = AbsorbPadding(x);
      return absl::OkStatus();
    }
    const Node rounding = *found;
    const ValueId unpadded = AbsorbPadding(rounding.inputs[0]);
    if (unpadded == rounding.inputs[0]) return absl::OkStatus();
    TROUPE_ASSIGN_OR_RETURN(
        const ValueId bytes,
        editor_.AddNode(rounding.name, OpId::kDynamicQuantize, {unpadded}, rounding.attributes));
    TROUPE_ASSIGN_OR_RETURN(x, editor_.AddNode(rounding.name, OpId::kDequantize,
                                               editor_.node(editor_.producer(bytes)).outputs));
    return absl::OkStatus();
  }

  // Returns what the layer is to read in place of `x`.
  ValueId AbsorbPadding(ValueId x) {
    const std::optional<ZeroPadding> padding = AsZeroPadding(editor_, x);
    if (!padding || attr::kPadding.Of(node_) != "explicit") return x;
    if (!AllEqual({padding->before.front(), padding->before.back(), padding->after.front(),
                   padding->after.back()},
                  0)) {
      return x;
    }
    const size_t axes = padding->before.size() - 2;
    const absl::Span<const int64_t> own = attr::kPads.Of(node_);
    std::vector<int64_t> pads(own.begin(), own.end());
    pads.resize(2 * axes);
    for (size_t axis = 0; axis < axes; ++axis) {
      pads[axis] += std::min(padding->before[axis + 1], kMaxFusedPad + 1);
      pads[axes + axis] += std::min(padding->after[axis + 1], kMaxFusedPad + 1);
    }
    if (*std::max_element(pads.begin(), pads.end()) > kMaxFusedPad) return x;
    node_.attributes.Set({attr::kPads, std::move(pads)});
    return padding->source;
  }

  void AbsorbTranspose(LayerOperand operand, BoolKey flag) {
    const Node* transpose = editor_.ProducedBy(node_.inputs[operand], OpId::kTranspose);
    if (transpose == nullptr || !SwapsLastTwoAxes(attr::kPerm.Of(transpose->attributes))) return;
    // If the operand's rank is unknown, only the Transpose tells it, and later nodes may rely on
    // that.
    if (!editor_.value(transpose->input(0)).type.dims) return;
    node_.attributes.Set({flag, !flag.Of(node_)});
    node_.inputs[operand] = transpose->input(0);
  }

  // Calls `absorb` with the only reader of the current output and with that reader's other operand,
  // and returns whether it was absorbed. Views in between are skipped if they keep the channel
  // axis; Commit adds them again after the fused layer.
  bool TryReader(bool (GrowingLayer::*absorb)(const Node& reader, ValueId other)) {
    const ValueId before = output_;
    const size_t views_before = views_.size();
    while (PassView()) {
    }
    if (OfferReader(absorb)) return true;
    output_ = before;
    views_.resize(views_before);
    return false;
  }

  bool PassView() {
    const NodeId id = editor_.SoleReader(output_);
    if (id == kNoNode) return false;
    const Node& view = editor_.node(id);
    if (view.op == nullptr || !view.op->view || view.input(0) != output_) return false;
    const TensorType& type = editor_.value(view.outputs[0]).type;
    if (!IsPlainFloat32(type) || !type.dims || type.dims->empty() ||
        type.dims->back().size() != channels()) {
      return false;
    }
    views_.push_back(view);
    output_ = view.outputs[0];
    return true;
  }

  bool OfferReader(bool (GrowingLayer::*absorb)(const Node& reader, ValueId other)) {
    const NodeId id = editor_.SoleReader(output_);
    if (id == kNoNode) return false;
    const Node& reader = editor_.node(id);
    if (reader.stage != nullptr) return false;
    const bool first = reader.input(0) == output_;
    if (!first && !reader.Is(OpId::kAdd) && !reader.Is(OpId::kMul)) return false;
    const ValueId result = reader.outputs[0];
    if (!IsPlainFloat32(editor_.value(result).type)) return false;
    if (!(this->*absorb)(reader, reader.input(first ? 1 : 0))) return false;
    output_ = result;
    return true;
  }

  // The constant `id` as one number for each output channel. Returns nothing unless it is finite,
  // varies along no other axis, and leaves the output's shape unchanged when broadcast.
  std::optional<std::vector<float>> PerChannel(ValueId id) const {
    const Tensor* constant = editor_.constant(id);
    if (constant == nullptr || constant->dtype() != DType::kFloat32) return std::nullopt;
    const std::optional<Dims>& dims = editor_.value(output_).type.dims;
    if (constant->rank() > (dims ? static_cast<int>(dims->size()) : 1)) return std::nullopt;
    const absl::Span<const float> values = constant->values<float>();
    if (!AllFinite(values)) return std::nullopt;
    if (values.size() == 1) return std::vector<float>(channels(), values[0]);
    if (constant->size() != channels() || constant->shape().back() != channels()) {
      return std::nullopt;
    }
    return std::vector<float>(values.begin(), values.end());
  }

  static bool AllFinite(absl::Span<const float> values) {
    return std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); });
  }

  bool AbsorbScaleOrShift(const Node& reader, ValueId other) {
    const bool scales = reader.Is(OpId::kMul) || reader.Is(OpId::kDiv);
    if (!scales && !reader.Is(OpId::kAdd) && !reader.Is(OpId::kSub)) return false;
    std::optional<std::vector<float>> values = PerChannel(other);
    const ValueId bias = node_.inputs[kLayerBias];
    if (!values || (bias != kNoValue && editor_.constant(bias) == nullptr)) return false;
    for (float& value : *values) {
      if (reader.Is(OpId::kDiv)) value = 1 / value;
      if (reader.Is(OpId::kSub)) value = -value;
    }
    std::vector<float> new_bias = *values;
    std::vector<ValueId> sources = {other};
    if (bias != kNoValue) {
      sources.push_back(bias);
      const float* old = editor_.constant(bias)->data<float>();
      for (float& value : new_bias) value = scales ? value * *old++ : value + *old++;
    }
    if (!AllFinite(new_bias)) return false;
    if (scales && !ScaleWeights(*values, reader.op_id(), other)) return false;
    if (scales && bias == kNoValue) return true;
    node_.inputs[kLayerBias] =
        editor_.AddConstant(Tensor::FromVector(std::move(new_bias)),
                            Cat("bias of ", channels(), " after ", reader.op_name()), sources);
    return true;
  }

  // Multiplies each channel's weights by its scale. It declines if a weight would become infinite,
  // as it can with a mask's -FLT_MAX, because an input of zero would then give NaN.
  bool ScaleWeights(const std::vector<float>& scales, OpId op, ValueId source) {
    const ValueId id = node_.inputs[kLayerWeights];
    if (editor_.constant(id) == nullptr) return false;
    const Tensor& weights = *editor_.constant(id);
    // How many neighbouring weights belong to one channel.
    int64_t stretch = weights.size() / channels();
    if (node_.Is(OpId::kMatMul)) stretch = attr::kTransposeB.Of(node_) ? weights.shape().back() : 1;
    std::vector<float> scaled(weights.values<float>().begin(), weights.values<float>().end());
    for (auto next = scaled.begin(); next != scaled.end();) {
      for (const float scale : scales) {
        next = std::transform(next, next + stretch, next, [scale](float w) { return w * scale; });
      }
    }
    if (!AllFinite(scaled)) return false;
    node_.inputs[kLayerWeights] = editor_.AddConstant(
        *Tensor::FromVector(weights.shape(), std::move(scaled)),
        Cat("weights in stretches of ", stretch, " after ", NameOf(op)), {id, source});
    // Otherwise a chain of scales would keep a copy of the weights for each.
    editor_.ReleaseIfUnused(id);
    return true;
  }

  // Fusing cannot create a cycle: the Add is the only reader of the layer's output, so the residual
  // does not depend on the layer.
  bool AbsorbResidual(const Node& reader, ValueId other) {
    if (!reader.Is(OpId::kAdd) || !views_.empty()) return false;
    const TensorType& residual = editor_.value(other).type;
    if (!IsPlainFloat32(residual) ||
        !SurelySameDims(editor_.value(output_).type.dims, residual.dims))
      return false;
    const std::optional<ZeroPadding> padding = AsZeroPadding(editor_, other);
    const bool appends_channels = padding && AllEqual(padding->before, 0) &&
                                  AllEqual({padding->after.data(), padding->after.size() - 1}, 0);
    node_.inputs[kLayerResidual] = appends_channels ? padding->source : other;
    return true;
  }

  bool AbsorbActivation(const Node& reader, ValueId other) {
    if (reader.Is(OpId::kPRelu)) {
      std::optional<std::vector<float>> slopes = PerChannel(other);
      if (!slopes) return false;
      SetSlopes(*std::move(slopes), "slopes", {other});
      return true;
    }
    if (reader.Is(OpId::kLeakyRelu)) {
      const float alpha = attr::kAlpha.Of(reader);
      SetSlopes(std::vector<float>(channels(), alpha),
                Cat("slopes with the bits ", std::bit_cast<uint32_t>(alpha)), {});
      return true;
    }
    activation_ = AsActivation(reader).value_or(Activation());
    return activation_.kind != Activation::Kind::kNone;
  }

  void SetSlopes(std::vector<float> slopes, std::string_view recipe,
                 absl::Span<const ValueId> sources) {
    activation_ = {Activation::Kind::kPRelu};
    node_.inputs[kLayerSlopes] = editor_.AddConstant(Tensor::FromVector(std::move(slopes)),
                                                     Cat(channels(), " ", recipe), sources);
  }

  absl::Status Commit() {
    while (node_.inputs.back() == kNoValue) node_.inputs.pop_back();
    OpId op = node_.op_id();
    if (std::cmp_greater(node_.inputs.size(), node_.op->max_inputs) ||
        activation_.kind != Activation::Kind::kNone) {
      op = *node_.op->with_epilogue;
      activation_.Store(node_.attributes);
    }
    TROUPE_ASSIGN_OR_RETURN(ValueId fused,
                            editor_.AddNode(node_.name, op, node_.inputs, node_.attributes));
    for (Node& view : views_) {
      view.inputs[0] = fused;
      TROUPE_ASSIGN_OR_RETURN(
          fused, editor_.AddNode(view.name, view.op_id(), view.inputs, view.attributes));
    }
    editor_.Replace(output_, fused);
    return absl::OkStatus();
  }

  // Larger padding is left unfused, so that the sum stays far below the most that Conv accepts.
  static constexpr int64_t kMaxFusedPad = 1 << 16;

  Editor& editor_;
  Node node_;
  // The output of the last node absorbed so far, which the fused node will replace.
  ValueId output_;
  std::vector<Node> views_;  // Between the layer and `output_`.
  Activation activation_;
};

bool IsFloat32Layer(const NodeView& node) {
  if (!node.node().Is(OpId::kConv) && !node.node().Is(OpId::kConvTranspose) &&
      !node.node().Is(OpId::kMatMul)) {
    return false;
  }
  return IsPlainFloat32(node.input(kLayerInput)) && IsPlainFloat32(node.input(kLayerWeights)) &&
         IsPlainFloat32(node.output(0));
}

// Rewrites a per-channel scale and shift that follow no layer, such as a batch normalisation after
// a Concat, as a depthwise convolution with a 1x1 window. That can then absorb the activation after
// it, as any layer does.
absl::Status GrowFromScale(Editor& editor, NodeId id) {
  constexpr int64_t kFewestChannels = 8;
  const Node mul = editor.node(id);
  if (!mul.Is(OpId::kMul)) return absl::OkStatus();
  const TensorType x = editor.value(mul.inputs[0]).type;
  const Tensor* scales = editor.constant(mul.inputs[1]);
  if (!IsPlainFloat32(x) || !x.dims || x.dims->size() < 3 || x.dims->size() > 4 ||
      scales == nullptr || scales->size() < kFewestChannels ||
      scales->rank() > std::ssize(*x.dims) || scales->size() != scales->shape().back() ||
      scales->size() != x.dims->back().size()) {
    return absl::OkStatus();
  }
  const NodeId add = editor.SoleReader(mul.outputs[0]);
  if (add == kNoNode || !editor.node(add).Is(OpId::kAdd) ||
      !editor.constant(editor.node(add).input(1))) {
    return absl::OkStatus();
  }
  Shape shape(x.dims->size(), 1);
  const int64_t channels = shape[0] = scales->size();
  const ValueId weights = editor.AddConstant(*scales->Reshaped(shape), "one tap", {mul.inputs[1]});
  TROUPE_ASSIGN_OR_RETURN(
      const ValueId y,
      editor.AddNode(mul.name, OpId::kConv, {mul.inputs[0], weights}, {{attr::kGroups, channels}}));
  editor.Replace(mul.outputs[0], y);
  return GrowingLayer(editor, editor.node(editor.producer(y))).Grow();
}

absl::Status ActivateGroupNorm(Editor& editor, NodeId id) {
  if (!editor.node(id).Is(OpId::kGroupNorm)) return absl::OkStatus();
  Node norm = editor.node(id);
  const NodeId reader = editor.SoleReader(norm.outputs[0]);
  const auto activation = reader != kNoNode ? AsActivation(editor.node(reader)) : std::nullopt;
  if (!activation || Activation::Of(norm.attributes).kind != Activation::Kind::kNone) {
    return absl::OkStatus();
  }
  const ValueId result = editor.node(reader).outputs[0];
  if (!IsPlainFloat32(editor.value(result).type)) return absl::OkStatus();
  activation->Store(norm.attributes);
  TROUPE_ASSIGN_OR_RETURN(const ValueId fused,
                          editor.AddNode(norm.name, norm.op_id(), norm.inputs, norm.attributes));
  editor.Replace(result, fused);
  return absl::OkStatus();
}

}  // namespace

absl::Status FuseLayers(Editor& editor) {
  // Go backwards. When two layers' outputs are added, the later layer then absorbs the Add, and
  // takes the earlier one's output as its residual.
  for (NodeId id = editor.num_nodes(); id-- > 0;) {
    if (!editor.is_live(id) || !IsFloat32Layer(editor.view(id))) continue;
    TROUPE_RETURN_IF_ERROR(GrowingLayer(editor, editor.node(id)).Grow());
  }
  // Go forwards, so that a chain of scales and shifts is absorbed from its first node.
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (editor.is_live(id)) TROUPE_RETURN_IF_ERROR(GrowFromScale(editor, id));
    if (editor.is_live(id)) TROUPE_RETURN_IF_ERROR(ActivateGroupNorm(editor, id));
  }
  return absl::OkStatus();
}

}  // namespace troupe
