#include "actor/threads/topology.h"

#include <sched.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "actor/permits.h"
#include "actor/ready_queues.h"
#include "test/actor/tasks.h"
#include "test/support/files.h"
#include "test/support/threads.h"

namespace troupe::actor {
namespace {

// Two sockets, each with two caches of two cores, numbered as Linux does: CPU n + 8 is the sibling
// of CPU n, and neighbouring numbers alternate between the sockets.
Topology TwoSockets() {
  const test::TemporaryFolder root;
  std::vector<int> ids(16);
  std::iota(ids.begin(), ids.end(), 0);
  for (const int id : ids) {
    const std::filesystem::path cpu = root / ("sys/devices/system/cpu/cpu" + std::to_string(id));
    for (const std::string& folder :
         {std::string("topology"), std::string("cache/index3"), "node" + std::to_string(id % 2)})
      std::filesystem::create_directories(cpu / folder);
    const int core = id % 8;
    const int cache = core / 4 * 4 + core % 2;
    std::ofstream(cpu / "topology/thread_siblings_list") << core << "," << core + 8 << "\n";
    std::ofstream(cpu / "cache/index3/shared_cpu_list") << cache << "," << cache + 2 << "\n";
  }
  return Topology::Read(ids, root / "");
}

std::vector<int> CpusOf(const Placement& placement) {
  std::vector<int> cpus(placement.size());
  for (int permit = 0; permit < placement.size(); ++permit) cpus[permit] = placement[permit].cpu;
  return cpus;
}

TEST_CASE("permits fill cores before siblings, and those of a cache or node are adjacent") {
  const Topology topology = TwoSockets();
  CHECK(CpusOf(Placement(topology, 2)) == std::vector{0, 2});
  CHECK(Placement(topology, 2).is_flat());
  CHECK(CpusOf(Placement(topology, 8)) == std::vector{0, 2, 4, 6, 1, 3, 5, 7});
  CHECK(CpusOf(Placement(topology, 9)) == std::vector{0, 2, 8, 4, 6, 1, 3, 5, 7});
  CHECK(Placement(topology, 40).size() == 40);

  const Placement all(topology, 16);
  CHECK(std::pair(all[5].cache.begin, all[5].cache.end) == std::pair(4, 8));
  CHECK(std::pair(all[5].node.begin, all[5].node.end) == std::pair(0, 8));
  CHECK(all.Near(/*cpu=*/13).Contains(15));
  CHECK_FALSE(all.Near(/*cpu=*/13).Contains(11));
  CHECK(
      Placement(topology, 2).Near(/*cpu=*/4).Contains(0));  // Its node has permits, its cache none.

  Permits permits(all);
  std::set<int> cores;
  for (int i = 0; i < 8; ++i) cores.insert(all[permits.TakeFreeCoreFirst()].cpu % 8);
  CHECK(cores.size() == 8);
}

TEST_CASE("a thread takes a permit on the cache that it is running on") {
  const int cpu = sched_getcpu();
  const PinnedToCpu pinned(cpu);
  const Topology topology = {.cpus = {{cpu + 1, 1, 0, 0}, {cpu + 2, 2, 0, 0}, {cpu, 0, 1, 0}}};
  const Placement placement(topology, 3);
  ThreadHome::Set(0);
  Permits permits(placement);
  CHECK(placement[permits.TakeFree()].cpu == cpu);
  CHECK(permits.TakeFree() == 0);
}

TEST_CASE("a thief steals from its own cache first, then its node, and then the other") {
  const Topology topology = TwoSockets();
  const Placement placement(topology, 16);
  Pool pool(16, topology, std::make_unique<Scheduler>(0));
  ReadyQueues queues(placement);
  std::deque<Job> jobs;
  std::deque<Activation> activations;
  for (const int victim : {8, 0, 4}) {
    activations.push_back({.job = &jobs.emplace_back(pool, 0, victim)});
    queues.Push(ActivationList(activations.back()), victim);
  }
  for (const int victim : {4, 0, 8})
    CHECK(queues.Take(/*permit=*/7).front().job->arrival_ns() == victim);
}

TEST_CASE("workers are pinned only if asked") {
  Topology topology = Topology::OfThisProcess();
  topology.pins_threads = GENERATE(false, true);
  Pool pool(1, topology, RealScheduler(1));
  Job job(pool, 0, 0);
  std::atomic<int> allowed = 0;
  Task task(job, [&](Worker&) {
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    allowed = CPU_COUNT(&mask);
  });
  task.Publish();
  REQUIRE(test::Eventually([&] { return allowed > 0; }));
  CHECK(allowed == (topology.pins_threads ? 1 : std::ssize(topology.cpus)));
  pool.Shutdown();
}

}  // namespace
}  // namespace troupe::actor
