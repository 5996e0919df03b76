#include "actor/threads/cpu_budget.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <string>

#include "test/support/check.h"
#include "test/support/files.h"

namespace troupe::actor {
namespace {

void LayOut(const std::filesystem::path& root, const std::map<std::string, std::string>& files) {
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << contents;
  }
}

TEST_CASE("the budget follows quotas of both cgroup versions, rounded up") {
  const auto [microseconds, cpus, threads] = GENERATE(
      table<std::string, double, int>({{"50000", 0.5, 1}, {"150000", 1.5, 2}, {"400000", 4, 4}}));
  const test::TemporaryFolder folder;
  const std::filesystem::path root = folder / "";
  const int unlimited = CpuBudget(root);
  SECTION("version 2, where an ancestor is the tighter") {
    LayOut(root, {{"proc/self/cgroup", "0::/pod/app\n"},
                  {"sys/fs/cgroup/cpu.max", "max 100000\n"},
                  {"sys/fs/cgroup/pod/cpu.max", microseconds + " 100000\n"},
                  {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n"}});
  }
  SECTION("version 1, in a container that sees its own group at the top") {
    LayOut(root, {{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n"},
                  {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", microseconds + "\n"},
                  {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}});
  }
  CHECK(CgroupCpuQuota(root) == cpus);
  CHECK(CpuBudget(root) == std::min(threads, unlimited));
}

TEST_CASE("no quota, or a broken file, is no limit") {
  const test::TemporaryFolder folder;
  LayOut(folder / "", {{"proc/self/cgroup", "nonsense\n4:cpu:/\n0::/a\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
                       {"sys/fs/cgroup/cpu.max", "max 100000\n"},
                       {"sys/fs/cgroup/a/cpu.max", "5 0\n"}});
  CHECK_FALSE(CgroupCpuQuota(folder / "").has_value());
}

}  // namespace
}  // namespace troupe::actor
