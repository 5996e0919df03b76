// What a firing costs, beside other schedulers. Usage: bench_scheduling [THREADS]
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "absl/strings/numbers.h"
#include "bench/scheduling/messaging.h"
#include "bench/scheduling/workload.h"
#include "bench/support/measure.h"

namespace troupe::bench {
namespace {

struct NamedShape {
  const char* name;
  Dag (*make)(int nodes);
};
constexpr NamedShape kShapes[] = {
    {"chain", Chain},         {"fan-out and join", FanOutAndJoin},
    {"wavefront", Wavefront}, {"tree", Tree},
    {"random", RandomDag},
};

// Nanoseconds per node, once each has given the right result.
std::vector<double> RaceOn(const Workload& workload, const std::vector<Runner>& runners) {
  const float expected = OnPlainLoop(workload)();
  std::vector<std::function<void()>> contenders;
  for (const Runner& runner : runners) {
    if (runner && runner() != expected)
      Require(absl::InternalError("a scheduler gave a wrong result"));
    contenders.emplace_back(runner ? std::function<void()>(std::ref(runner)) : nullptr);
  }
  std::vector<double> times = Race(contenders);
  for (double& time : times) time *= 1e9 / static_cast<double>(workload.dag.size());
  return times;
}

void CompareGraphs(int threads) {
  PrintHeader({"Graph", "Work (µs)", "Troupe (ns)", "Taskflow", "Flow graph", "Plain loop",
               "Troupe / better peer"});
  double log_ratios = 0;
  for (const int work_us : {0, 2, 16}) {
    for (const NamedShape& shape : kShapes) {
      const Workload workload{shape.make(1024), StepsFor(work_us)};
      const std::vector<double> ns =
          RaceOn(workload, {OnTroupe(workload, threads), OnTaskflow(workload, threads),
                            OnFlowGraph(workload, threads, false),
                            OnFlowGraph(workload, threads, true), OnPlainLoop(workload)});
      const double flow_graph = std::min(ns[2], ns[3]);
      const double ratio = ns[0] / std::fmin(ns[1], flow_graph);
      if (work_us == 0) log_ratios += std::log(ratio);
      PrintRow({shape.name, Fixed(work_us, 0), Fixed(ns[0], 1), Fixed(ns[1], 1),
                Fixed(flow_graph, 1), Fixed(ns[4], 1), Fixed(ratio, 2)});
    }
  }
  std::printf("\nGeometric mean with empty nodes: %.2f\n",
              std::exp(log_ratios / std::size(kShapes)));
}

void CompareSmallThings(int threads) {
  PrintHeader({"Case", "Troupe (ns)", "Peer", "Peer (ns)", "Ratio"});
  const Workload one{Chain(1)};
  const std::vector<double> run = RaceOn(one, {OnTroupe(one, threads), OnTaskflow(one, threads)});
  PrintRow({"a run of one node", Fixed(run[0], 0), "Taskflow", Fixed(run[1], 0),
            Fixed(run[0] / run[1], 3)});

  constexpr int kMessages = 20'000;
  constexpr int kSenders = 100;
  std::vector<std::function<void()>> contenders = {TroupePingPong(kMessages, threads),
                                                   TroupeFanIn(kMessages, kSenders, threads),
                                                   nullptr, nullptr};
#ifdef TROUPE_HAS_CAF
  contenders[2] = CafPingPong(kMessages, threads);
  contenders[3] = CafFanIn(kMessages, kSenders, threads);
#endif
  const std::vector<double> seconds = Race(contenders);
  for (const int i : {0, 1}) {
    PrintRow({i == 0 ? "a ping-pong message" : "a fan-in message",
              Fixed(seconds[i] * 1e9 / kMessages, 0), "CAF",
              Fixed(seconds[i + 2] * 1e9 / kMessages, 0), Fixed(seconds[i] / seconds[i + 2], 3)});
  }
}

void ShowScaling(int threads) {
  PrintHeader({"Build, prepare and run", "10,000 nodes (ms)", "100,000 nodes", "Ratio"});
  for (const NamedShape& shape : {kShapes[0], kShapes[1]}) {
    const Workload small{shape.make(10'000)};
    const Workload large{shape.make(100'000)};
    const std::vector<double> seconds =
        Race({[&] { OnTroupe(small, threads)(); }, [&] { OnTroupe(large, threads)(); }}, 5);
    PrintRow({shape.name, Fixed(seconds[0] * 1e3, 1), Fixed(seconds[1] * 1e3, 1),
              Fixed(seconds[1] / seconds[0], 1)});
  }
}

}  // namespace
}  // namespace troupe::bench

int main(int argc, char** argv) {
  int threads = 2;
  if (argc > 2 || (argc == 2 && (!absl::SimpleAtoi(argv[1], &threads) || threads < 1))) {
    std::fputs("usage: bench_scheduling [THREADS]\n", stderr);
    return 2;
  }
  troupe::bench::CompareGraphs(threads);
  troupe::bench::CompareSmallThings(threads);
  troupe::bench::ShowScaling(threads);
}
