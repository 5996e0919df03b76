// Which CPUs share a core, a cache or a memory controller, and where a pool's permits lie on them.
#ifndef TROUPE_ACTOR_THREADS_TOPOLOGY_H_
#define TROUPE_ACTOR_THREADS_TOPOLOGY_H_

#include <sched.h>

#include <filesystem>
#include <vector>

namespace troupe::actor {

struct Topology {
  // Groups are known by any number that their members have in common.
  struct Cpu {
    int id;
    int core;
    int cache;  // The last level.
    int node;   // NUMA.
  };

  // From sysfs under `root`. What that does not say counts as shared, except cores.
  static Topology Read(const std::vector<int>& cpu_ids, const std::filesystem::path& root = "/");
  static Topology OfThisProcess();
  // So many cores on one cache.
  static Topology Flat(int cpus);

  std::vector<Cpu> cpus;
  // How many threads can run at once, which a cgroup's quota may put below the number of CPUs.
  int usable_cpus = 1;
  bool pins_threads = false;
};

// Gives each permit a CPU: one on every core first, and only then their siblings. Permits are
// numbered so that those of one cache, and those of one node, are adjacent. Each permit has its own
// run queue and memory, so a thread that takes a permit near it, and steals from permits near that,
// keeps requests and their memory within a cache and a node. It is immutable.
class Placement {
 public:
  struct Range {
    bool Contains(int permit) const { return permit >= begin && permit < end; }
    int begin;
    int end;
  };
  struct Place {
    int cpu;
    bool is_sibling;  // Another permit has the same core, and should be used first.
    Range cache;
    Range node;
  };

  Placement(const Topology& topology, int permits);

  int size() const { return static_cast<int>(places_.size()); }
  const Place& operator[](int permit) const { return places_[permit]; }
  // Whether all permits are equally near to each other.
  bool is_flat() const { return is_flat_; }
  // The permits on the cache of `cpu`, or else on its node; empty if there are none.
  Range Near(int cpu) const {
    return cpu >= 0 && cpu < std::ssize(near_) ? near_[cpu] : Range{0, 0};
  }

 private:
  std::vector<Place> places_;
  std::vector<Range> near_;  // By the CPU's id.
  bool is_flat_ = true;
};

// Keeps this thread on one CPU for a while. The thread is borrowed, so it gets its own mask back.
class PinnedToCpu {
 public:
  explicit PinnedToCpu(int cpu);
  PinnedToCpu(const PinnedToCpu&) = delete;
  ~PinnedToCpu();

 private:
  cpu_set_t saved_[16];  // Room for 16,384 CPUs.
  bool is_pinned_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_TOPOLOGY_H_
