#include <memory>

#include "bench/scheduling/workload.h"

#ifdef TROUPE_HAS_TASKFLOW
#include "taskflow/taskflow.hpp"
#endif

namespace troupe::bench {

Runner OnTaskflow([[maybe_unused]] const Workload& workload, [[maybe_unused]] int threads) {
#ifdef TROUPE_HAS_TASKFLOW
  const auto values = std::make_shared<std::vector<float>>(workload.dag.size());
  const auto flow = std::make_shared<tf::Taskflow>();
  std::vector<tf::Task> tasks;
  for (int node = 0; node < std::ssize(workload.dag); ++node) {
    tasks.push_back(
        flow->emplace([&workload, &values = *values, node] { workload.RunNode(node, values); }));
    for (const int from : workload.dag[node]) tasks[from].precede(tasks[node]);
  }
  return [values, flow, executor = std::make_shared<tf::Executor>(threads)] {
    executor->run(*flow).wait();
    return values->back();
  };
#else
  return nullptr;
#endif
}

}  // namespace troupe::bench
