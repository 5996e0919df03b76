// Resizing mixes pixels and a pointwise convolution mixes channels. Both are linear, so their order
// does not matter, and the convolution has less to do on the smaller image. Detectors and
// segmenters mostly enlarge some parts of a Concat, so those parts get convolutions of their own,
// whose enlarged results are the residual of the one that is left.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/ir/op_def.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/linear.h"
#include "graph/passes/editing/channels.h"
#include "graph/passes/editing/node_adder.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// The operands of Resize that have an entry for each of its axes.
constexpr int kResizeSizes = 1;
constexpr int kResizeScales = 2;

std::vector<int64_t> ResizedAxes(const Node& resize, int64_t rank) {
  std::vector<int64_t> axes;
  for (const int64_t axis : attr::kAxes.Of(resize)) axes.push_back((axis + rank) % rank);
  return axes.empty() ? AxesBetween(0, rank) : axes;
}

// How many times as many pixels a Resize gives, as far as that is known before the run. It is 0 if
// the channels may change.
double Growth(const NodeView& resize) {
  const Dims& from = *resize.input(0).dims;
  const Dims& to = *resize.output(0).dims;
  if (!from.back().is_constant() || from.back().size() != to.back().size()) return 0;
  const int64_t rank = std::ssize(from);
  const std::vector<int64_t> axes = ResizedAxes(resize.node(), rank);
  const Tensor* const scales = resize.constant(kResizeScales);
  if (scales == nullptr && resize.has_input(kResizeScales)) return 0;
  double growth = 1;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    if (scales != nullptr) {
      if (axis == rank - 1 && scales->values<float>()[i] != 1) return 0;
      growth *= scales->values<float>()[i];
    } else if (from[axis].size() > 0 && to[axis].is_constant()) {
      growth *= static_cast<double>(to[axis].size()) / static_cast<double>(from[axis].size());
    }
  }
  return growth;
}

// The Resize that gives `id`, if a convolution to `outputs` channels is quicker before it.
std::optional<Node> EnlargementOf(const Editor& editor, ValueId id, int64_t outputs) {
  // From this many input channels on, the products that are saved outweigh a wider Resize.
  constexpr int64_t kManyChannels = 64;
  constexpr double kLeastGrowth = 2;
  if (editor.ProducedBy(id, OpId::kResize) == nullptr) return std::nullopt;
  const NodeView resize = editor.view(editor.producer(id));
  // The first of these modes fills in a constant, and the second shifts even an axis that keeps its
  // size, such as that of the channels.
  const std::string_view coordinates = attr::kCoordinates.Of(resize);
  if (coordinates == "tf_crop_and_resize" || coordinates == "tf_half_pixel_align_corners" ||
      attr::kAspect.Of(resize) != "stretch" || resize.input(0).dtype != DType::kFloat32 ||
      !resize.input(0).dims || !resize.output(0).dims || Growth(resize) < kLeastGrowth) {
    return std::nullopt;
  }
  const int64_t channels = resize.input(0).dims->back().size();
  if (channels < outputs && channels < kManyChannels) return std::nullopt;
  return resize.node();
}

// Applies `resize` to `x`, which may have another number of channels than its own operand.
ValueId EnlargeLike(Node resize, ValueId x, int64_t rank, NodeAdder& add) {
  std::vector<int64_t> spatial;
  std::vector<int64_t> entries;
  const std::vector<int64_t> axes = ResizedAxes(resize, rank);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (axes[i] == rank - 1) continue;
    spatial.push_back(axes[i]);
    entries.push_back(i);
  }
  ValueId& list =
      resize.inputs[resize.input(kResizeSizes) != kNoValue ? kResizeSizes : kResizeScales];
  list = add.Op(OpId::kGather, {list, add.Ints(std::move(entries))});
  resize.inputs[0] = x;
  resize.attributes.Set({attr::kAxes, std::move(spatial)});
  return add.Like(resize, resize.inputs, resize.attributes);
}

absl::Status ConvolveBefore(Editor& editor, Node conv, int64_t outputs, int64_t rank) {
  const std::optional<Node> resize = EnlargementOf(editor, conv.input(kLayerInput), outputs);
  // An activation may move too, but only if pixels are repeated and not blended.
  const bool is_linear = Activation::Of(conv.attributes).kind == Activation::Kind::kNone;
  if (!resize || !(is_linear || attr::kMode.Of(*resize) == "nearest")) return absl::OkStatus();
  NodeAdder add(editor, conv.name);
  conv.inputs[kLayerInput] = resize->input(0);
  const ValueId small = add.Like(conv, conv.inputs, conv.attributes);
  add.Replace(conv.outputs[0], EnlargeLike(*resize, small, rank, add));
  return add.status();
}

absl::Status ConvolvePartsBefore(Editor& editor, Node conv, int64_t outputs, int64_t rank) {
  const std::vector<int64_t> channels = JoinedChannels(editor, conv.input(kLayerInput));
  if (channels.size() < 2) return absl::OkStatus();
  const std::vector<ValueId> parts =
      editor.ProducedBy(conv.input(kLayerInput), OpId::kConcat)->inputs;
  std::vector<std::optional<Node>> resizes;
  resizes.reserve(parts.size());
  for (const ValueId part : parts) resizes.push_back(EnlargementOf(editor, part, outputs));
  // One part must stay, for the convolution that adds the others up.
  if (std::ranges::all_of(resizes, &std::optional<Node>::has_value)) resizes.back().reset();
  if (std::ranges::none_of(resizes, &std::optional<Node>::has_value)) return absl::OkStatus();

  NodeAdder add(editor, conv.name);
  const std::vector<ValueId> weights = WeightsOfParts(add, conv.input(kLayerWeights), channels);
  std::vector<ValueId> kept_parts;
  std::vector<ValueId> kept_weights;
  ValueId sums = kNoValue;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!resizes[i]) {
      kept_parts.push_back(parts[i]);
      kept_weights.push_back(weights[i]);
      continue;
    }
    const ValueId small = add.Op(OpId::kConv, {resizes[i]->input(0), weights[i]});
    const ValueId large = EnlargeLike(*resizes[i], small, rank, add);
    sums = sums == kNoValue ? large : add.Op(OpId::kAdd, {sums, large});
  }
  const auto joined = [&](const std::vector<ValueId>& values) {
    return values.size() == 1 ? values[0] : add.Op(OpId::kConcat, values, {{attr::kAxis, -1}});
  };
  conv.inputs.resize(std::max<size_t>(conv.inputs.size(), kLayerResidual + 1), kNoValue);
  conv.inputs[kLayerInput] = joined(kept_parts);
  conv.inputs[kLayerWeights] = joined(kept_weights);
  conv.inputs[kLayerResidual] = sums;
  add.Replace(conv.outputs[0], add.Op(OpId::kFusedConv, conv.inputs, conv.attributes));
  return add.status();
}

}  // namespace

absl::Status ConvolveBeforeEnlarging(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    const Node& conv = editor.node(id);
    if (!editor.is_live(id) || !(conv.Is(OpId::kConv) || conv.Is(OpId::kFusedConv))) continue;
    const Tensor* const weights = editor.constant(conv.input(kLayerWeights));
    if (weights == nullptr || weights->dtype() != DType::kFloat32 ||
        conv.input(kLayerResidual) != kNoValue ||
        !IsPointwiseConv(conv.attributes, weights->shape())) {
      continue;
    }
    const bool is_joined = editor.ProducedBy(conv.input(kLayerInput), OpId::kConcat) != nullptr;
    TROUPE_RETURN_IF_ERROR((is_joined ? ConvolvePartsBefore : ConvolveBefore)(
        editor, conv, weights->dim(0), weights->rank()));
  }
  return absl::OkStatus();
}

}  // namespace troupe
