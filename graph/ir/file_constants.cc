#include "graph/ir/file_constants.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "graph/base/file_constant.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

using ConstantChange = absl::FunctionRef<absl::StatusOr<Tensor>(Tensor)>;

bool HasFileConstants(const Graph& graph);

bool HoldsFileConstants(const Attribute& attribute) {
  const auto* subgraph = std::get_if<Graph>(&attribute.value);
  return subgraph != nullptr && HasFileConstants(*subgraph);
}

bool HasFileConstants(const Graph& graph) {
  const GraphIr& ir = GraphAccess::Ir(graph);
  return std::ranges::any_of(ir.values, IsFileConstant, &ValueInfo::constant) ||
         std::ranges::any_of(ir.nodes, [](const Node& node) {
           return std::ranges::any_of(node.attributes, HoldsFileConstants);
         });
}

absl::StatusOr<Graph> WithFileConstantsChanged(const Graph& graph, ConstantChange change);

absl::Status ChangeFileConstants(Node& node, ConstantChange change) {
  if (std::ranges::none_of(node.attributes, HoldsFileConstants)) return absl::OkStatus();
  for (const Attribute& attribute : Attributes(node.attributes)) {
    const auto* subgraph = std::get_if<Graph>(&attribute.value);
    if (subgraph == nullptr) continue;
    TROUPE_ASSIGN_OR_RETURN(const Graph changed, WithFileConstantsChanged(*subgraph, change));
    node.attributes.Set({attribute.name, changed});
  }
  return absl::OkStatus();
}

absl::Status ChangeFileConstants(GraphIr& graph, ConstantChange change) {
  for (ValueInfo& value : graph.values) {
    if (!IsFileConstant(value.constant)) continue;
    TROUPE_ASSIGN_OR_RETURN(value.constant, change(std::move(value.constant)));
  }
  for (Node& node : graph.nodes) TROUPE_RETURN_IF_ERROR(ChangeFileConstants(node, change));
  return absl::OkStatus();
}

absl::StatusOr<Graph> WithFileConstantsChanged(const Graph& graph, ConstantChange change) {
  if (!HasFileConstants(graph)) return graph;
  GraphIr copy = GraphAccess::Ir(graph);
  TROUPE_RETURN_IF_ERROR(ChangeFileConstants(copy, change));
  return GraphAccess::Wrap(std::move(copy));
}

}  // namespace

absl::StatusOr<Graph> WithEvictableConstants(const Graph& graph) {
  return WithFileConstantsChanged(
      graph, [](const Tensor& tensor) -> absl::StatusOr<Tensor> { return MakeEvictable(tensor); });
}

absl::StatusOr<Graph> WithResidentConstants(const Graph& graph) {
  return WithFileConstantsChanged(graph, MakeResident);
}

absl::Status MakeSubgraphsResident(Node& node) { return ChangeFileConstants(node, MakeResident); }

absl::Status TakeFileConstants(GraphIr& graph) {
  // Everything is fetched before anything is taken, so that a failure frees none of the weights.
  TROUPE_RETURN_IF_ERROR(ChangeFileConstants(graph, MakeResident));
  return ChangeFileConstants(graph, TakeFromFileConstant);
}

}  // namespace troupe
