#include "graph/ir/ir.h"

#include <algorithm>
#include <atomic>

#include "graph/ir/op_def.h"

namespace troupe {
namespace {

template <class Visit>
void ForEachSubgraph(const Node& node, Visit visit) {
  for (const Attribute& attribute : node.attributes) {
    if (const auto* subgraph = std::get_if<Graph>(&attribute.value))
      visit(GraphAccess::Ir(*subgraph));
  }
}

void Summarize(GraphIr& graph) {
  graph.nesting = 0;
  graph.total_nodes = 0;
  graph.has_effects = false;
  for (const Node& node : graph.nodes) {
    graph.nesting = std::max(graph.nesting, node.Nesting());
    graph.total_nodes += node.TotalNodes();
    graph.has_effects |= node.HasEffects();
  }
}

}  // namespace

struct Graph::Contents {
  GraphIr ir;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

const Graph::Contents& Graph::contents() const {
  static const Contents kNothing;
  return contents_ ? *contents_ : kNothing;
}

absl::Span<const Port> Graph::inputs() const { return contents().inputs; }
absl::Span<const Port> Graph::outputs() const { return contents().outputs; }

Graph GraphAccess::Wrap(GraphIr ir) {
  auto contents = std::make_shared<Graph::Contents>();
  for (const GraphInput& input : ir.inputs) {
    const ValueInfo& value = ir.values[input.value];
    contents->inputs.push_back({input.name, value.type, value.cpp_type, input.optional});
  }
  for (const GraphOutput& output : ir.outputs) {
    const ValueInfo& value = ir.values[output.value];
    contents->outputs.push_back({output.name, value.type, value.cpp_type});
  }
  Summarize(ir);
  contents->ir = std::move(ir);
  return Graph(std::move(contents));
}

const GraphIr& GraphAccess::Ir(const Graph& graph) { return graph.contents().ir; }

ConstantId NewConstantId() {
  static std::atomic<ConstantId> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Element Element::Of(const Dim& dim) {
  return dim.is_constant() ? Element{.number = dim.size()} : Element{.name = dim.name()};
}

ValueInfo ValueInfo::OfConstant(Tensor tensor, ConstantId id) {
  TensorType type = tensor.type();
  return {.type = std::move(type), .constant = std::move(tensor), .constant_id = id};
}

OpId Node::op_id() const { return op != nullptr ? op->id : OpId::kStage; }

std::string_view Node::op_name() const { return op != nullptr ? op->name : NameOf(OpId::kStage); }

std::string Node::Describe() const {
  return op != nullptr ? Cat("node '", name, "' (", op->name, ")") : Cat("stage '", name, "'");
}

bool Node::HasEffects() const {
  bool has_effects = stage != nullptr;
  ForEachSubgraph(*this, [&](const GraphIr& subgraph) { has_effects |= subgraph.has_effects; });
  return has_effects;
}

bool Node::HasSubgraphs() const {
  bool found = false;
  ForEachSubgraph(*this, [&](const GraphIr&) { found = !custom; });
  return found;
}

bool Node::AnySubgraphHas(bool (*test)(const Node&)) const {
  bool found = false;
  ForEachSubgraph(*this,
                  [&](const GraphIr& inner) { found |= std::ranges::any_of(inner.nodes, test); });
  return found;
}

bool Node::OnlyMovesData() const { return op != nullptr && op->moves_data; }

int Node::Nesting() const {
  int depth = 0;
  ForEachSubgraph(*this, [&](const GraphIr& inner) { depth = std::max(depth, inner.nesting + 1); });
  return depth;
}

int64_t Node::TotalNodes() const {
  int64_t total = 1;
  ForEachSubgraph(*this, [&](const GraphIr& inner) { total += inner.total_nodes; });
  return total;
}

bool GraphIr::MayBeMissing(ValueId id) const {
  const auto input = std::ranges::find(inputs, id, &GraphInput::value);
  return input != inputs.end() && input->may_be_missing();
}

ValueId GraphIr::AddValue(ValueInfo value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

}  // namespace troupe
