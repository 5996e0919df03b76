#include "actor/threads/cpu_budget.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <string>

#include "absl/strings/numbers.h"
#include "actor/threads/cgroups.h"

namespace troupe::actor {
namespace {

using CpuMask = std::array<cpu_set_t, 16>;  // Room for 16,384 CPUs.

// Linux keeps an affinity for each thread and none for the process, so this is the union over the
// threads. The kernel has already left out CPUs that are offline or outside the cpuset.
CpuMask CpusOfProcess() {
  CpuMask all = {};
  const auto add = [&all](pid_t thread) {
    CpuMask own;
    if (sched_getaffinity(thread, sizeof own, own.data()) != 0) return;  // It has just ended.
    CPU_OR_S(sizeof all, all.data(), all.data(), own.data());
  };
  // The caller and the main thread are known even where /proc is not mounted.
  add(0);
  add(getpid());
  // Unlike opendir, this allocates nothing, and so can run at the start of any thread.
  const int threads = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (threads < 0) return all;
  alignas(dirent64) char entries[4096];
  for (ssize_t length = 0; (length = getdents64(threads, entries, sizeof entries)) > 0;) {
    for (ssize_t offset = 0; offset < length;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(entries + offset);
      if (pid_t thread = 0; absl::SimpleAtoi(entry.d_name, &thread)) add(thread);
      offset += entry.d_reclen;
    }
  }
  close(threads);
  return all;
}

// Without a limit, version 2 writes "max" and version 1 writes -1.
std::optional<double> QuotaIn(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  if (std::ifstream both(folder / "cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

// Lowers `limit` to the number that comes next in `file`. Without a limit, version 2 writes "max"
// and version 1 a number near 2^63.
void ApplyMemoryLimit(std::istream& file, int64_t& limit) {
  if (int64_t bytes = 0; file >> bytes && bytes > 0) limit = std::min(limit, bytes);
}

}  // namespace

std::optional<double> CgroupCpuQuota(const std::filesystem::path& root) {
  std::optional<double> tightest;
  for (const std::filesystem::path& folder : CgroupFolders(root, "cpu")) {
    if (const auto quota = QuotaIn(folder)) tightest = std::min(*quota, tightest.value_or(*quota));
  }
  return tightest;
}

int CpuBudget(const std::filesystem::path& root) {
  const CpuMask mask = CpusOfProcess();
  const double cpus = std::max(CPU_COUNT_S(sizeof mask, mask.data()), 1);
  return static_cast<int>(std::ceil(std::min(cpus, CgroupCpuQuota(root).value_or(cpus))));
}

std::vector<int> CpuIdsOfProcess() {
  const CpuMask mask = CpusOfProcess();
  std::vector<int> ids;
  for (int id = 0, count = CPU_COUNT_S(sizeof mask, mask.data()); std::ssize(ids) < count; ++id) {
    if (CPU_ISSET_S(id, sizeof mask, mask.data())) ids.push_back(id);
  }
  if (ids.empty()) ids.push_back(0);
  return ids;
}

void UseCpusOfProcess() {
  const CpuMask mask = CpusOfProcess();
  sched_setaffinity(0, sizeof mask, mask.data());  // If a sandbox forbids it, the old mask stays.
}

int64_t MemoryLimit(const std::filesystem::path& root) {
  int64_t limit = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& folder : CgroupFolders(root, "memory")) {
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      std::ifstream file(folder / name);
      ApplyMemoryLimit(file, limit);
    }
    // Version 1 also reports the limit of ancestors that a container cannot see.
    std::ifstream statistics(folder / "memory.stat");
    for (std::string word; statistics >> word;) {
      if (word == "hierarchical_memory_limit") ApplyMemoryLimit(statistics, limit);
    }
  }
  return limit;
}

}  // namespace troupe::actor
