#include "actor/threads/shutdown_latch.h"

#include <pthread.h>

#include <type_traits>

namespace troupe::actor {
namespace {

// A latch's last owner may be a task that oneTBB has not reached when the process ends. Leak
// checkers cannot see into oneTBB's memory, so this list keeps every latch in their sight.
struct AllLatches {
  std::mutex mutex;
  IntrusiveList<ShutdownLatch, &ShutdownLatch::links> list;
};
static_assert(std::is_trivially_destructible_v<AllLatches>, "those tasks may run during exit");
constinit AllLatches all_latches;

}  // namespace

ShutdownLatch::ShutdownLatch() {
  // So that no other thread has the mutex when the process forks.
  constexpr auto kUnlock = [] { all_latches.mutex.unlock(); };
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork([] { all_latches.mutex.lock(); }, kUnlock, kUnlock);
  const std::lock_guard lock(all_latches.mutex);
  all_latches.list.PushBack(*this);
}

ShutdownLatch::~ShutdownLatch() {
  const std::lock_guard lock(all_latches.mutex);
  all_latches.list.Remove(*this);
}

}  // namespace troupe::actor
