#ifndef TROUPE_ACTOR_THREADS_CGROUPS_H_
#define TROUPE_ACTOR_THREADS_CGROUPS_H_

#include <filesystem>
#include <string_view>
#include <vector>

namespace troupe::actor {

// The folders of every control group whose limits on `controller` ("cpu" or "memory") bind this
// process: its own group and each ancestor that is visible, in cgroup version 1 and version 2
// alike. A folder may lack the controller's files. `root` stands for "/", so that tests can lay out
// their own /proc and /sys.
std::vector<std::filesystem::path> CgroupFolders(const std::filesystem::path& root,
                                                 std::string_view controller);

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_CGROUPS_H_
