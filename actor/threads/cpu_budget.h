// How much of the machine this process may use. In each function `root` stands for "/", so that
// tests can lay out their own cgroups.
#ifndef TROUPE_ACTOR_THREADS_CPU_BUDGET_H_
#define TROUPE_ACTOR_THREADS_CPU_BUDGET_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace troupe::actor {

// The number of CPUs on which any thread of the process may run, or its cgroups' quota rounded up
// if that is less. A caller that is pinned to one CPU thus gets the same answer as any other
// thread, while `taskset` and cpusets, which restrict every thread, are respected.
int CpuBudget(const std::filesystem::path& root = "/");

// The numbers of those CPUs, whatever the quota. There is at least one.
std::vector<int> CpuIdsOfProcess();

// Lets the calling thread run on every CPU that CpuBudget counts. A new thread inherits the
// affinity of its creator, so each thread that the engine starts calls this first; otherwise all of
// them would share the one CPU of a pinned creator.
void UseCpusOfProcess();

// The tightest quota, in CPUs, of this process's cgroups (version 1 or 2) and their ancestors.
std::optional<double> CgroupCpuQuota(const std::filesystem::path& root);

// In bytes, the least of the machine's physical memory and the limits of this process's cgroups and
// their ancestors. Version 2's `memory.high` counts, since the kernel throttles a group above it.
int64_t MemoryLimit(const std::filesystem::path& root = "/");

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_CPU_BUDGET_H_
