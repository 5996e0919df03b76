#include "executor/plan/specialize.h"

#include <algorithm>
#include <utility>

#include "executor/interpreter/evaluate.h"
#include "executor/io/port_checks.h"
#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/ir/infer.h"
#include "graph/passes/simplify/fold_constants.h"

namespace troupe {
namespace {

// Every cached plan keeps its own constants, so only small ones are worth computing ahead.
constexpr int64_t kMaxPlanConstantBytes = 16 << 10;

absl::Status SpecializeNode(const Node& node, const DimSizes& sizes, Limits limits,
                            Specialization& result) {
  std::vector<ValueInfo>& values = result.values;
  if (node.stage) {
    for (const ValueId id : node.outputs)
      values[id].type = sizes.Resolve(std::move(values[id].type));
    return absl::OkStatus();
  }
  TROUPE_ASSIGN_OR_RETURN(std::vector<ValueInfo> inferred, Infer(result.View(node), limits));
  for (size_t i = 0; i < inferred.size(); ++i) {
    values[node.outputs[i]].type = std::move(inferred[i].type);
    values[node.outputs[i]].elements = std::move(inferred[i].elements);
  }
  limits.max_folded_bytes = std::min(limits.max_folded_bytes, kMaxPlanConstantBytes);
  if (auto folded = TryToFold(result.View(node), limits, EvaluateConstants)) {
    for (size_t i = 0; i < folded->size(); ++i) {
      ValueInfo& value = values[node.outputs[i]];
      value.constant = std::move((*folded)[i]);
      value.type.dims = ToDims(value.constant.shape());
    }
  }
  return absl::OkStatus();
}

// The stages, and the nodes that they or the wanted outputs depend on.
std::vector<size_t> NeededNodes(const GraphIr& graph, const std::vector<ValueInfo>& values,
                                const RunIo& io) {
  std::vector<bool> needed(values.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (io.wants(i)) needed[graph.outputs[i].value] = true;
  }
  std::vector<size_t> nodes;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    const auto must_be_made = [&](ValueId id) { return needed[id] && !values[id].is_constant(); };
    if (!node.HasEffects() && std::ranges::none_of(node.outputs, must_be_made)) continue;
    nodes.push_back(index);
    for (const auto* ids : {&node.inputs, &node.after}) {
      for (const ValueId id : *ids) {
        if (id != kNoValue) needed[id] = true;
      }
    }
  }
  std::reverse(nodes.begin(), nodes.end());
  return nodes;
}

}  // namespace

NodeView Specialization::View(const Node& node) const {
  std::vector<const ValueInfo*> inputs;
  std::vector<const ValueInfo*> outputs;
  inputs.reserve(node.inputs.size());
  outputs.reserve(node.outputs.size());
  for (const ValueId id : node.inputs)
    inputs.push_back(id == kNoValue || missing[id] ? nullptr : &values[id]);
  for (const ValueId id : node.outputs) outputs.push_back(&values[id]);
  return {node, std::move(inputs), std::move(outputs)};
}

const Tensor* TensorOf(const GraphIr& graph, const RunIo& io, size_t input) {
  if (const Tensor* given = io.tensor(input)) return given;
  return graph.inputs[input].has_fallback() ? &graph.inputs[input].fallback : nullptr;
}

absl::StatusOr<Specialization> Specialize(const GraphIr& graph, const RunIo& io) {
  Specialization result{graph.values, std::vector<bool>(graph.values.size())};
  DimSizes sizes;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const GraphInput& input = graph.inputs[i];
    const Tensor* tensor = TensorOf(graph, io, i);
    result.missing[input.value] = tensor == nullptr && io.type(i) == typeid(void);
    if (tensor == nullptr) continue;
    TROUPE_RETURN_IF_ERROR(
        Annotate(sizes.Admit(*tensor, graph.values[input.value].type, input.name),
                 Cat("input '", input.name, "'")));
    TROUPE_RETURN_IF_ERROR(CheckWithinLimits(input.name, *tensor, graph.limits));
    result.values[input.value].type.dims = ToDims(tensor->shape());
  }
  // Once to spare nodes that may not even be valid for this run, and again after folding.
  for (const size_t index : NeededNodes(graph, result.values, io)) {
    TROUPE_RETURN_IF_ERROR(SpecializeNode(graph.nodes[index], sizes, graph.limits, result));
  }
  result.nodes = NeededNodes(graph, result.values, io);
  return result;
}

}  // namespace troupe
