#include "graph/passes/tokens/padding_analysis.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/attention.h"

namespace troupe {
namespace {

// Goes from the outputs to the inputs, and lets a node join if no use of its outputs needs padding.
class PaddingAnalysis {
 public:
  explicit PaddingAnalysis(const Editor& editor)
      : editor_(editor),
        follows_attention_(editor.num_nodes()),
        members_(editor.num_nodes()),
        readers_(editor.num_nodes()),
        leaders_(editor.num_nodes()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  std::vector<PaddedRegion> Run() && {
    for (NodeId id = 0; id < editor_.num_nodes(); ++id) {
      const Node& node = editor_.node(id);
      const auto is_late = [&](ValueId value) { return !IsEarly(value); };
      follows_attention_[id] = node.Is(OpId::kAttention) ||
                               std::ranges::any_of(node.inputs, is_late) ||
                               std::ranges::any_of(node.after, is_late);
    }
    for (NodeId id = editor_.num_nodes(); id-- > 0;) {
      if (editor_.is_live(id)) Visit(id);
    }
    std::map<NodeId, PaddedRegion> regions;
    for (NodeId id = 0; id < editor_.num_nodes(); ++id) {
      if (members_[id] && members_[id]->gives_tokens && editor_.node(id).Is(OpId::kAttention))
        regions.try_emplace(LeaderOf(id));
    }
    for (NodeId id = 0; id < editor_.num_nodes(); ++id) {
      const auto region = regions.find(LeaderOf(id));
      if (region == regions.end()) continue;
      region->second.members.push_back(*std::move(members_[id]));
      std::ranges::copy(readers_[id], std::back_inserter(region->second.readers));
    }
    std::vector<PaddedRegion> found;
    found.reserve(regions.size());
    for (auto& [leader, region] : regions) found.push_back(std::move(region));
    return found;
  }

 private:
  using Member = PaddedRegion::Member;
  using Reader = PaddedRegion::Reader;

  const TensorType& TypeOf(ValueId id) const { return editor_.value(id).type; }

  bool IsEarly(ValueId id) const {
    return id == kNoValue || editor_.producer(id) == kNoNode ||
           !follows_attention_[editor_.producer(id)];
  }

  NodeId LeaderOf(NodeId id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  void Visit(NodeId id) {
    const NodeView node = editor_.view(id);
    if (node.node().Is(OpId::kAttention)) {
      if (!CanHaveRaggedKeys(node)) return;
      if (CanHaveRaggedQueries(node) &&
          TryToJoin({id, {{kAttentionQuery}, {kAttentionKey}, {kAttentionValue}}})) {
        return;
      }
      members_[id] = {id, {{kAttentionKey}, {kAttentionValue}}, /*gives_tokens=*/false};
    } else if (FindsRangeOfTokens(node)) {
      TryToJoin({id, {{0}}});
    } else if (auto operands = TokenOperandsOf(node); operands && !operands->empty()) {
      // As a reader, a product with a mask says more about which tokens matter.
      const auto is_masked = [&](ValueId x) { return !IsEarly(x) && AsPartialReader(id, x); };
      if (node.node().Is(OpId::kMul) && std::ranges::any_of(node.node().inputs, is_masked)) return;
      TryToJoin({id, *std::move(operands)});
    }
  }

  bool CanHaveRaggedKeys(const NodeView& attention) const {
    const Node& node = attention.node();
    const ValueId mask = node.input(kAttentionMask);
    if (mask == kNoValue || editor_.constant(mask) != nullptr || !IsEarly(mask) ||
        attention.has_input(kAttentionKeySpans) || !attr::kMaskBatch.Of(node).empty() ||
        !IsTokenMajor(node, attr::kKeyPerm) || !IsTokenMajor(node, attr::kValuePerm) ||
        !HaveSameTokens(attention.input(kAttentionKey), attention.input(kAttentionValue)) ||
        !attention.output(0).dims || TypeOf(mask).dims->size() != 4) {
      return false;
    }
    // The mask must have a column for each key, and must not broadcast the other operands.
    const Dims& keys = *attention.input(kAttentionKey).dims;
    const Dims& queries = *attention.input(kAttentionQuery).dims;
    const Dims& sizes = *TypeOf(mask).dims;
    const absl::Span<const int64_t> perm = attr::kQueryPerm.Of(node);
    const absl::Span<const int64_t> ranges = attr::kHeadRanges.Of(node);
    const Dim heads = ranges.empty() ? queries[perm[1]] : Dim(ranges[1] - ranges[0]);
    const auto fits = [](const Dim& size, const Dim& whole) {
      return size.size() == 1 || SurelyEqual(size, whole);
    };
    return SurelyEqual(queries[perm[0]], keys[0]) && SurelyEqual(sizes[0], keys[0]) &&
           fits(sizes[1], heads) && fits(sizes[2], queries[perm[2]]) &&
           SurelyEqual(sizes[3], keys[1]) && keys[1].size() != 1;
  }

  // The tokens that a query or a key is a projection of.
  ValueId ProjectedFrom(ValueId value) const {
    while (editor_.producer(value) != kNoNode) {
      const Node& node = editor_.node(editor_.producer(value));
      if (node.op == nullptr || node.inputs.empty()) break;
      const bool projects = node.op->matrix_product || node.Is(OpId::kBlockMatMul) ||
                            node.Is(OpId::kRoundBlocks) || node.Is(OpId::kDynamicQuantize) ||
                            node.Is(OpId::kDequantize);
      const bool rescales = node.op->elementwise && editor_.constant(node.input(1)) != nullptr;
      if (!node.op->moves_data && !projects && !rescales) break;
      value = node.inputs[0];
    }
    return value;
  }

  bool CanHaveRaggedQueries(const NodeView& attention) const {
    // In cross-attention the mask says nothing of the queries, even if they are as many as the
    // keys.
    const std::vector<ValueId>& inputs = attention.node().inputs;
    if (editor_.skips_padding() &&
        ProjectedFrom(inputs[kAttentionQuery]) != ProjectedFrom(inputs[kAttentionKey]))
      return false;
    return IsTokenMajor(attention.node(), attr::kQueryPerm) &&
           IsTokenMajor(attention.node(), attr::kOutputPerm) &&
           HaveSameTokens(attention.input(kAttentionQuery), attention.input(kAttentionKey)) &&
           HaveSameTokens(attention.output(0), attention.input(kAttentionKey));
  }

  // A DynamicQuantize of a whole tensor, whose range padding may widen. It is left out on request,
  // if the range goes only to the layers that read the tokens.
  bool FindsRangeOfTokens(const NodeView& view) const {
    const Node& node = view.node();
    if (!editor_.skips_padding() || !node.Is(OpId::kDynamicQuantize) ||
        attr::kBatchAxes.Of(node) != 0 || !HasTokens(view.input(0))) {
      return false;
    }
    const auto reads_tokens = [&](NodeId id) {
      return editor_.node(id).input(0) == node.outputs[0];
    };
    return std::ranges::all_of(editor_.readers(node.outputs[1]), reads_tokens) &&
           std::ranges::all_of(editor_.readers(node.outputs[2]), reads_tokens);
  }

  bool TryToJoin(Member member) {
    const bool may_drop_any = editor_.skips_padding() && follows_attention_[member.id];
    std::vector<NodeId> neighbours;
    std::vector<Reader> readers;
    for (const ValueId output : editor_.node(member.id).outputs) {
      if (!HasTokens(TypeOf(output))) {
        // The scale and the zero point that a DynamicQuantize gives need have no tokens.
        if (editor_.node(member.id).Is(OpId::kDynamicQuantize)) continue;
        return false;
      }
      if (editor_.is_output(output) && !may_drop_any) return false;
      for (const NodeId id : editor_.readers(output)) {
        if (ReadsAsTokens(id, output)) {
          neighbours.push_back(id);
        } else if (const auto reader = AsPartialReader(id, output); reader && !IsEarly(output)) {
          readers.push_back(*reader);
        } else if (!may_drop_any) {
          return false;
        }
      }
    }
    for (const NodeId neighbour : neighbours) {
      const NodeId leader = LeaderOf(neighbour);
      leaders_[leader] = LeaderOf(member.id);
    }
    readers_[member.id] = std::move(readers);
    members_[member.id] = std::move(member);
    return true;
  }

  // Whether node `id` is a member, and each of its uses of `value` is token for token.
  bool ReadsAsTokens(NodeId id, ValueId value) const {
    if (!members_[id]) return false;
    const Node& node = editor_.node(id);
    const ValueId tokens =
        members_[id]->gives_tokens ? node.outputs[0] : node.inputs[kAttentionKey];
    const auto is_value = [&](const TokenOperand& operand) {
      return node.inputs[operand.index] == value && operand.missing_axes == 0;
    };
    return HaveSameTokens(TypeOf(value), TypeOf(tokens)) &&
           std::ranges::count_if(members_[id]->operands, is_value) ==
               std::ranges::count(node.inputs, value);
  }

  // `value` depends on attention, so it is none of the operands that are found to be early.
  std::optional<Reader> AsPartialReader(NodeId id, ValueId value) const {
    const Node& node = editor_.node(id);
    const auto is_early = [&](ValueId operand) { return IsEarly(operand); };
    if (TokenPick::Of(editor_, id) &&
        std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_early))
      return Reader{Reader::kPick, id};
    if (!node.Is(OpId::kMul) && !node.Is(OpId::kSelect)) return std::nullopt;
    const ValueId flags = node.inputs[node.Is(OpId::kMul) && node.inputs[0] == value ? 1 : 0];
    const TensorType& result = TypeOf(node.outputs[0]);
    const auto is_aligned = [&](const TensorType& type) {
      return HaveSameTokens(type, result) && type.dims->size() == result.dims->size();
    };
    if (!IsEarly(flags) || result.dtype != DType::kFloat32 || !is_aligned(TypeOf(flags)) ||
        !is_aligned(TypeOf(value)) || std::ranges::count(node.inputs, value) != 1) {
      return std::nullopt;
    }
    return Reader{node.input(2) == value ? Reader::kWhereClear : Reader::kWhereSet, id, flags};
  }

  const Editor& editor_;
  // All by node.
  std::vector<bool> follows_attention_;
  std::vector<std::optional<Member>> members_;
  std::vector<std::vector<Reader>> readers_;
  std::vector<NodeId> leaders_;  // A union-find forest, whose trees are the regions.
};

}  // namespace

std::vector<PaddedRegion> FindPaddedRegions(const Editor& editor) {
  return PaddingAnalysis(editor).Run();
}

}  // namespace troupe
