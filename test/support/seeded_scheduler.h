#ifndef TROUPE_TEST_SUPPORT_SEEDED_SCHEDULER_H_
#define TROUPE_TEST_SUPPORT_SEEDED_SCHEDULER_H_

#include <cstdint>
#include <list>
#include <mutex>
#include <thread>

#include "actor/threads/scheduler.h"

namespace troupe::actor {

// Runs the real pool as a simulation. Each task gets a thread, but only one thread runs at a time.
// Whenever it sleeps or comes to one of the pool's checkpoints (between firings, between claims of
// a loop, and in each idle spin), the seed decides which goes on. Spinning and time slices go by a
// virtual clock. So a seed replays its schedule, unless the timer's real thread takes part.
//
// The test's own thread drives it. Tasks advance only in Step, and while that thread sleeps in the
// pool or works in Pool::Run.
class SeededScheduler final : public Scheduler {
 public:
  explicit SeededScheduler(uint64_t seed) : Scheduler(0), state_(seed) {}

  // Lets one task go on for a little. False if none can.
  bool Step();
  void RunUntilIdle() {
    while (Step()) {
    }
  }

  void LaunchSpare(Task task) override;
  void Stop() override;
  bool is_simulated() const override { return true; }
  void Checkpoint() override;
  int64_t Now() override { return now_ns_ += 5 * kMicrosecond; }
  bool Sleep(Event& event, int64_t until_ns) override;

 private:
  struct Strand {
    explicit Strand(Task task) : task(task) {}

    Task task;
    std::thread thread;
    Event resume;
    bool has_ended = false;
    Event* sleeps_on = nullptr;
    int64_t sleeps_until_ns = 0;
    bool was_signalled = false;
  };

  uint64_t Choose(uint64_t choices);
  static bool CanGoOn(Strand& strand);
  void ReturnToDriver();

  static inline thread_local Strand* current = nullptr;

  std::mutex mutex_;  // Guards the list, since any thread may launch.
  std::list<Strand> strands_;
  Event driver_;
  uint64_t state_;
  int64_t now_ns_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_TEST_SUPPORT_SEEDED_SCHEDULER_H_
