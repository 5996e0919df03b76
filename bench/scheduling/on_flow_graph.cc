#include <deque>
#include <memory>

#include "bench/scheduling/workload.h"
#include "oneapi/tbb/flow_graph.h"
#include "oneapi/tbb/task_arena.h"

namespace troupe::bench {
namespace {

namespace flow = tbb::flow;

template <class... Policy>
class FlowGraph {
 public:
  explicit FlowGraph(const Workload& workload) : values_(workload.dag.size()) {
    for (int node = 0; node < std::ssize(workload.dag); ++node) {
      nodes_.emplace_back(graph_, [this, &workload, node](flow::continue_msg) noexcept {
        workload.RunNode(node, values_);
        return flow::continue_msg();
      });
      if (workload.dag[node].empty()) flow::make_edge(start_, nodes_[node]);
      for (const int from : workload.dag[node]) flow::make_edge(nodes_[from], nodes_[node]);
    }
  }

  float Run() {
    start_.try_put({});
    graph_.wait_for_all();
    return values_.back();
  }

 private:
  flow::graph graph_;
  flow::broadcast_node<flow::continue_msg> start_{graph_};
  std::deque<flow::continue_node<flow::continue_msg, Policy...>> nodes_;
  std::vector<float> values_;
};

template <class... Policy>
Runner InArena(const Workload& workload, int threads) {
  const auto arena = std::make_shared<tbb::task_arena>(threads);
  return [arena, graph = arena->execute([&] {
    return std::make_shared<FlowGraph<Policy...>>(workload);
  })] { return arena->execute([&] { return graph->Run(); }); };
}

}  // namespace

Runner OnFlowGraph(const Workload& workload, int threads, bool lightweight) {
  return lightweight ? InArena<flow::lightweight>(workload, threads) : InArena<>(workload, threads);
}

}  // namespace troupe::bench
