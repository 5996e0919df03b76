#include "actor/threads/os_thread.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string_view>
#include <utility>

#include "actor/threads/cpu_budget.h"

namespace troupe::actor {

std::thread StartThread(std::function<void()> body) {
  return std::thread([body = std::move(body)] {
    UseCpusOfProcess();
    body();
  });
}

pid_t CurrentThreadId() {
  static thread_local const pid_t kId = gettid();
  return kId;
}

int64_t PageFaultsOfThisThread() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

bool IsAsleep(pid_t thread) {
  char buffer[64];
  std::snprintf(buffer, sizeof buffer, "/proc/self/task/%d/stat", thread);
  const int file = open(buffer, O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const std::string_view line(buffer, std::max<ssize_t>(read(file, buffer, sizeof buffer), 0));
  close(file);
  // "ID (NAME) STATE ...", where the name has at most 15 characters, and may hold a parenthesis.
  const size_t name_end = line.rfind(')');
  return name_end != line.npos && name_end + 2 < line.size() && line[name_end + 2] != 'R';
}

}  // namespace troupe::actor
