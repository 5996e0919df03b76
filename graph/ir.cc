#include "graph/ir.h"

#include <algorithm>
#include <atomic>

#include "graph/op_def.h"

namespace troupe {

struct Graph::Contents {
  GraphIr ir;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

absl::Span<const Port> Graph::inputs() const { return contents_->inputs; }
absl::Span<const Port> Graph::outputs() const { return contents_->outputs; }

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
  contents->ir = std::move(ir);
  return Graph(std::move(contents));
}

const GraphIr& GraphAccess::Ir(const Graph& graph) { return graph.contents_->ir; }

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

std::string_view Node::op_name() const { return op != nullptr ? op->name : "Stage"; }

std::string Node::Describe() const {
  return op != nullptr ? Cat("node '", name, "' (", op->name, ")") : Cat("stage '", name, "'");
}

bool Node::HasEffects() const {
  return stage || std::ranges::any_of(attributes, [](const Attribute& attribute) {
           const auto* subgraph = std::get_if<Graph>(&attribute.value);
           return subgraph != nullptr &&
                  std::ranges::any_of(GraphAccess::Ir(*subgraph).nodes, &Node::HasEffects);
         });
}

ValueId GraphIr::AddValue(ValueInfo value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

}  // namespace troupe
