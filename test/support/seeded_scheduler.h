#ifndef TROUPE_TEST_SUPPORT_SEEDED_SCHEDULER_H_
#define TROUPE_TEST_SUPPORT_SEEDED_SCHEDULER_H_

#include <cstdint>
#include <deque>
#include <mutex>

#include "actor/threads/scheduler.h"

namespace troupe::actor {

// Has no threads, and fires whatever is ready in an order that the seed alone decides,
// so that any interleaving of firings can be tried and replayed. Priorities are ignored. Work
// happens in Step, and in Pool::Run.
class SeededScheduler final : public Scheduler {
 public:
  explicit SeededScheduler(uint64_t seed) : state_(seed) {}

  // Fires at most one activation. False if none was ready.
  bool Step();
  void RunUntilIdle() {
    while (Step()) {
    }
  }

  void Launch(Task task) override;
  void Stop() override;
  bool decides_order() const override { return true; }
  uint64_t Choose(uint64_t choices) override;
  bool Sleep(Event& event, std::chrono::nanoseconds timeout) override;

 private:
  std::mutex mutex_;  // Suspended firings may be resumed from other threads.
  std::deque<Task> tasks_;
  uint64_t state_;
};

}  // namespace troupe::actor

#endif  // TROUPE_TEST_SUPPORT_SEEDED_SCHEDULER_H_
