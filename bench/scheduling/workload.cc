#include "bench/scheduling/workload.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "bench/support/measure.h"

namespace troupe::bench {

Dag Chain(int nodes) {
  Dag dag(nodes);
  for (int node = 1; node < nodes; ++node) dag[node] = {node - 1};
  return dag;
}

Dag FanOutAndJoin(int nodes) {
  Dag dag(nodes, {0});
  dag.front().clear();
  dag.back().resize(nodes - 2);
  std::iota(dag.back().begin(), dag.back().end(), 1);
  return dag;
}

Dag Wavefront(int nodes) {
  const auto side = static_cast<int>(std::sqrt(nodes));
  Dag dag(side * side);
  for (int node = 0; node < side * side; ++node) {
    if (node >= side) dag[node].push_back(node - side);
    if (node % side > 0) dag[node].push_back(node - 1);
  }
  return dag;
}

// A binary reduction.
Dag Tree(int nodes) {
  Dag dag(nodes / 2);
  for (int next = 0; next + 1 < std::ssize(dag); next += 2) dag.push_back({next, next + 1});
  return dag;
}

// Each node reads one to three of the 64 before it, and the last reads all that nobody else does.
Dag RandomDag(int nodes) {
  std::minstd_rand random(1);
  Dag dag(nodes);
  std::vector<bool> is_read(nodes);
  for (int node = 1; node < nodes - 1; ++node) {
    for (auto edges = 1 + random() % 3; edges > 0; --edges) {
      const auto from = static_cast<int>(node - 1 - random() % std::min(node, 64));
      if (std::ranges::count(dag[node], from) == 0) dag[node].push_back(from);
      is_read[from] = true;
    }
  }
  for (int node = 0; node < nodes - 1; ++node) {
    if (!is_read[node]) dag.back().push_back(node);
  }
  return dag;
}

[[gnu::noinline]] void Burn(int64_t steps) {
  for (uint64_t state = 3; steps > 0; --steps) {
    state *= state;
    asm volatile("" : "+r"(state));
  }
}

int64_t StepsFor(double microseconds) {
  constexpr int64_t kSteps = 100'000;
  static const double seconds = Race({[] { Burn(kSteps); }}, 5)[0];
  return std::llround(microseconds * 1e-6 / seconds * kSteps);
}

Runner OnPlainLoop(const Workload& workload) {
  return [&workload, values = std::vector<float>(workload.dag.size())]() mutable {
    for (int node = 0; node < std::ssize(values); ++node) workload.RunNode(node, values);
    return values.back();
  };
}

}  // namespace troupe::bench
