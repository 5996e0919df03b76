#include <string>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// How a node's operands become the inputs of its subgraphs.
struct Passing {
  size_t first_fixed;  // Operands from here on are the same in each run of a subgraph.
  ptrdiff_t skipped;   // Operand `i` is input `i - skipped`.
};

Passing PassingOf(const Node& node, const Graph& subgraph) {
  // A fallback may take the error first.
  if (node.Is(OpId::kTry)) return {0, std::ssize(node.inputs) - std::ssize(subgraph.inputs())};
  if (node.Is(OpId::kCall)) return {0, 0};
  if (node.Is(OpId::kIf)) return {1, 1};
  if (node.Is(OpId::kMap)) return {1, 0};
  return {2 + static_cast<size_t>(attr::kCarried.Of(node)), 0};
}

Graph WithKnownArguments(const Editor& editor, const Node& node, const Graph& subgraph) {
  const auto [first_fixed, skipped] = PassingOf(node, subgraph);
  GraphIr ir = GraphAccess::Ir(subgraph);
  // Drop the subgraph's names for dimensions. They may come from a graph that has since been
  // inlined by Call, and could clash with names in this one.
  for (ValueInfo& value : ir.values) {
    value.type = WithoutNames(std::move(value.type));
    value.elements.reset();
  }
  std::vector<GraphInput> inputs(ir.inputs.begin(), ir.inputs.begin() + (first_fixed - skipped));
  for (size_t i = first_fixed; i < node.inputs.size(); ++i) {
    const GraphInput& input = ir.inputs[i - skipped];
    const ValueInfo& argument = editor.value(node.inputs[i]);
    ValueInfo& parameter = ir.values[input.value];
    if (argument.is_constant()) {
      parameter = argument;
      continue;
    }
    // A called model's names say more than a stage's sizes do, so it gets those and no others.
    const TensorType& own = GraphAccess::Ir(subgraph).values[input.value].type;
    parameter.type = (node.Is(OpId::kCall) ? Merge(own, WithoutNames(argument.type))
                                           : Merge(argument.type, parameter.type))
                         .value_or(parameter.type);
    inputs.push_back(input);
  }
  ir.inputs = std::move(inputs);
  return GraphAccess::Wrap(std::move(ir));
}

}  // namespace

absl::Status SpecializeSubgraphs(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (!editor.is_live(id) || !editor.node(id).HasSubgraphs()) continue;
    const Node& node = editor.node(id);
    // The bodies of these two run on other shapes than their operands have.
    if (node.Is(OpId::kBatch) || node.Is(OpId::kForEachCall)) continue;
    Attributes attributes = node.attributes;
    size_t first_fixed = 0;
    for (const Attribute& attribute : node.attributes) {
      if (const auto* subgraph = std::get_if<Graph>(&attribute.value)) {
        attributes.Set({attribute.name, WithKnownArguments(editor, node, *subgraph)});
        first_fixed = PassingOf(node, *subgraph).first_fixed;
      }
    }
    std::vector<ValueId> operands;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i < first_fixed || editor.constant(node.inputs[i]) == nullptr)
        operands.push_back(node.inputs[i]);
    }
    editor.Rewire(id, std::move(operands), std::move(attributes));
  }
  return absl::OkStatus();
}

}  // namespace troupe
