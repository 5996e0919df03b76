#include "actor/threads/cpu_budget.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace troupe::actor {
namespace {

using Path = std::filesystem::path;

int CpusInAffinityMask() {
  cpu_set_t mask[16];  // Room for 16,384 CPUs.
  return sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
}

// Without a limit, version 2 writes "max" and version 1 writes -1.
std::optional<double> QuotaIn(const Path& folder) {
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

}  // namespace

std::optional<double> CgroupCpuQuota(const Path& root) {
  std::optional<double> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, "cpu") == 0) continue;
    // A container has its own group mounted at the top, whatever the path says; walking up finds
    // it.
    const Path mount = root / "sys/fs/cgroup" / (fields[1].empty() ? "" : "cpu");
    for (Path group = Path(fields[2]).relative_path();; group = group.parent_path()) {
      if (const auto quota = QuotaIn(mount / group))
        tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

int CpuBudget(const Path& root) {
  const double cpus = CpusInAffinityMask();
  return static_cast<int>(std::ceil(std::min(cpus, CgroupCpuQuota(root).value_or(cpus))));
}

}  // namespace troupe::actor
