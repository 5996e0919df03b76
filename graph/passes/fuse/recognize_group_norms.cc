// Finds group and instance normalisation between convolutions. Importers write it channels-first:
//
//   Reshape to [N, groups, -1], LayerNorm, scale and shift, Reshape back, scale and shift
//
// in which all but the LayerNorm may be missing. That would cost two transposes and a pass for each
// step, so it becomes a channels-last GroupNorm, whose transposes cancel with its neighbours'.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/passes/editing/axis_order.h"
#include "graph/passes/editing/node_adder.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

AxisOrder ChannelsLastOrder(int64_t rank) {
  AxisOrder order = NaturalOrder(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

// Whether a channels-last layer gives `id`, at most `steps` layout-neutral nodes before.
bool ComesFromChannelsLast(const Editor& editor, ValueId id, int64_t rank, int steps) {
  if (id == kNoValue || editor.producer(id) == kNoNode) return false;
  const Node& node = editor.node(editor.producer(id));
  if (node.Is(OpId::kTranspose)) {
    // A Transpose after a view turns a flattened image into tokens. Those are not held
    // channels-last, since it will cancel with the Transpose that made the image channels-first.
    const NodeId source = editor.producer(node.input(0));
    const OpDef* const before = source != kNoNode ? editor.node(source).op : nullptr;
    return (before == nullptr || !before->view) &&
           std::ranges::equal(attr::kPerm.Of(node), Inverse(ChannelsLastOrder(rank)));
  }
  const bool is_neutral = node.op != nullptr && (node.op->elementwise || node.Is(OpId::kConcat) ||
                                                 node.Is(OpId::kResize) || node.Is(OpId::kPad));
  const auto is_channels_last = [&](ValueId input) {
    return ComesFromChannelsLast(editor, input, rank, steps - 1);
  };
  return is_neutral && steps > 0 &&
         (is_channels_last(node.input(0)) || is_channels_last(node.input(1)));
}

// Whether a Reshape gives `to`. The number of elements settles one size, so one may be unknown.
bool ReshapesTo(const NodeView& reshape, const Dims& to, bool has_same_batch) {
  const std::optional<Dims>& dims = reshape.output(0).dims;
  if (!dims || dims->size() != to.size()) return false;
  int unsure = 0;
  for (size_t axis = has_same_batch ? 1 : 0; axis < to.size(); ++axis) {
    if (!MaybeEqual((*dims)[axis], to[axis])) return false;
    unsure += SurelyEqual((*dims)[axis], to[axis]) ? 0 : 1;
  }
  return unsure <= 1;
}

bool KeepsBatch(const NodeView& reshape) {
  const std::optional<std::vector<int64_t>> shape = reshape.ints(1);
  if (shape && !shape->empty() && shape->front() == 0) return attr::kCopyZeros.Of(reshape);
  return SurelyEqual(reshape.input(0).dims->front(), reshape.output(0).dims->front());
}

// A normalisation of the image `x`, which grows from its LayerNorm towards the outputs.
class GroupNormMatch {
 public:
  GroupNormMatch(Editor& editor, ValueId x, const Node& norm)
      : editor_(editor),
        x_(x),
        dims_(*editor.value(x).type.dims),
        norm_(norm),
        output_(norm.outputs[0]),
        scale_(dims_[1].size(), 1),
        bias_(dims_[1].size(), 0) {}

  absl::Status Rewrite() {
    const int64_t groups = (*editor_.value(output_).type.dims)[1].size();
    while (AbsorbScaleOrShift()) {
    }
    if (x_ != norm_.input(0) && !AbsorbReshapeBack()) return absl::OkStatus();
    while (AbsorbScaleOrShift()) {
    }
    NodeAdder add(editor_, norm_.name);
    const AxisOrder order = ChannelsLastOrder(std::ssize(dims_));
    const ValueId y = add.Op(
        OpId::kGroupNorm,
        {add.Op(OpId::kTranspose, {x_}, {{attr::kPerm, order}}), Vector(scale_), Vector(bias_)},
        {{attr::kGroups, groups}, {attr::kEpsilon, attr::kEpsilon.Of(norm_)}});
    add.Replace(output_, add.Op(OpId::kTranspose, {y}, {{attr::kPerm, Inverse(order)}}));
    return add.status();
  }

 private:
  // Absorbs a Mul or an Add by a finite constant that varies at most along axis 1, which has the
  // groups or the channels.
  bool AbsorbScaleOrShift() {
    const NodeId id = editor_.SoleReader(output_);
    if (id == kNoNode) return false;
    const Node& node = editor_.node(id);
    if (!node.Is(OpId::kMul) && !node.Is(OpId::kAdd)) return false;
    const Tensor* const constant = editor_.constant(node.input(node.input(0) == output_ ? 1 : 0));
    const Dims& dims = *editor_.value(output_).type.dims;
    if (constant == nullptr || constant->dtype() != DType::kFloat32 ||
        constant->rank() > std::ssize(dims)) {
      return false;
    }
    // The constant's axis that broadcasting aligns with axis 1, if it is not negative.
    const int axis = constant->rank() + 1 - static_cast<int>(dims.size());
    const int64_t count = constant->size();
    if (count != 1 && (axis < 0 || constant->dim(axis) != count || count != dims[1].size())) {
      return false;
    }
    std::vector<float> scale = scale_;
    std::vector<float> bias = bias_;
    for (int64_t channel = 0; channel < std::ssize(scale); ++channel) {
      const float value = constant->data<float>()[channel * count / std::ssize(scale)];
      if (node.Is(OpId::kMul)) scale[channel] *= value;
      bias[channel] = node.Is(OpId::kMul) ? bias[channel] * value : bias[channel] + value;
      if (!std::isfinite(scale[channel]) || !std::isfinite(bias[channel])) return false;
    }
    scale_ = std::move(scale);
    bias_ = std::move(bias);
    output_ = node.outputs[0];
    return true;
  }

  bool AbsorbReshapeBack() {
    const NodeId id = editor_.SoleReader(output_);
    if (id == kNoNode || !editor_.node(id).Is(OpId::kReshape)) return false;
    const NodeView reshape = editor_.view(id);
    const std::optional<Dims>& dims = reshape.output(0).dims;
    if (!dims || dims->size() != dims_.size()) return false;
    const Node* const shape = editor_.ProducedBy(reshape.node().input(1), OpId::kShape);
    const bool has_shape_of_x = shape != nullptr && shape->input(0) == x_;
    if (!has_shape_of_x && !ReshapesTo(reshape, dims_, KeepsBatch(reshape))) return false;
    output_ = reshape.node().outputs[0];
    return true;
  }

  ValueId Vector(const std::vector<float>& values) {
    const Tensor tensor = Tensor::FromVector(values);
    return editor_.AddConstant(
        tensor, Cat("floats ", std::string_view(tensor.data<char>(), tensor.size_bytes())), {});
  }

  Editor& editor_;
  const ValueId x_;
  const Dims dims_;
  const Node norm_;
  ValueId output_;  // Of the last node that has been absorbed.
  std::vector<float> scale_;
  std::vector<float> bias_;
};

// Whether `id` is a channels-first image whose channels make that many groups.
bool IsImageOf(const Editor& editor, ValueId id, int64_t groups) {
  constexpr int64_t kFewestChannels = 8;      // Fewer would leave most of a vector empty.
  constexpr int64_t kMostChannels = 1 << 16;  // The scale and the bias have a float for each.
  const TensorType& type = editor.value(id).type;
  if (type.dtype != DType::kFloat32 || !type.dims || type.dims->size() < 3) return false;
  const int64_t channels = (*type.dims)[1].size();
  return channels >= kFewestChannels && channels <= kMostChannels && channels % groups == 0 &&
         ComesFromChannelsLast(editor, id, std::ssize(*type.dims), /*steps=*/4);
}

// The image that a LayerNorm normalises by groups, or kNoValue.
ValueId ImageOf(const Editor& editor, const Node& norm) {
  const ValueId input = norm.input(0);
  const std::optional<Dims>& dims = editor.value(input).type.dims;
  if (!dims || dims->size() < 3 || norm.input(1) != kNoValue || norm.input(2) != kNoValue) {
    return kNoValue;
  }
  const int64_t axis = attr::kAxis.Of(norm);
  const int64_t groups = (*dims)[1].size();
  if ((axis != 2 && axis != 2 - std::ssize(*dims)) || groups < 1) return kNoValue;
  if (IsImageOf(editor, input, groups)) return input;
  const Node* const reshape = editor.ProducedBy(input, OpId::kReshape);
  const bool is_grouped = reshape != nullptr && IsImageOf(editor, reshape->input(0), groups) &&
                          KeepsBatch(editor.view(editor.producer(input)));
  return is_grouped ? reshape->input(0) : kNoValue;
}

}  // namespace

absl::Status RecognizeGroupNorms(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (!editor.is_live(id) || !editor.node(id).Is(OpId::kLayerNorm)) continue;
    const ValueId image = ImageOf(editor, editor.node(id));
    if (image == kNoValue) continue;
    TROUPE_RETURN_IF_ERROR(GroupNormMatch(editor, image, editor.node(id)).Rewrite());
  }
  return absl::OkStatus();
}

}  // namespace troupe
