#include "graph/passes/editor.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "graph/constant_memory.h"
#include "graph/infer.h"
#include "graph/op_def.h"
#include "graph/order.h"

namespace troupe {
namespace {

template <class NodeType, class Visit>
void ForEachUse(NodeType& node, Visit visit) {
  for (auto* ids : {&node.inputs, &node.after}) {
    for (auto& id : *ids) {
      if (id != kNoValue) visit(id);
    }
  }
}

}  // namespace

Editor::Editor(GraphIr& graph)
    : graph_(graph),
      producers_(graph.values.size(), kNoNode),
      readers_(graph.values.size()),
      node_uses_(graph.values.size()),
      output_uses_(graph.values.size()) {
  for (const GraphOutput& output : graph.outputs) ++output_uses_[output.value];
  for (NodeId id = 0; id < num_nodes(); ++id) Link(id);
  for (NodeId id = num_nodes() - 1; id >= 0; --id) RemoveIfUnneeded(id);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    changed_ |= value(id).is_constant() && node_uses_[id] == 0 && !is_output(id);
  }
}

int64_t Editor::ConstantBytes() const {
  size_t bytes = 0;
  for (const ValueInfo& value : graph_.values) bytes += value.constant.size_bytes();
  return static_cast<int64_t>(bytes);
}

const Tensor* Editor::constant(ValueId id) const {
  return id != kNoValue && value(id).is_constant() ? &value(id).constant : nullptr;
}

const Node* Editor::ProducedBy(ValueId id, std::string_view op) const {
  if (id == kNoValue || producer(id) == kNoNode) return nullptr;
  return node(producer(id)).Is(op) ? &node(producer(id)) : nullptr;
}

std::vector<NodeId> Editor::readers(ValueId id) const {
  std::vector<NodeId> live = readers_[id];
  std::erase_if(live, [&](NodeId reader) { return !live_[reader]; });
  return live;
}

NodeId Editor::SoleReader(ValueId id) const {
  if (node_uses_[id] != 1 || is_output(id)) return kNoNode;
  return *std::ranges::find_if(readers_[id], [&](NodeId reader) { return is_live(reader); });
}

ValueId Editor::AddConstant(Tensor tensor, std::string_view recipe,
                            absl::Span<const ValueId> sources) {
  ConstantId identity = absl::HashOf(recipe, tensor.dtype(), tensor.shape());
  for (const ValueId source : sources) {
    identity = absl::HashOf(identity, source == kNoValue ? 0 : value(source).constant_id);
  }
  ValueInfo constant = ValueInfo::OfConstant(std::move(tensor), identity);
  constant.name = "constant";
  return AddValue(std::move(constant));
}

ValueId Editor::AddInts(std::vector<int64_t> values) {
  const std::string contents = Cat(values);
  return AddConstant(Tensor::FromVector(std::move(values)), contents, {});
}

void Editor::SetQuantization(ValueId id, std::optional<Quantization> quantization) {
  graph_.values[id].type.quantization = std::move(quantization);
}

absl::StatusOr<ValueId> Editor::AddNode(std::string name, std::string_view op,
                                        std::vector<ValueId> inputs, Attributes attributes) {
  Node added{std::move(name), FindOp(op), std::move(attributes), std::move(inputs)};
  if (added.op == nullptr)
    return absl::InternalError(Cat("a pass wants the unknown operator ", op));
  TROUPE_RETURN_IF_ERROR(CompleteAttributes(added));
  TROUPE_ASSIGN_OR_RETURN(std::vector<ValueInfo> outputs,
                          Infer(NodeView::In(graph_.values, added), limits()));
  for (ValueInfo& output : outputs) {
    output.name = added.name;
    added.outputs.push_back(AddValue(std::move(output)));
  }
  graph_.nodes.push_back(std::move(added));
  Link(num_nodes() - 1);
  return graph_.nodes.back().outputs[0];
}

void Editor::Replace(ValueId from, ValueId to) {
  if (from == to) return;
  changed_ = true;
  for (const NodeId reader : std::exchange(readers_[from], {})) {
    if (!live_[reader]) continue;
    ForEachUse(graph_.nodes[reader], [&](ValueId& id) { id = id == from ? to : id; });
    readers_[to].push_back(reader);
  }
  node_uses_[to] += std::exchange(node_uses_[from], 0);
  if (is_output(from)) {
    for (GraphOutput& output : graph_.outputs)
      output.value = output.value == from ? to : output.value;
    output_uses_[to] += std::exchange(output_uses_[from], 0);
  }
  if (producer(from) != kNoNode) RemoveIfUnneeded(producer(from));
}

void Editor::Rewire(NodeId id, std::vector<ValueId> inputs, Attributes attributes) {
  changed_ = true;
  Node& changed = graph_.nodes[id];
  ForEachUse(changed, [&](ValueId input) {
    std::erase(readers_[input], id);
    --node_uses_[input];
  });
  changed.inputs = std::move(inputs);
  changed.attributes = std::move(attributes);
  NoteUses(id);
}

int64_t Editor::ReleaseIfUnused(ValueId id) {
  if (id == kNoValue || node_uses_[id] > 0 || is_output(id)) return 0;
  const Tensor released = std::exchange(graph_.values[id].constant, Tensor());
  ReleaseFilePages(released);
  return static_cast<int64_t>(released.size_bytes());
}

absl::Status Editor::Reinfer(NodeId id) {
  return troupe::Reinfer(node(id), graph_.values, limits());
}

absl::Status Editor::Finish() && {
  if (!changed_) return absl::OkStatus();
  std::vector<Node> kept;
  kept.reserve(graph_.nodes.size());
  for (NodeId id = num_nodes() - 1; id >= 0; --id) RemoveIfUnneeded(id);
  for (NodeId id = 0; id < num_nodes(); ++id) {
    if (live_[id]) kept.push_back(std::move(graph_.nodes[id]));
  }
  graph_.nodes = std::move(kept);
  TROUPE_RETURN_IF_ERROR(SortNodes(graph_));
  DropUnusedValues(graph_);
  return absl::OkStatus();
}

ValueId Editor::AddValue(ValueInfo value) {
  changed_ = true;
  producers_.push_back(kNoNode);
  readers_.emplace_back();
  node_uses_.push_back(0);
  output_uses_.push_back(0);
  return graph_.AddValue(std::move(value));
}

void Editor::Link(NodeId id) {
  live_.push_back(true);
  for (const ValueId output : node(id).outputs) producers_[output] = id;
  NoteUses(id);
}

void Editor::NoteUses(NodeId id) {
  ForEachUse(node(id), [&](ValueId input) {
    readers_[input].push_back(id);
    ++node_uses_[input];
  });
}

bool Editor::IsNeeded(NodeId id) const {
  const auto is_used = [&](ValueId output) { return node_uses_[output] > 0 || is_output(output); };
  return node(id).HasEffects() || std::ranges::any_of(node(id).outputs, is_used);
}

void Editor::RemoveIfUnneeded(NodeId id) {
  for (absl::InlinedVector<NodeId, 8> suspects = {id}; !suspects.empty();) {
    const NodeId suspect = suspects.back();
    suspects.pop_back();
    if (!live_[suspect] || IsNeeded(suspect)) continue;
    changed_ = true;
    live_[suspect] = false;
    ForEachUse(node(suspect), [&](ValueId input) {
      if (--node_uses_[input] == 0 && producer(input) != kNoNode)
        suspects.push_back(producer(input));
    });
  }
}

}  // namespace troupe
