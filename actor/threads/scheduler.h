// Where a pool's threads come from. What they fire, and in which order, is the pool's business.
#ifndef TROUPE_ACTOR_THREADS_SCHEDULER_H_
#define TROUPE_ACTOR_THREADS_SCHEDULER_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "actor/base/event.h"

namespace troupe::actor {

class Scheduler {
 public:
  // What it refers to lasts until Stop has returned.
  using Task = absl::FunctionRef<void()>;

  virtual ~Scheduler() = default;

  // Has some thread run `task` soon. Any thread may call it; it throws if there are no resources.
  virtual void Launch(Task task) = 0;

  // Waits for the tasks that have started. No other will start.
  virtual void Stop() = 0;

  // A scheduler for tests may take over the choices that timing would make: then the pool fires one
  // activation for each task, and asks here which.
  virtual bool decides_order() const { return false; }
  virtual uint64_t Choose(uint64_t /*choices*/) { return 0; }
  virtual bool Sleep(Event& event, std::chrono::nanoseconds timeout) {
    return event.WaitFor(timeout);
  }
};

// A oneTBB arena of its own. oneTBB has one worker fewer than there are CPUs, and the whole process
// shares them, so plain threads make up any shortfall.
std::unique_ptr<Scheduler> MakeTbbScheduler(int threads);

// Plain threads, started when first needed. ThreadSanitizer cannot see into the packaged oneTBB.
std::unique_ptr<Scheduler> MakeThreadScheduler(int threads);

// The host's threads.
std::unique_ptr<Scheduler> MakeHostScheduler(std::function<void(std::function<void()>)> enqueue);

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_SCHEDULER_H_
