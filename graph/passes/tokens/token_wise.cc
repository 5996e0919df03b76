#include "graph/passes/tokens/token_wise.h"

#include <algorithm>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/blocks.h"
#include "graph/ops/layers/fused_quantized.h"

namespace troupe {
namespace {

using TokenOperands = std::optional<std::vector<TokenOperand>>;

int RankOfType(const TensorType& type) {
  return type.dims ? static_cast<int>(type.dims->size()) : -1;
}

bool IsWithinToken(const NodeView& node, int64_t axis) {
  return (axis < 0 ? axis + RankOfType(node.input(0)) : axis) >= 2;
}

bool ListsAxesWithinToken(const NodeView& node, int operand) {
  const std::optional<std::vector<int64_t>> axes = node.ints(operand);
  return axes &&
         std::ranges::all_of(*axes, [&](int64_t axis) { return IsWithinToken(node, axis); });
}

TokenOperands BroadcastOperands(const NodeView& node) {
  std::vector<TokenOperand> operands;
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (!node.has_input(i)) continue;
    if (!node.input(i).dims) return std::nullopt;
    const int missing = RankOfType(node.output(0)) - RankOfType(node.input(i));
    TensorType aligned = node.input(i);
    aligned.dims->insert(aligned.dims->begin(), missing, 1);
    if ((*aligned.dims)[0].size() == 1 && (*aligned.dims)[1].size() == 1) continue;
    if (!HasTokens(aligned)) return std::nullopt;
    operands.push_back({i, missing});
  }
  return operands;
}

// Those among `indices` that the node has, if they all have the output's tokens.
TokenOperands WholeOperands(const NodeView& node, absl::Span<const int64_t> indices) {
  std::vector<TokenOperand> operands;
  for (const int64_t index : indices) {
    const auto i = static_cast<int>(index);
    if (!node.has_input(i)) continue;
    if (!HaveSameTokens(node.input(i), node.output(0))) return std::nullopt;
    operands.push_back({i});
  }
  return operands;
}

TokenOperands ProductOperands(const NodeView& node) {
  const auto is_same_for_all = [&](int operand) {
    return !node.has_input(operand) || node.input(operand).shape() == Shape() ||
           node.input(operand).shape() == Shape{1};
  };
  if (RankOfType(node.input(kLayerInput)) < 3 || RankOfType(node.input(kLayerWeights)) != 2 ||
      attr::kTransposeA.Find(node).value_or(false) || node.node().Is(OpId::kIntegerMatMul) ||
      !is_same_for_all(kFirstScale) || !is_same_for_all(kFirstZeroPoint)) {
    return std::nullopt;
  }
  return WholeOperands(node, {kLayerInput, kLayerResidual});
}

// Whether all that the node combines lies within one token of its first operand.
bool StaysWithinTokens(const NodeView& node) {
  switch (node.node().op_id()) {
    case OpId::kGlu:
    case OpId::kRoundBlocks:
      return IsWithinToken(node, -1);
    case OpId::kQuantize:
    case OpId::kDequantize:
      return !node.has_input(1) && attr::kScales.Of(node).size() <= 1;
    case OpId::kSoftmax:
    case OpId::kLogSoftmax:
    case OpId::kSplit:
    case OpId::kArgMax:
      return IsWithinToken(node, attr::kAxis.Of(node));
    case OpId::kGather:
      return IsWithinToken(node, attr::kAxis.Of(node)) && attr::kBatchDims.Of(node) == 0;
    case OpId::kReduceSum:
    case OpId::kReduceMean:
    case OpId::kReduceMax:
      return ListsAxesWithinToken(node, 1);
    case OpId::kSlice:
      return ListsAxesWithinToken(node, 3);
    default:
      return node.node().op->view;
  }
}

}  // namespace

bool HasTokens(const TensorType& type) {
  if (RankOfType(type) < 2 || type.dtype == DType::kString ||
      (type.quantization && type.quantization->scales.size() > 1)) {
    return false;
  }
  return std::all_of(type.dims->begin() + 2, type.dims->end(),
                     [](const Dim& dim) { return dim.size() > 0; });
}

bool HaveSameTokens(const TensorType& a, const TensorType& b) {
  return HasTokens(a) && HasTokens(b) &&
         std::equal(a.dims->begin(), a.dims->begin() + 2, b.dims->begin(), SurelyEqual);
}

TokenOperands TokenOperandsOf(const NodeView& node) {
  const Node& source = node.node();
  if (source.stage || source.custom || source.HasSubgraphs() || !source.after.empty() ||
      !HasTokens(node.output(0)))
    return std::nullopt;
  const bool is_norm = source.Is(OpId::kLayerNorm) || source.Is(OpId::kRmsNorm);
  if (source.op->elementwise || (is_norm && IsWithinToken(node, attr::kAxis.Of(node))) ||
      (source.Is(OpId::kRotary) && IsWithinToken(node, attr::kHeads.Of(node) > 0 ? -2 : -1))) {
    return BroadcastOperands(node);
  }
  if (source.op->matrix_product) return ProductOperands(node);
  if (source.Is(OpId::kBlockMatMul) && IsWithinToken(node, -1))
    return WholeOperands(node, {kLayerInput, kLayerResidual});
  if (source.Is(OpId::kGather) && attr::kAxis.Of(node) == 0 && attr::kBatchDims.Of(node) == 0)
    return WholeOperands(node, {1});
  if ((source.Is(OpId::kConcat) && IsWithinToken(node, attr::kAxis.Of(node))) ||
      (source.Is(OpId::kDequantizeBlocks) && !node.has_input(kBlockRows) &&
       IsWithinToken(node, -1)))
    return WholeOperands(node, AxesBetween(0, node.num_inputs()));
  return StaysWithinTokens(node) ? WholeOperands(node, {0}) : std::nullopt;
}

ValueId AddForOtherTokens(const Editor& editor, NodeAdder& add, const Node& node,
                          std::vector<ValueId> operands) {
  if (!node.op->view) return add.Like(node, std::move(operands), node.attributes);
  const Dims& dims = *editor.value(node.outputs[0]).type.dims;
  std::vector<int64_t> shape(dims.size());
  for (size_t axis = 2; axis < dims.size(); ++axis) shape[axis] = dims[axis].size();
  return add.Op(OpId::kReshape, {operands[0], add.Ints(std::move(shape))}, {{attr::kCopyZeros, 1}});
}

bool IsTokenMajor(const Node& attention, IntsKey perm) {
  const bool is_key = perm.name == attr::kKeyPerm.name;
  return std::ranges::equal(perm.Of(attention), is_key ? Shape{0, 2, 3, 1} : Shape{0, 2, 1, 3});
}

std::optional<TokenPick> TokenPick::Of(const Editor& editor, NodeId id) {
  const Node& node = editor.node(id);
  if (!node.Is(OpId::kGather) && !node.Is(OpId::kSlice)) return std::nullopt;
  const NodeView view = editor.view(id);
  if (!HasTokens(view.input(0)) || !view.output(0).dims) return std::nullopt;
  const int rank = RankOfType(view.input(0));
  const bool drops_axis = RankOfType(view.output(0)) < rank;
  const std::optional<std::vector<int64_t>> axes =
      node.Is(OpId::kSlice) ? view.ints(3) : std::vector{attr::kAxis.Of(node)};
  if (!axes || axes->size() != 1 || (axes->front() != 1 && axes->front() != 1 - rank) ||
      RankOfType(view.output(0)) > rank || attr::kBatchDims.Find(node).value_or(0) != 0) {
    return std::nullopt;
  }
  constexpr int64_t kFewOfAnyLength = 16;
  const Dim length = (*view.input(0).dims)[1];
  const int64_t most = length.is_constant() ? length.size() / 2 : kFewOfAnyLength;
  int64_t count = drops_axis ? 1 : (*view.output(0).dims)[1].size();
  if (const auto starts = view.ints(1); count < 0 && node.Is(OpId::kSlice) && starts) {
    // The length is unknown, but a slice of the first or the last few cannot have more than those.
    const auto ends = view.ints(2);
    const auto steps = view.has_input(4) ? view.ints(4) : std::vector<int64_t>{1};
    const bool goes_forwards = steps && steps->front() > 0;
    if (goes_forwards && starts->front() < 0 && starts->front() >= -most) count = -starts->front();
    if (goes_forwards && starts->front() >= 0 && ends) count = ends->front();
  }
  return count > 0 && count <= most ? std::optional(TokenPick(node, drops_axis)) : std::nullopt;
}

ValueId TokenPick::Take(NodeAdder& add, ValueId x, int64_t axis) const {
  std::vector<ValueId> operands = node_.inputs;
  operands[0] = x;
  if (node_.Is(OpId::kSlice)) {
    operands[3] = add.Ints({axis});
    return add.Op(OpId::kSlice, std::move(operands));
  }
  if (drops_axis_) operands[1] = add.Along(OpId::kUnsqueeze, operands[1], {0});
  return add.Op(OpId::kGather, std::move(operands), {{attr::kAxis, axis}});
}

}  // namespace troupe
