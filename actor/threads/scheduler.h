// Where a pool's threads come from. What they fire, and in which order, is the pool's business.
#ifndef TROUPE_ACTOR_THREADS_SCHEDULER_H_
#define TROUPE_ACTOR_THREADS_SCHEDULER_H_

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "actor/base/clock.h"
#include "actor/base/event.h"
#include "actor/threads/spare_threads.h"

namespace troupe::actor {

// A scheduler borrows threads from oneTBB or from the host, and has spare ones of its own for when
// those do not suffice. This base class borrows from nobody. Any thread may call any method.
class Scheduler {
 public:
  // What it refers to lasts until Stop has returned.
  using Task = absl::FunctionRef<void()>;

  explicit Scheduler(int threads) : spare_threads_(threads + 1) {}
  virtual ~Scheduler() = default;

  // Queues `task` for a borrowed thread, which may come at any time or never. False if none is to
  // be had. This and the next throw if the system is out of resources.
  virtual bool Borrow(Task /*task*/) { return false; }
  // Starts `task` now, on a spare thread.
  virtual void LaunchSpare(Task task) { spare_threads_.Launch(task); }
  // Whether the user has asked for borrowed threads only. Spare ones then compute only on behalf of
  // a thread that sleeps in the engine, and that may be the very one that the engine would borrow.
  virtual bool prefers_borrowing() const { return false; }
  // Once this returns, the lender is not called again.
  virtual void StopBorrowing() {}
  // Waits for the tasks that have started. No other will start.
  virtual void Stop() { spare_threads_.Stop(); }

  // A scheduler for tests may simulate time and threads: it runs one thread at a time, and chooses
  // another whenever that one sleeps or comes to a checkpoint.
  virtual bool is_simulated() const { return false; }
  virtual void Checkpoint() {}
  virtual int64_t Now() { return NowNs(); }
  virtual bool Sleep(Event& event, int64_t until_ns) { return event.WaitUntil(until_ns); }

 private:
  SpareThreads spare_threads_;
};

// Borrows oneTBB's workers, through an arena of its own.
std::unique_ptr<Scheduler> MakeTbbScheduler(int threads);

// Borrows the host's threads.
std::unique_ptr<Scheduler> MakeHostScheduler(int threads,
                                             std::function<void(std::function<void()>)> enqueue);

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_SCHEDULER_H_
