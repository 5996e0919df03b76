#include "executor/trace/speedup_model.h"

#include <algorithm>
#include <utility>

namespace troupe {

void SpeedupModel::AddNode(uint64_t node, const void* graph, std::vector<uint64_t> successors) {
  nodes_[node].graph = graph;
  nodes_[node].successors = std::move(successors);
  order_.push_back(node);
}

void SpeedupModel::AddLoop(uint64_t node, int64_t items, int64_t elapsed_ns, int64_t work_ns) {
  nodes_[node].serial_ns -= elapsed_ns;
  nodes_[node].work_ns_by_items[items] += work_ns;
}

double SpeedupModel::Node::TimeOn(int cores) const {
  auto time = static_cast<double>(std::max<int64_t>(serial_ns, 0));
  for (const auto& [items, work_ns] : work_ns_by_items) {
    const int64_t rounds = (items - 1) / cores + 1;
    time += static_cast<double>(work_ns) * static_cast<double>(rounds) / static_cast<double>(items);
  }
  return time;
}

double SpeedupModel::Bound(int cores) const {
  double work = 0;
  absl::flat_hash_map<uint64_t, double> earliest_start;
  absl::flat_hash_map<const void*, double> longest_path;
  for (const uint64_t id : order_) {
    const Node& node = nodes_.at(id);
    work += node.TimeOn(1);
    const double end = earliest_start[id] + node.TimeOn(cores);
    for (const uint64_t next : node.successors) {
      double& start = earliest_start[next];
      start = std::max(start, end);
    }
    double& longest = longest_path[node.graph];
    longest = std::max(longest, end);
  }
  double span = 0;
  for (const auto& [graph, path] : longest_path) span += path;
  return work > 0 ? work / std::max(span, work / cores) : 1;
}

}  // namespace troupe
