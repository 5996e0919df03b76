#include "graph/passes/batching/per_call_regions.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/ir/infer.h"
#include "graph/ir/op_def.h"
#include "graph/ir/topological_sort.h"
#include "graph/ops/control/for_each_call.h"
#include "graph/passes/editing/editor.h"
#include "troupe/internal/listing.h"

namespace troupe {
namespace {

class RegionOutliner {
 public:
  RegionOutliner(GraphIr& body, const RowAnalysis& analysis)
      : body_(body),
        analysis_(analysis),
        producers_(body.values.size(), kNoNode),
        leaves_region_(body.values.size()) {}

  absl::Status Outline() && {
    const std::map<int, std::set<NodeId>> regions = FindRegions();
    positions_ = body_.AddValue({.name = "row in call", .type = {DType::kInt64, {Dim()}}});
    body_.inputs.push_back({body_.values[positions_].name, positions_});
    std::vector<Node> nodes;
    for (const auto& [phase, members] : regions) {
      absl::StatusOr<Node> region = MakeRegion(members);
      if (!region.ok()) {
        return Unsupported("it cannot be batched: ", body_.nodes[*members.begin()].Describe(),
                           " must run for each call, but ", region.status());
      }
      nodes.push_back(*std::move(region));
    }
    for (size_t id = 0; id < body_.nodes.size(); ++id) {
      if (analysis_.per_call[id]) continue;
      Node& node = nodes.emplace_back(std::move(body_.nodes[id]));
      for (ValueId& awaited : node.after) awaited = OutsideFormOf(awaited);
    }
    body_.nodes = std::move(nodes);
    TROUPE_RETURN_IF_ERROR(SortNodes(body_));
    DropUnusedValues(body_);
    return absl::OkStatus();
  }

 private:
  // A ForEachCall node and its subgraph, under construction.
  struct Region {
    Node node;
    GraphIr graph;
    std::map<ValueId, ValueId> inner_ids;
    std::vector<int64_t> input_axes;
    std::vector<int64_t> output_axes;
  };

  // The graph alternates between batched phases, which have even numbers, and phases for each call.
  // A node is in the earliest phase of its kind that is not before its operands'. Each odd phase
  // can therefore become one node without making a cycle.
  std::map<int, std::set<NodeId>> FindRegions() {
    std::map<int, std::set<NodeId>> regions;
    std::vector<int> phases(body_.values.size());
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) {
      const Node& node = body_.nodes[id];
      std::vector<ValueId> needed = node.after;
      std::ranges::remove_copy(node.inputs, std::back_inserter(needed), kNoValue);
      int phase = 0;
      for (const ValueId value : needed) phase = std::max(phase, phases[value]);
      if ((phase % 2 == 1) != analysis_.per_call[id]) ++phase;
      for (const ValueId value : needed) {
        if (phases[value] != phase) leaves_region_[value] = true;
      }
      for (const ValueId output : node.outputs) {
        phases[output] = phase;
        producers_[output] = id;
      }
      if (analysis_.per_call[id]) regions[phase].insert(id);
    }
    for (const GraphOutput& output : body_.outputs) leaves_region_[output.value] = true;
    return regions;
  }

  // Values that come from sizes must be computed again, from the call's own sizes. Shared shape
  // arithmetic is repeated too, so that the region's shapes are known when it is planned.
  std::set<NodeId> WithSizeArithmetic(std::set<NodeId> nodes) const {
    for (std::vector<NodeId> pending(nodes.begin(), nodes.end()); !pending.empty();) {
      const Node& node = body_.nodes[pending.back()];
      pending.pop_back();
      for (const ValueId value : node.inputs) {
        if (value == kNoValue || producers_[value] == kNoNode) continue;
        const Node& producer = body_.nodes[producers_[value]];
        const BatchRole::Kind kind = analysis_.roles[value].kind;
        const bool is_built_in = !producer.stage && !producer.custom && !producer.HasSubgraphs();
        const bool is_repeated =
            kind == BatchRole::kFromSizes ||
            (kind == BatchRole::kShared && analysis_.is_shape_arithmetic[value] && is_built_in);
        if (is_repeated && nodes.insert(producers_[value]).second)
          pending.push_back(producers_[value]);
      }
    }
    return nodes;
  }

  absl::StatusOr<Node> MakeRegion(const std::set<NodeId>& members) {
    Region region;
    region.node = {.name = Cat(body_.nodes[*members.begin()].name, " for each call"),
                   .op = &DefOf(OpId::kForEachCall),
                   .inputs = {positions_}};
    region.graph.limits = body_.limits;
    for (const NodeId id : WithSizeArithmetic(members))
      TROUPE_RETURN_IF_ERROR(CopyInto(region, body_.nodes[id]));
    for (const NodeId id : members) {
      for (const ValueId output : body_.nodes[id].outputs) {
        if (leaves_region_[output]) Export(region, output);
      }
    }
    // A subgraph needs an output, even if it is there only for its stages' effects.
    if (region.node.outputs.empty()) Export(region, body_.nodes[*members.rbegin()].outputs[0]);
    region.node.attributes = {{attr::kBody, GraphAccess::Wrap(std::move(region.graph))},
                              {attr::kInputAxes, std::move(region.input_axes)},
                              {attr::kOutputAxes, std::move(region.output_axes)}};
    TROUPE_RETURN_IF_ERROR(Infer(NodeView::In(body_.values, region.node), body_.limits).status());
    return std::move(region.node);
  }

  absl::Status CopyInto(Region& region, Node node) {
    for (ValueId& input : node.inputs) {
      if (input == kNoValue) continue;
      if (!region.inner_ids.contains(input)) TROUPE_RETURN_IF_ERROR(Import(region, input));
      input = region.inner_ids[input];
    }
    for (const ValueId awaited : std::exchange(node.after, {})) {
      if (region.inner_ids.contains(awaited)) {
        node.after.push_back(region.inner_ids[awaited]);
      } else {
        region.node.after.push_back(OutsideFormOf(awaited));
      }
    }
    for (ValueId& output : node.outputs) output = AddInnerValue(region, output);
    region.graph.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  ValueId AddInnerValue(Region& region, ValueId outer) const {
    ValueInfo value = body_.values[outer];
    value.type = WithoutNames(std::move(value.type));
    value.elements.reset();
    return region.inner_ids[outer] = region.graph.AddValue(std::move(value));
  }

  absl::Status Import(Region& region, ValueId outer) {
    const ValueId inner = AddInnerValue(region, outer);
    const ValueInfo& value = body_.values[outer];
    if (value.is_constant()) return absl::OkStatus();
    if (analysis_.roles[outer].kind == BatchRole::kJoined && !value.is_tensor())
      return Unsupported("'", value.name, "' is one C++ value for the whole batch");
    region.graph.inputs.push_back({value.name, inner});
    region.node.inputs.push_back(OutsideFormOf(outer));
    region.input_axes.push_back(AxisOf(outer));
    return absl::OkStatus();
  }

  void Export(Region& region, ValueId outer) {
    const std::string name = body_.values[outer].name;
    if (analysis_.roles[outer].kind == BatchRole::kPerCall)
      lists_[outer] = body_.AddValue({.name = name, .cpp_type = &typeid(internal::List)});
    region.graph.outputs.push_back({name, region.inner_ids[outer]});
    region.node.outputs.push_back(OutsideFormOf(outer));
    region.output_axes.push_back(AxisOf(outer));
  }

  int64_t AxisOf(ValueId value) const {
    const BatchRole role = analysis_.roles[value];
    if (role.kind == BatchRole::kJoined) return role.axis;
    return role.kind == BatchRole::kPerCall ? kListedByCall : kSharedByCalls;
  }

  ValueId OutsideFormOf(ValueId value) const {
    const auto list = lists_.find(value);
    return list != lists_.end() ? list->second : value;
  }

  GraphIr& body_;
  const RowAnalysis& analysis_;
  std::vector<NodeId> producers_;
  std::vector<bool> leaves_region_;
  ValueId positions_ = kNoValue;
  // Values that cannot be joined pass from one region to another in lists.
  std::map<ValueId, ValueId> lists_;
};

}  // namespace

absl::Status OutlinePerCallRegions(GraphIr& body, const RowAnalysis& analysis) {
  return RegionOutliner(body, analysis).Outline();
}

}  // namespace troupe
