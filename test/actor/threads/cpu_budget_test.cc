#include "actor/threads/cpu_budget.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <string>
#include <thread>

#include "test/support/check.h"
#include "test/support/files.h"

namespace troupe::actor {
namespace {

// A folder that stands for "/", with the files that the kernel would show in /proc and /sys.
class MadeUpRoot {
 public:
  std::filesystem::path path() const { return folder_ / ""; }

  void Write(const std::map<std::string, std::string>& files) const {
    for (const auto& [name, contents] : files) {
      std::filesystem::create_directories((path() / name).parent_path());
      std::ofstream(path() / name, std::ios::app) << contents;
    }
  }

  // Shows the hierarchy from the group `top` down at `point`. Version 2 names no controllers.
  void Mount(const std::string& top, const std::string& point,
             const std::string& controllers = "") const {
    const std::string kind =
        controllers.empty() ? "cgroup2 cgroup2 rw" : "cgroup cgroup rw," + controllers;
    Write({{"proc/self/mountinfo",
            "37 36 0:33 " + top + " " + point + " rw,relatime shared:9 - " + kind + "\n"}});
  }

 private:
  test::TemporaryFolder folder_;
};

TEST_CASE("the budget follows quotas of both cgroup versions, rounded up") {
  const auto [microseconds, cpus, threads] = GENERATE(
      table<std::string, double, int>({{"50000", 0.5, 1}, {"150000", 1.5, 2}, {"400000", 4, 4}}));
  const MadeUpRoot root;
  const int unlimited = CpuBudget(root.path());
  SECTION("version 2, where an ancestor is the tighter") {
    root.Mount("/", "/sys/fs/cgroup");
    root.Write({{"proc/self/cgroup", "0::/pod/app\n"},
                {"sys/fs/cgroup/cpu.max", "max 100000\n"},
                {"sys/fs/cgroup/pod/cpu.max", microseconds + " 100000\n"},
                {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n"}});
  }
  SECTION("version 2, in a namespace, mounted in an unusual place") {
    root.Mount("/", "/control\\040groups");
    root.Write(
        {{"proc/self/cgroup", "0::/\n"}, {"control groups/cpu.max", microseconds + " 100000\n"}});
  }
  SECTION("version 1, in a container that sees its own group at the top") {
    root.Mount("/docker/1f", "/sys/fs/cgroup/cpu", "cpu,cpuacct");
    root.Write({{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n"},
                {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", microseconds + "\n"},
                {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}});
  }
  SECTION("version 1, in a group below the container's, mounted under two controllers' names") {
    root.Mount("/docker/1f", "/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct");
    root.Write({{"proc/self/cgroup", "4:cpu,cpuacct:/docker/1f/app\n"},
                {"sys/fs/cgroup/cpu,cpuacct/app/cpu.cfs_quota_us", microseconds + "\n"},
                {"sys/fs/cgroup/cpu,cpuacct/app/cpu.cfs_period_us", "100000\n"}});
  }
  CHECK(CgroupCpuQuota(root.path()) == cpus);
  CHECK(CpuBudget(root.path()) == std::min(threads, unlimited));
}

TEST_CASE("no quota, or a broken file, is no limit") {
  const MadeUpRoot root;
  root.Mount("/", "/sys/fs/cgroup/cpu", "cpu");
  root.Mount("/", "/sys/fs/cgroup");
  root.Write({{"proc/self/cgroup", "nonsense\n4:cpu:/\n0::/a\n"},
              {"proc/self/mountinfo", "nonsense\n1 2 - cgroup2\n"},
              {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
              {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
              {"sys/fs/cgroup/cpu.max", "max 100000\n"},
              {"sys/fs/cgroup/a/cpu.max", "5 0\n"}});
  CHECK_FALSE(CgroupCpuQuota(root.path()).has_value());
}

TEST_CASE("the quota of a group that the process is not in is no limit") {
  const auto [top, group] =
      GENERATE(table<std::string, std::string>({{"/", "/../sibling"}, {"/pod", "/pod2/app"}}));
  const MadeUpRoot root;
  root.Mount(top, "/sys/fs/cgroup");
  root.Write(
      {{"proc/self/cgroup", "0::" + group + "\n"}, {"sys/fs/cgroup/cpu.max", "50000 100000\n"}});
  CHECK_FALSE(CgroupCpuQuota(root.path()).has_value());
}

int CpusOfThisThread() {
  cpu_set_t mask;
  return sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : -1;
}

TEST_CASE("a pinned thread sees the budget of the process, and its children can use it") {
  const MadeUpRoot without_cgroups;
  const int cpus = CpusOfThisThread();
  if (cpus < 2) test::SayUntested("pinning, because the process has one CPU");
  int pinned = 0, budget = 0, of_child = 0;
  std::thread([&] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    budget = CpuBudget(without_cgroups.path());
    std::thread([&] {
      UseCpusOfProcess();
      of_child = CpusOfThisThread();
    }).join();
    pinned = CpusOfThisThread();
  }).join();
  CHECK(pinned == 1);
  CHECK(budget == cpus);
  CHECK(of_child == cpus);
}

TEST_CASE("the memory limit is the least of the machine's and the cgroups'") {
  const MadeUpRoot root;
  const std::string no_limit_in_version_1 = "9223372036854771712\n";
  root.Mount("/", "/v2");
  root.Mount("/docker/1f", "/v1/memory", "memory");
  root.Mount("/", "/v1/cpu", "cpu");
  root.Write({{"proc/self/cgroup", "4:memory:/docker/1f/app\n1:cpu:/\n0::/pod/app\n"},
              {"v1/cpu/memory.limit_in_bytes", "1\n"}});
  int64_t expected = 4096;
  SECTION("with no limit") {
    root.Write({{"v2/pod/memory.max", "max\n"},
                {"v2/pod/app/memory.high", "max\n"},
                {"v1/memory/memory.limit_in_bytes", no_limit_in_version_1}});
    expected = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  }
  SECTION("version 2, where an ancestor is the tighter") {
    root.Write({{"v2/pod/memory.max", "4096\n"}, {"v2/pod/app/memory.max", "8192\n"}});
  }
  SECTION("version 2, throttled below its hard limit") {
    root.Write({{"v2/pod/app/memory.high", "4096\n"}, {"v2/pod/app/memory.max", "8192\n"}});
  }
  SECTION("version 1, where an ancestor is the tighter") {
    root.Write({{"v1/memory/memory.limit_in_bytes", "4096\n"},
                {"v1/memory/app/memory.limit_in_bytes", no_limit_in_version_1}});
  }
  SECTION("version 1, where the ancestor with the limit is not visible") {
    root.Write({{"v1/memory/memory.limit_in_bytes", no_limit_in_version_1},
                {"v1/memory/memory.stat", "cache 12\nhierarchical_memory_limit 4096\nrss 1\n"}});
  }
  CHECK(MemoryLimit(root.path()) == expected);
}

}  // namespace
}  // namespace troupe::actor
