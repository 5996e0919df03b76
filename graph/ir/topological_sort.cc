#include "graph/ir/topological_sort.h"

#include <utility>
#include <vector>

#include "graph/base/status.h"

namespace troupe {

absl::Status SortNodes(GraphIr& graph) {
  constexpr size_t kNone = SIZE_MAX;
  std::vector<size_t> producers(graph.values.size(), kNone);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId output : graph.nodes[i].outputs) producers[output] = i;
  }

  // A depth-first search with an explicit stack, because recursion over a long chain of nodes would
  // overflow the thread's.
  enum class Mark : uint8_t { kUnseen, kOnPath, kPlaced };
  struct Visit {
    size_t node;
    size_t next_need = 0;
  };
  std::vector<Mark> marks(graph.nodes.size(), Mark::kUnseen);
  std::vector<Visit> path;
  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  const auto enter = [&](size_t node) {
    if (marks[node] != Mark::kUnseen) return;
    marks[node] = Mark::kOnPath;
    path.push_back({node});
  };
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    for (enter(root); !path.empty();) {
      Node& node = graph.nodes[path.back().node];
      const size_t need = path.back().next_need++;
      if (need == node.inputs.size() + node.after.size()) {
        marks[path.back().node] = Mark::kPlaced;
        sorted.push_back(std::move(node));
        path.pop_back();
        continue;
      }
      const ValueId value =
          need < node.inputs.size() ? node.inputs[need] : node.after[need - node.inputs.size()];
      if (value == kNoValue || producers[value] == kNone) continue;
      if (marks[producers[value]] == Mark::kOnPath) {
        return Invalid(node.Describe(), " is on a cycle through '", graph.values[value].name, "'");
      }
      enter(producers[value]);
    }
  }
  graph.nodes = std::move(sorted);
  return absl::OkStatus();
}

void DropUnusedValues(GraphIr& graph) {
  std::vector<ValueId> new_ids(graph.values.size(), kNoValue);
  std::vector<ValueInfo> kept;
  kept.reserve(graph.values.size());
  const auto keep = [&](ValueId& id) {
    if (id == kNoValue) return;
    if (new_ids[id] == kNoValue) {
      new_ids[id] = static_cast<ValueId>(kept.size());
      kept.push_back(std::move(graph.values[id]));
    }
    id = new_ids[id];
  };
  for (GraphInput& input : graph.inputs) keep(input.value);
  for (Node& node : graph.nodes) {
    for (std::vector<ValueId>* ids : {&node.inputs, &node.after, &node.outputs}) {
      for (ValueId& id : *ids) keep(id);
    }
  }
  for (GraphOutput& output : graph.outputs) keep(output.value);
  graph.values = std::move(kept);
}

}  // namespace troupe
