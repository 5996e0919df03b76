#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "graph/base/dtype.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/linear.h"
#include "graph/passes/editing/axis_order.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// Each rewrite in this file returns a cheaper value that can replace the node's output, or kNoValue
// if it does not apply. `node` must be a copy, since adding a node invalidates references.

// Whether the value is the constant [0, 1, ..., count) along its last axis.
bool CountsUpTo(const Editor& editor, ValueId id, int64_t count) {
  const Tensor* numbers = editor.constant(id);
  return numbers != nullptr && numbers->size() == count && numbers->rank() > 0 &&
         numbers->shape().back() == count && ToInt64s(*numbers) == NaturalOrder(count);
}

// JAX writes an embedding as the product of one-hot rows with the table.
absl::StatusOr<ValueId> LookUpOneHotRows(Editor& editor, const Node& node) {
  // The bounds of a Clamp are floats, which hold larger integers only roughly.
  constexpr int64_t kMostRows = 1 << 24;
  const Tensor* table = editor.constant(node.input(1));
  const Node* cast = editor.ProducedBy(node.input(0), OpId::kCast);
  const Node* equal = cast != nullptr ? editor.ProducedBy(cast->input(0), OpId::kEqual) : nullptr;
  if (equal == nullptr || table == nullptr || table->rank() != 2 || attr::kTransposeA.Of(node) ||
      attr::kTransposeB.Of(node)) {
    return kNoValue;
  }
  const ValueId ids = equal->input(0);
  const TensorType& type = editor.value(ids).type;
  const int64_t rows = table->dim(0);
  const absl::Span<const float> values = table->values<float>();
  if ((type.dtype != DType::kInt32 && type.dtype != DType::kInt64) || type.quantization ||
      !type.dims || type.dims->empty() || type.dims->back().size() != 1 || rows > kMostRows ||
      !CountsUpTo(editor, equal->input(1), rows) ||
      editor.constant(equal->input(1))->rank() > std::ssize(*type.dims) ||
      !std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) {
    return kNoValue;
  }
  // An id that is out of range matches no row, so its product is zero. Such ids are clamped to -1
  // or `rows`, both of which index a row of zeros that is appended to the table.
  std::vector<float> padded(values.begin(), values.end());
  padded.resize(values.size() + table->dim(1));
  const ValueId longer =
      editor.AddConstant(*Tensor::FromVector({rows + 1, table->dim(1)}, std::move(padded)),
                         "with a row of zeros", {node.input(1)});
  TROUPE_ASSIGN_OR_RETURN(ValueId index,
                          editor.AddNode(node.name, OpId::kSqueeze, {ids, editor.AddInts({-1})}));
  TROUPE_ASSIGN_OR_RETURN(
      index, editor.AddNode(node.name, OpId::kClamp, {index},
                            {{attr::kMin, -1.0}, {attr::kMax, static_cast<float>(rows)}}));
  return editor.AddNode(node.name, OpId::kGather, {longer, index});
}

// With several filters for each channel, a convolution is depthwise once the channels are repeated.
absl::StatusOr<ValueId> RepeatChannels(Editor& editor, const Node& node) {
  // With this many, the filters of one group fill a SIMD vector, and the grouped kernel is fast
  // already.
  constexpr int64_t kMostRepeats = 8;
  const std::optional<Shape> weights = editor.value(node.input(1)).type.shape();
  const int64_t groups = attr::kGroups.Of(node);
  const std::optional<Dims>& input = editor.value(node.input(0)).type.dims;
  if (!weights || weights->size() > 4 || weights->back() != 1 || groups == 1 || !input ||
      input->back().size() != groups) {
    return kNoValue;
  }
  // The Gather would separate the Dequantize from the convolution, which could then not use its
  // integer kernel.
  if (editor.ProducedBy(node.input(0), OpId::kDequantize) != nullptr) return kNoValue;
  const int64_t repeats = weights->front() / groups;
  if (repeats < 2 || repeats >= kMostRepeats) return kNoValue;
  std::vector<int64_t> sources = NaturalOrder(weights->front());
  for (int64_t& source : sources) source /= repeats;
  std::vector<ValueId> inputs = node.inputs;
  TROUPE_ASSIGN_OR_RETURN(inputs[0], editor.AddNode(node.name, OpId::kGather,
                                                    {inputs[0], editor.AddInts(std::move(sources))},
                                                    {{attr::kAxis, -1}}));
  Attributes attributes = node.attributes;
  attributes.Set({attr::kGroups, weights->front()});
  return editor.AddNode(node.name, OpId::kConv, std::move(inputs), std::move(attributes));
}

// Winograd's algorithm takes no groups. If those are few and wide, it saves more than a Split and a
// Concat cost.
absl::StatusOr<ValueId> ConvolveGroupsApart(Editor& editor, const Node& node) {
  constexpr int64_t kMostGroups = 8;
  constexpr int64_t kFewestChannels = 32;
  const int64_t groups = attr::kGroups.Of(node);
  const Tensor* weights = editor.constant(node.input(1));
  if (weights == nullptr || groups == 1 || groups > kMostGroups || weights->rank() != 4 ||
      weights->dim(1) != 3 || weights->dim(2) != 3 ||
      std::min(weights->dim(0) / groups, weights->dim(3)) < kFewestChannels ||
      !AllEqual(attr::kStrides.Of(node), 1) || !AllEqual(attr::kDilations.Of(node), 1) ||
      (node.input(2) != kNoValue && editor.constant(node.input(2)) == nullptr)) {
    return kNoValue;
  }
  const ValueId sizes = editor.AddInts(std::vector<int64_t>(groups, weights->dim(3)));
  TROUPE_ASSIGN_OR_RETURN(const ValueId first,
                          editor.AddNode(node.name, OpId::kSplit, {node.inputs[0], sizes},
                                         {{attr::kAxis, -1}, {attr::kCount, groups}}));
  std::vector<ValueId> parts = editor.node(editor.producer(first)).outputs;
  Attributes attributes = node.attributes;
  attributes.Set({attr::kGroups, 1});
  for (int64_t group = 0; group < groups; ++group) {
    std::vector<ValueId> inputs = {parts[group]};
    for (const ValueId id : {node.input(1), node.input(2)}) {
      if (id == kNoValue) continue;
      const Tensor& whole = *editor.constant(id);
      const int64_t size = whole.size() / groups;
      const float* own = whole.data<float>() + group * size;
      Shape shape = whole.shape();
      shape[0] /= groups;
      inputs.push_back(editor.AddConstant(*Tensor::FromVector(shape, std::vector(own, own + size)),
                                          Cat("group ", group, " of ", groups), {id}));
    }
    TROUPE_ASSIGN_OR_RETURN(parts[group],
                            editor.AddNode(node.name, OpId::kConv, std::move(inputs), attributes));
  }
  return editor.AddNode(node.name, OpId::kConcat, std::move(parts), {{attr::kAxis, -1}});
}

// A large 2-D MaxPool is cheaper as two 1-D pools, since a window's maximum is the maximum of its
// columns' maxima.
absl::StatusOr<ValueId> PoolAxisByAxis(Editor& editor, const Node& node) {
  constexpr int64_t kShortestSide = 4;
  const absl::Span<const int64_t> window = attr::kWindow.Of(node);
  if (window.size() != 2 || std::min(window[0], window[1]) < kShortestSide ||
      !AllEqual(attr::kStrides.Of(node), 1)) {
    return kNoValue;
  }
  ValueId pooled = node.input(0);
  for (const int other : {1, 0}) {
    Attributes attributes = node.attributes;
    std::vector<int64_t> line(window.begin(), window.end());
    line[other] = 1;
    attributes.Set({attr::kWindow, std::move(line)});
    if (const absl::Span<const int64_t> own = attr::kPads.Of(attributes); !own.empty()) {
      std::vector<int64_t> pads(own.begin(), own.end());
      pads[other] = pads[2 + other] = 0;
      attributes.Set({attr::kPads, std::move(pads)});
    }
    TROUPE_ASSIGN_OR_RETURN(pooled,
                            editor.AddNode(node.name, OpId::kMaxPool, {pooled}, attributes));
  }
  return pooled;
}

constexpr std::pair<OpId, absl::StatusOr<ValueId> (*)(Editor&, const Node&)> kCheaperForms[] = {
    {OpId::kMatMul, LookUpOneHotRows},
    {OpId::kConv, RepeatChannels},
    {OpId::kConv, ConvolveGroupsApart},
    {OpId::kMaxPool, PoolAxisByAxis}};

}  // namespace

absl::Status ReduceStrength(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    for (const auto& [op, rewrite] : kCheaperForms) {
      if (!editor.is_live(id) || !editor.node(id).Is(op)) continue;
      const Node node = editor.node(id);
      if (editor.value(node.outputs[0]).type.dtype != DType::kFloat32) continue;
      TROUPE_ASSIGN_OR_RETURN(const ValueId cheaper, rewrite(editor, node));
      if (cheaper != kNoValue) editor.Replace(node.outputs[0], cheaper);
    }
  }
  return absl::OkStatus();
}

}  // namespace troupe
