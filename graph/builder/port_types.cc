#include "graph/builder/port_types.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "graph/ir/infer.h"
#include "graph/ir/ir.h"
#include "graph/ir/op_def.h"
#include "graph/ir/topological_sort.h"
#include "graph/ops/layers/conversion.h"

namespace troupe {
namespace {

// Checks the type that the user asked for at a port, and gives it the dimensions of the value `id`.
absl::StatusOr<TensorType> OuterType(const GraphIr& graph, ValueId id, TensorType asked) {
  const ValueInfo& value = graph.values[id];
  if (!value.is_tensor()) return Invalid("it is not a tensor");
  asked.dims = value.type.dims;
  if (asked.quantization && asked.quantization->scales.size() == 1) asked.quantization->axis = 0;
  TROUPE_RETURN_IF_ERROR(ValidateType(asked, graph.limits));
  if (asked == value.type || (HoldsRealNumbers(asked) && HoldsRealNumbers(value.type)))
    return asked;
  return Invalid("it is ", value.type, " and cannot be ", asked,
                 ": both must be floating-point or quantised");
}

// Adds the nodes that convert `x`, and returns the result.
absl::StatusOr<ValueId> AddConversion(GraphIr& graph, const std::string& name, ValueId x,
                                      const TensorType& to) {
  while (!SameElements(graph.values[x].type, to)) {
    ConversionStep step = FirstConversionStep(graph.values[x].type, to);
    Node node{name, &DefOf(step.op), std::move(step.attributes), {x}};
    TROUPE_RETURN_IF_ERROR(CompleteAttributes(node));
    node.outputs = {x = graph.AddValue({.name = name})};
    TROUPE_RETURN_IF_ERROR(
        Reinfer(graph.nodes.emplace_back(std::move(node)), graph.values, graph.limits));
  }
  return x;
}

absl::Status Retype(GraphIr& graph, GraphInput& input, const TensorType& asked) {
  const ValueId inner = input.value;
  const TensorType own = graph.values[inner].type;
  TROUPE_ASSIGN_OR_RETURN(TensorType outer, OuterType(graph, inner, asked));
  if (outer == own) return absl::OkStatus();
  if (input.optional) return Unsupported("an optional input cannot have another type");
  input.value = graph.AddValue({.name = input.name, .type = std::move(outer)});
  TROUPE_RETURN_IF_ERROR(AddConversion(graph, input.name, input.value, own).status());
  graph.nodes.back().outputs = {inner};
  return absl::OkStatus();
}

absl::Status Retype(GraphIr& graph, GraphOutput& output, const TensorType& asked) {
  TROUPE_ASSIGN_OR_RETURN(const TensorType outer, OuterType(graph, output.value, asked));
  if (outer == graph.values[output.value].type) return absl::OkStatus();
  TROUPE_ASSIGN_OR_RETURN(output.value, AddConversion(graph, output.name, output.value, outer));
  return absl::OkStatus();
}

template <class Ports>
absl::Status RetypeAll(GraphIr& graph, Ports& ports, const PortTypes& types,
                       std::string_view role) {
  for (const auto& [name, type] : types) {
    const auto port = std::ranges::find(ports, name, &Ports::value_type::name);
    if (port == ports.end())
      return Invalid("there is no ", role, " '", name, "' to give a type to");
    TROUPE_RETURN_IF_ERROR(Annotate(Retype(graph, *port, type), Cat(role, " '", name, "'")));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Graph> WithPortTypes(Graph graph, const PortTypes& inputs,
                                    const PortTypes& outputs) {
  if (inputs.empty() && outputs.empty()) return graph;
  return Guarded([&]() -> absl::StatusOr<Graph> {
    GraphIr copy = GraphAccess::Ir(graph);
    TROUPE_RETURN_IF_ERROR(RetypeAll(copy, copy.inputs, inputs, "input"));
    TROUPE_RETURN_IF_ERROR(RetypeAll(copy, copy.outputs, outputs, "output"));
    TROUPE_RETURN_IF_ERROR(SortNodes(copy));
    DropUnusedValues(copy);
    return GraphAccess::Wrap(std::move(copy));
  });
}

}  // namespace troupe
