#ifndef TROUPE_ACTOR_THREADS_LAUNCHER_H_
#define TROUPE_ACTOR_THREADS_LAUNCHER_H_

#include <atomic>
#include <cstdint>
#include <functional>

#include "actor/base/event.h"
#include "actor/base/spin.h"
#include "actor/threads/scheduler.h"

namespace troupe::actor {

// Gets threads from a scheduler to run a pool's worker function, and makes sure that they come.
//
// oneTBB's workers, and the host's threads, may be held up for any time, even by waiting for this
// very pool. So a launch is only a token. The borrowed thread that claims it runs the function; if
// none does for some milliseconds, a spare thread is sent to claim it, and the borrowed one later
// finds nothing to do. Any thread may call any method, except where noted.
class Launcher {
 public:
  Launcher(Scheduler& scheduler, std::function<void()> work)
      : scheduler_(scheduler), work_(std::move(work)) {}

  // Launches whose thread has not arrived yet.
  int pending() const { return pending_.load(); }
  // False if no thread can be had now.
  bool Launch();
  // For the watchdog, about once a millisecond: sends spare threads if borrowed ones do not come.
  void RescueIfStalled();

  // Sleeps on behalf of a thread that waits for the pool's work. False if the time came first.
  bool Sleep(Event& event, int64_t until_ns);
  int sleepers() const { return sleepers_.load(std::memory_order_relaxed); }

 private:
  bool MayUseSpare() const { return !scheduler_.prefers_borrowing() || sleepers_.load() > 0; }
  bool IsStalled() const { return stalled_.load() && borrowed_to_come_.load() > 0; }
  bool TryBorrow();
  bool TryLaunchSpare();
  void Arrive();

  Scheduler& scheduler_;
  const std::function<void()> work_;
  const std::function<void()> on_spare_thread_ = [this] { Arrive(); };
  const std::function<void()> on_borrowed_thread_ = [this] {
    stalled_.store(false);
    borrowed_to_come_.fetch_sub(1);
    Arrive();
  };

  alignas(kCacheLine) std::atomic<int> pending_ = 0;
  std::atomic<int> borrowed_to_come_ = 0;
  // Set when borrowed threads have failed to come, until one does. Launches then skip the wait.
  std::atomic<bool> stalled_ = false;
  // When the watchdog first saw a pending launch; 0 again whenever a thread arrives.
  std::atomic<int64_t> pending_since_ns_ = 0;
  alignas(kCacheLine) std::atomic<int> sleepers_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_LAUNCHER_H_
