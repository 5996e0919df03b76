#include "actor/threads/cgroups.h"

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace troupe::actor {
namespace {

using Path = std::filesystem::path;

bool ListHas(const std::string& comma_separated, std::string_view item) {
  const std::vector<std::string> items = absl::StrSplit(comma_separated, ',');
  return std::ranges::find(items, item) != items.end();
}

// The groups that the process belongs to. Like the paths in mountinfo, they are relative to the
// root of its cgroup namespace.
struct Membership {
  std::optional<Path> version_1;  // In the hierarchy that has the controller.
  std::optional<Path> version_2;
};

Membership ReadMembership(const Path& root, std::string_view controller) {
  Membership membership;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    // "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (fields[1].empty()) membership.version_2 = fields[2];
    if (ListHas(fields[1], controller)) membership.version_1 = fields[2];
  }
  return membership;
}

// The kernel writes these four characters of a path in octal.
Path UnescapeMountPath(const std::string& field) {
  return absl::StrReplaceAll(field,
                             {{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}});
}

// A mount shows, at `mount_point`, the part of a hierarchy that starts at the group `top`; a
// container often sees only its own group. Appends the folders from there down to `group`, or none
// if `group` lies outside that part, where the mount's limits are somebody else's.
void AppendFolders(Path mount_point, const Path& top, const Path& group,
                   std::vector<Path>& folders) {
  const auto [unmatched, below_top] =
      std::mismatch(top.begin(), top.end(), group.begin(), group.end());
  // A group outside the namespace has a path that starts with "/..".
  if (unmatched != top.end() || std::find(below_top, group.end(), "..") != group.end()) return;
  folders.push_back(std::move(mount_point));
  for (auto name = below_top; name != group.end(); ++name)
    folders.push_back(folders.back() / *name);
}

}  // namespace

std::vector<Path> CgroupFolders(const Path& root, std::string_view controller) {
  const Membership membership = ReadMembership(root, controller);
  std::vector<Path> folders;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    // "ID PARENT DEVICE TOP MOUNT_POINT OPTIONS [TAG...] - TYPE SOURCE SUPER_OPTIONS"
    const std::pair<std::string, std::string> halves = absl::StrSplit(line, " - ");
    const std::vector<std::string> mount = absl::StrSplit(halves.first, ' ');
    const std::vector<std::string> file_system = absl::StrSplit(halves.second, ' ');
    if (mount.size() < 5 || file_system.size() < 3) continue;

    std::optional<Path> group;
    if (file_system[0] == "cgroup2") {
      group = membership.version_2;
    } else if (file_system[0] == "cgroup" && ListHas(file_system[2], controller)) {
      group = membership.version_1;
    }
    if (!group) continue;
    AppendFolders(root / UnescapeMountPath(mount[4]).relative_path(), UnescapeMountPath(mount[3]),
                  *group, folders);
  }
  return folders;
}

}  // namespace troupe::actor
