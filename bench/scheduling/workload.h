// Graphs of nodes that only burn time, and the ways of running them.
#ifndef TROUPE_BENCH_SCHEDULING_WORKLOAD_H_
#define TROUPE_BENCH_SCHEDULING_WORKLOAD_H_

#include <cstdint>
#include <functional>
#include <vector>

namespace troupe::bench {

// Each node's predecessors, in dependency order. Only the last has no successor.
using Dag = std::vector<std::vector<int>>;

Dag Chain(int nodes);
Dag FanOutAndJoin(int nodes);
Dag Wavefront(int nodes);
Dag Tree(int nodes);
Dag RandomDag(int nodes);

// Arithmetic that cannot be sped up or optimised away. Unlike watching the clock, it makes no
// progress while its thread is descheduled.
void Burn(int64_t steps);
int64_t StepsFor(double microseconds);

struct Workload {
  // A node's value is its first predecessor's plus one.
  void RunNode(int node, std::vector<float>& values) const {
    if (steps > 0) Burn(steps);
    values[node] = (dag[node].empty() ? 0 : values[dag[node][0]]) + 1;
  }

  Dag dag;
  int64_t steps = 0;
};

// Runs the graph once, and returns the last node's value. It borrows the workload. Null if the
// library was not found.
using Runner = std::function<float()>;
Runner OnTroupe(const Workload& workload, int threads);
Runner OnTaskflow(const Workload& workload, int threads);
// Lightweight nodes run inside their predecessors, which suits empty ones.
Runner OnFlowGraph(const Workload& workload, int threads, bool lightweight);
Runner OnPlainLoop(const Workload& workload);

}  // namespace troupe::bench

#endif  // TROUPE_BENCH_SCHEDULING_WORKLOAD_H_
