#ifndef TROUPE_ACTOR_THREADS_CPU_BUDGET_H_
#define TROUPE_ACTOR_THREADS_CPU_BUDGET_H_

#include <filesystem>
#include <optional>

namespace troupe::actor {

// The CPUs that this process may use: those in its affinity mask, or its quota rounded up if that
// is less. `root` stands for "/", so that tests can lay out their own files.
int CpuBudget(const std::filesystem::path& root = "/");

// The tightest quota, in CPUs, of this process's cgroups (version 1 or 2) and their ancestors.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root);

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_CPU_BUDGET_H_
