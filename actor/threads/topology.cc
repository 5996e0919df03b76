#include "actor/threads/topology.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <string>
#include <system_error>
#include <tuple>

#include "absl/strings/numbers.h"
#include "actor/threads/cpu_budget.h"

namespace troupe::actor {
namespace {

// A list such as "0-3,64-67" is in ascending order, so its first number names the group.
int FirstOfList(const std::filesystem::path& file, int otherwise) {
  int first = 0;
  return std::ifstream(file) >> first ? first : otherwise;
}

// A CPU's folder has a link called "node0", say.
int NodeOf(const std::filesystem::path& cpu) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(cpu, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (int node = 0; name.starts_with("node") && absl::SimpleAtoi(name.substr(4), &node))
      return node;
  }
  return 0;
}

}  // namespace

Topology Topology::Read(const std::vector<int>& cpu_ids, const std::filesystem::path& root) {
  Topology topology = {.usable_cpus = static_cast<int>(cpu_ids.size())};
  for (const int id : cpu_ids) {
    const auto folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(id));
    topology.cpus.push_back({id, FirstOfList(folder / "topology/thread_siblings_list", id),
                             FirstOfList(folder / "cache/index3/shared_cpu_list", 0),
                             NodeOf(folder)});
  }
  return topology;
}

Topology Topology::OfThisProcess() {
  Topology topology = Read(CpuIdsOfProcess());
  topology.usable_cpus = CpuBudget();
  return topology;
}

Topology Topology::Flat(int cpus) {
  Topology topology = {.usable_cpus = cpus};
  for (int id = 0; id < cpus; ++id) topology.cpus.push_back({id, id, 0, 0});
  return topology;
}

Placement::Placement(const Topology& topology, int permits) {
  struct Choice : Topology::Cpu {
    int rank;  // How many permits come before it on its core.
  };
  std::vector<Choice> chosen;
  std::map<int, int> taken_on_core;
  do {
    for (const Topology::Cpu& cpu : topology.cpus)
      chosen.push_back({cpu, taken_on_core[cpu.core]++});
  } while (std::ssize(chosen) < permits);
  std::ranges::sort(chosen, {},
                    [](const Choice& c) { return std::tuple(c.rank, c.node, c.cache, c.id); });
  chosen.resize(permits);
  std::ranges::sort(chosen, {},
                    [](const Choice& c) { return std::tuple(c.node, c.cache, c.rank, c.id); });

  const auto range_of = [&](auto key, auto projection) {
    const auto begin = std::ranges::lower_bound(chosen, key, {}, projection);
    const auto end = std::ranges::upper_bound(chosen, key, {}, projection);
    return Range{static_cast<int>(begin - chosen.begin()), static_cast<int>(end - chosen.begin())};
  };
  const auto on_node = [&](const Topology::Cpu& cpu) { return range_of(cpu.node, &Choice::node); };
  const auto on_cache = [&](const Topology::Cpu& cpu) {
    return range_of(std::pair(cpu.node, cpu.cache),
                    [](const Choice& c) { return std::pair(c.node, c.cache); });
  };
  for (const Choice& choice : chosen)
    places_.push_back({choice.id, choice.rank > 0, on_cache(choice), on_node(choice)});
  for (const Topology::Cpu& cpu : topology.cpus) {
    near_.resize(std::max<size_t>(near_.size(), cpu.id + 1));
    const Range cache = on_cache(cpu);
    near_[cpu.id] = cache.begin < cache.end ? cache : on_node(cpu);
  }
  is_flat_ = places_.front().cache.end == permits;
}

PinnedToCpu::PinnedToCpu(int cpu) {
  decltype(saved_) only = {};
  CPU_SET_S(cpu, sizeof only, only);
  is_pinned_ = sched_getaffinity(0, sizeof saved_, saved_) == 0 &&
               sched_setaffinity(0, sizeof only, only) == 0;
}

PinnedToCpu::~PinnedToCpu() {
  if (is_pinned_) sched_setaffinity(0, sizeof saved_, saved_);
}

}  // namespace troupe::actor
