// Finds rotary position embeddings in the form that transformers are exported with,
//
//   x * cos + Concat(-second half of x, first half of x) * sin
//
// and moves each Rotary ahead of the Transpose before it, which attention can then absorb.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "graph/base/status.h"
#include "graph/ir/op_def.h"
#include "graph/ops/movement/regions.h"
#include "graph/passes/editing/axis_order.h"
#include "graph/passes/editing/channels.h"
#include "graph/passes/editing/node_adder.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

int64_t AxisCount(const Editor& editor, ValueId id) {
  return std::ssize(*editor.value(id).type.dims);
}

// The tensor whose channels `id` is half of, or kNoValue. `which` is 0 for the first half, and 1
// for the second.
ValueId WholeOfHalf(const Editor& editor, ValueId id, int which) {
  const int64_t half = ChannelsOf(editor, id);
  if (half < 1 || editor.producer(id) == kNoNode) return kNoValue;
  const NodeView cut = editor.view(editor.producer(id));
  const Node& node = cut.node();
  if (!node.Is(OpId::kSlice) && !node.Is(OpId::kSplit)) return kNoValue;
  const ValueId whole = node.inputs[0];
  if (ChannelsOf(editor, whole) != 2 * half) return kNoValue;
  // The last axis has changed, so if only one was cut, it is that.
  if (node.Is(OpId::kSplit))
    return node.outputs.size() == 2 && node.outputs[which] == id ? whole : kNoValue;
  const auto starts = cut.ints(1);
  const auto ends = cut.ints(2);
  const bool is_half = starts && ends && starts->size() == 1 &&
                       (!cut.has_input(4) || cut.ints(4) == std::vector<int64_t>{1}) &&
                       SliceAxis(2 * half, starts->front(), ends->front(), 1).start == which * half;
  return is_half ? whole : kNoValue;
}

// The x of Concat(-second half of x, first half of x), or kNoValue.
ValueId BeforeQuarterTurn(const Editor& editor, ValueId id) {
  const Node* concat = editor.ProducedBy(id, OpId::kConcat);
  if (concat == nullptr || concat->inputs.size() != 2) return kNoValue;
  const Node* negation = editor.ProducedBy(concat->inputs[0], OpId::kNeg);
  const ValueId x = WholeOfHalf(editor, concat->inputs[1], 0);
  const bool matches = negation != nullptr && x != kNoValue &&
                       WholeOfHalf(editor, negation->inputs[0], 1) == x &&
                       ChannelsOf(editor, id) == ChannelsOf(editor, x);
  return matches ? x : kNoValue;
}

// x, cos and sin, if the two products are the terms of a rotation, in this order.
std::optional<std::vector<ValueId>> RotaryOperands(const Editor& editor, ValueId first,
                                                   ValueId second) {
  const Node* straight = editor.ProducedBy(first, OpId::kMul);
  const Node* turned = editor.ProducedBy(second, OpId::kMul);
  for (int side = 0; straight != nullptr && turned != nullptr && side < 2; ++side) {
    const ValueId x = BeforeQuarterTurn(editor, turned->inputs[side]);
    if (x == kNoValue || std::ranges::count(straight->inputs, x) == 0) continue;
    const ValueId cos = straight->inputs[straight->inputs[0] == x ? 1 : 0];
    const ValueId sin = turned->inputs[1 - side];
    if (ChannelsOf(editor, cos) == ChannelsOf(editor, x) &&
        ChannelsOf(editor, sin) == ChannelsOf(editor, x))
      return std::vector{x, cos, sin};
  }
  return std::nullopt;
}

absl::Status RecognizeRotation(Editor& editor, const Node& sum) {
  auto operands = RotaryOperands(editor, sum.inputs[0], sum.inputs[1]);
  if (!operands) operands = RotaryOperands(editor, sum.inputs[1], sum.inputs[0]);
  if (!operands) return absl::OkStatus();
  NodeAdder add(editor, sum.name);
  add.Replace(sum.outputs[0], add.Op(OpId::kRotary, *operands));
  return add.status();
}

// The tables are transposed the other way. That usually moves only an axis of size 1, and is free.
absl::Status RotateBeforeTransposing(Editor& editor, Node rotary) {
  const Node* transpose = editor.ProducedBy(rotary.inputs[0], OpId::kTranspose);
  const auto has_channels = [&](ValueId id) { return ChannelsOf(editor, id) >= 0; };
  const auto reads_elements = [&](NodeId id) { return !editor.node(id).Is(OpId::kShape); };
  if (transpose == nullptr || attr::kHeads.Of(rotary) != 0 ||
      !std::ranges::all_of(rotary.inputs, has_channels) || editor.is_output(rotary.inputs[0]) ||
      std::ranges::count_if(editor.readers(rotary.inputs[0]), reads_elements) != 1) {
    return absl::OkStatus();
  }
  const AxisOrder perm(attr::kPerm.Of(*transpose).begin(), attr::kPerm.Of(*transpose).end());
  const int64_t rank = AxisCount(editor, rotary.outputs[0]);
  if (std::ssize(perm) != rank || perm.back() != rank - 1 || std::ranges::min(perm) < 0)
    return absl::OkStatus();
  rotary.inputs[0] = transpose->inputs[0];
  NodeAdder add(editor, rotary.name);
  for (const int table : {1, 2}) {
    ValueId& id = rotary.inputs[table];
    id = add.Along(OpId::kUnsqueeze, id, AxesBetween(0, rank - AxisCount(editor, id)));
    id = add.Op(OpId::kTranspose, {id}, {{attr::kPerm, Inverse(perm)}});
  }
  const ValueId rotated = add.Like(rotary, rotary.inputs, rotary.attributes);
  add.Replace(rotary.outputs[0], add.Op(OpId::kTranspose, {rotated}, {{attr::kPerm, perm}}));
  return add.status();
}

}  // namespace

absl::Status RecognizeRotary(Editor& editor) {
  // The nodes are passed as copies, since adding others invalidates references.
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (editor.is_live(id) && editor.node(id).Is(OpId::kAdd))
      TROUPE_RETURN_IF_ERROR(RecognizeRotation(editor, Node(editor.node(id))));
  }
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (editor.is_live(id) && editor.node(id).Is(OpId::kRotary))
      TROUPE_RETURN_IF_ERROR(RotateBeforeTransposing(editor, editor.node(id)));
  }
  return absl::OkStatus();
}

}  // namespace troupe
