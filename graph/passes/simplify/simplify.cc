// Removes nodes that move nothing, and shortens chains of views and of transposes.
#include <algorithm>
#include <string>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/movement/rearrange.h"
#include "graph/ops/movement/regions.h"
#include "graph/passes/editing/axis_order.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

bool IsViewNode(const Node& node) { return node.op != nullptr && node.op->view; }

// Whether `replacement` keeps all the information in the type `old`. A Reshape with a -1 can lose
// the name of a dimension, which later passes need to prove shapes equal.
bool KeepsType(const TensorType& replacement, const TensorType& old) {
  return replacement.quantization == old.quantization && Merge(replacement, old) == replacement;
}

bool ListHasOnly(const NodeView& node, int operand, int64_t number) {
  const auto list = node.ints(operand);
  return list && std::count(list->begin(), list->end(), number) == std::ssize(*list);
}

bool SlicesEverything(const NodeView& node) {
  if (node.has_input(4) && !ListHasOnly(node, 4, 1)) return false;
  if (SurelySameDims(node.input(0).dims, node.output(0).dims)) return true;
  const auto ends = node.ints(2);
  if (!ends || !ListHasOnly(node, 1, 0)) return false;
  const auto axes = node.has_input(3) ? node.ints(3) : NaturalOrder(ends->size());
  const std::optional<Dims>& dims = node.input(0).dims;
  for (size_t i = 0; i < ends->size(); ++i) {
    const Dim dim = axes && dims ? (*dims)[((*axes)[i] + dims->size()) % dims->size()] : Dim();
    if (!MeansToTheEnd((*ends)[i]) && (!dim.is_constant() || (*ends)[i] < dim.size())) return false;
  }
  return true;
}

// Empty if the rank is unknown.
AxisOrder KnownPermutation(const NodeView& transpose) {
  const std::optional<Dims>& dims = transpose.output(0).dims;
  const Shape perm =
      TransposePermutation(transpose.attributes(), dims ? static_cast<int>(dims->size()) : 0);
  return {perm.begin(), perm.end()};
}

bool ReturnsItsOperand(const NodeView& view) {
  const Node& node = view.node();
  if (node.op == nullptr || node.outputs.size() != 1) return false;
  if (!view.has_input(0) || view.input(0).quantization != view.output(0).quantization) return false;
  if (node.Is(OpId::kIdentity) || node.Is(OpId::kSplit)) return true;
  if (node.Is(OpId::kCast)) return view.input(0).dtype == view.output(0).dtype;
  if (node.Is(OpId::kConcat)) return view.num_inputs() == 1;
  if (node.Is(OpId::kPad)) return ListHasOnly(view, 1, 0);
  if (node.Is(OpId::kSlice)) return SlicesEverything(view);
  if (node.Is(OpId::kTranspose)) return view.input(0).dims && IsNatural(KnownPermutation(view));
  return (node.op->view || node.Is(OpId::kExpand) || node.Is(OpId::kTile)) &&
         SurelySameDims(view.input(0).dims, view.output(0).dims);
}

// Each of the next three returns a value that can replace a Transpose by `perm` of `source`'s
// output, or kNoValue if it does not apply. `source` must be a copy, since adding a node
// invalidates references.

absl::StatusOr<ValueId> TransposeOnce(Editor& editor, const Node& source, const AxisOrder& perm) {
  const AxisOrder first = KnownPermutation(editor.view(editor.producer(source.outputs[0])));
  if (first.empty()) return kNoValue;
  const AxisOrder both = Reordered(first, perm);
  if (IsNatural(both)) return source.inputs[0];
  return editor.AddNode(source.name, OpId::kTranspose, {source.inputs[0]}, {{attr::kPerm, both}});
}

// A tensor that repeats one element can be made in the wanted shape to begin with.
absl::StatusOr<ValueId> ExpandTransposed(Editor& editor, const Node& source,
                                         const AxisOrder& perm) {
  const std::optional<Shape> x = editor.value(source.inputs[0]).type.shape();
  const std::optional<Shape> list = editor.value(source.inputs[1]).type.shape();
  if (!x || Product(*x) != 1 || list != Shape{std::ssize(perm)}) return kNoValue;
  TROUPE_ASSIGN_OR_RETURN(
      const ValueId shape,
      editor.AddNode(source.name, OpId::kGather, {source.inputs[1], editor.AddInts(perm)}));
  return editor.AddNode(source.name, OpId::kExpand, {source.inputs[0], shape});
}

// Moves the Transpose ahead of a view, so that it merges with another Transpose before that view.
absl::StatusOr<ValueId> TransposeBeforeView(Editor& editor, const Node& source,
                                            const AxisOrder& perm) {
  const Node* earlier = editor.ProducedBy(source.inputs[0], OpId::kTranspose);
  const std::optional<Dims> from = editor.value(source.inputs[0]).type.dims;
  const std::optional<Dims> to = editor.value(source.outputs[0]).type.dims;
  if (earlier == nullptr || !from || !to || IsNatural(WithoutUnitAxes(perm, *to))) return kNoValue;
  const std::optional<ReshapeOrders> backwards = OrdersForReshape(*to, *from, perm);
  if (!backwards || backwards->from != perm) return kNoValue;
  auto shape = ConstantShapeBetween(Reordered(*from, backwards->to), Reordered(*to, perm));
  if (!shape) return kNoValue;
  TROUPE_ASSIGN_OR_RETURN(const ValueId x, TransposeOnce(editor, Node(*earlier), backwards->to));
  return editor.AddNode(source.name, OpId::kReshape, {x, editor.AddInts(*std::move(shape))},
                        {{attr::kCopyZeros, 1}});
}

absl::Status ShortenTranspose(Editor& editor, NodeId id) {
  const NodeId producer = editor.producer(editor.node(id).inputs[0]);
  const AxisOrder perm = KnownPermutation(editor.view(id));
  if (producer == kNoNode || perm.empty()) return absl::OkStatus();
  // A Transpose that moves only axes of size 1 will become a free view. Merging it with an earlier
  // Transpose that has other readers would leave two real transposes in place of one.
  const ValueId operand = editor.node(id).inputs[0];
  const std::optional<Dims>& dims = editor.value(operand).type.dims;
  if (dims && IsNatural(WithoutUnitAxes(perm, *dims)) && editor.SoleReader(operand) != id) {
    return absl::OkStatus();
  }
  const Node source = editor.node(producer);
  absl::StatusOr<ValueId> shorter = kNoValue;
  if (source.Is(OpId::kTranspose)) shorter = TransposeOnce(editor, source, perm);
  if (source.Is(OpId::kExpand)) shorter = ExpandTransposed(editor, source, perm);
  if (IsViewNode(source)) shorter = TransposeBeforeView(editor, source, perm);
  TROUPE_RETURN_IF_ERROR(shorter.status());
  const ValueId result = editor.node(id).outputs[0];
  if (*shorter != kNoValue && KeepsType(editor.value(*shorter).type, editor.value(result).type)) {
    editor.Replace(result, *shorter);
  }
  return absl::OkStatus();
}

bool UndoesView(const NodeView& second, const NodeView& first) {
  const bool opposite = (first.node().Is(OpId::kSqueeze) && second.node().Is(OpId::kUnsqueeze)) ||
                        (first.node().Is(OpId::kUnsqueeze) && second.node().Is(OpId::kSqueeze));
  if (opposite && first.ints(1) && first.ints(1) == second.ints(1)) return true;
  return SurelySameDims(first.input(0).dims, second.output(0).dims);
}

// Replaces a view of a view, or a view with a computed shape, by one Reshape to a constant shape.
// The arithmetic that computed the shape then becomes dead code.
absl::Status ShortenView(Editor& editor, NodeId id) {
  const Node node = editor.node(id);
  const TensorType result = editor.value(node.outputs[0]).type;
  ValueId source = node.inputs[0];
  const NodeId earlier = editor.producer(source);
  if (earlier != kNoNode && IsViewNode(editor.node(earlier))) {
    source = editor.node(earlier).inputs[0];
    if (editor.value(source).type.quantization != result.quantization) return absl::OkStatus();
    if (UndoesView(editor.view(id), editor.view(earlier))) {
      editor.Replace(node.outputs[0], source);
      return absl::OkStatus();
    }
  } else if (node.input(1) == kNoValue || editor.constant(node.input(1)) != nullptr) {
    return absl::OkStatus();
  }

  const std::optional<Dims>& from = editor.value(source).type.dims;
  auto shape = from && result.dims ? ConstantShapeBetween(*from, *result.dims) : std::nullopt;
  if (!shape) return absl::OkStatus();
  const absl::StatusOr<ValueId> reshaped =
      editor.AddNode(node.name, OpId::kReshape, {source, editor.AddInts(*std::move(shape))},
                     {{attr::kCopyZeros, 1}});
  // If the sizes cannot agree, keep the old nodes. The error belongs to a run that reaches them,
  // and there may be none.
  if (reshaped.ok() && KeepsType(editor.value(*reshaped).type, result)) {
    editor.Replace(node.outputs[0], *reshaped);
  }
  return absl::OkStatus();
}

// The places in `dims` of its axes of size 1.
std::vector<int64_t> UnitAxes(const Dims& dims) {
  std::vector<int64_t> axes = NaturalOrder(dims.size());
  std::erase_if(axes, [&](int64_t axis) { return dims[axis].size() != 1; });
  return axes;
}

}  // namespace

absl::Status Simplify(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (!editor.is_live(id)) continue;
    const Node& node = editor.node(id);
    if (ReturnsItsOperand(editor.view(id))) {
      editor.Replace(node.outputs[0], node.inputs[0]);
    } else if (node.Is(OpId::kTranspose)) {
      TROUPE_RETURN_IF_ERROR(ShortenTranspose(editor, id));
    } else if (IsViewNode(node)) {
      TROUPE_RETURN_IF_ERROR(ShortenView(editor, id));
    }
  }
  return absl::OkStatus();
}

absl::Status ViewTrivialTransposes(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (!editor.is_live(id) || !editor.node(id).Is(OpId::kTranspose)) continue;
    const Node node = editor.node(id);
    const TensorType x = editor.value(node.inputs[0]).type;
    if (!x.dims || (x.quantization && x.quantization->scales.size() > 1)) continue;
    const AxisOrder perm = KnownPermutation(editor.view(id));
    if (!IsNatural(WithoutUnitAxes(perm, *x.dims))) continue;
    // Unlike a Reshape, this pair needs to know none of the other dimensions.
    const ValueId removed = editor.AddInts(UnitAxes(*x.dims));
    const ValueId added = editor.AddInts(UnitAxes(Reordered(*x.dims, perm)));
    TROUPE_ASSIGN_OR_RETURN(ValueId y,
                            editor.AddNode(node.name, OpId::kSqueeze, {node.inputs[0], removed}));
    TROUPE_ASSIGN_OR_RETURN(y, editor.AddNode(node.name, OpId::kUnsqueeze, {y, added}));
    editor.Replace(node.outputs[0], y);
  }
  return absl::OkStatus();
}

}  // namespace troupe
