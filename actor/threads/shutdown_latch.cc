#include "actor/threads/shutdown_latch.h"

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
  const std::lock_guard lock(all_latches.mutex);
  all_latches.list.PushBack(*this);
}

ShutdownLatch::~ShutdownLatch() {
  const std::lock_guard lock(all_latches.mutex);
  all_latches.list.Remove(*this);
}

}  // namespace troupe::actor
