#ifndef TROUPE_ACTOR_POOL_H_
#define TROUPE_ACTOR_POOL_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "actor/base/spin.h"
#include "actor/job.h"
#include "actor/ready_queue.h"
#include "actor/shared_loop.h"
#include "actor/threads/scheduler.h"
#include "actor/worker.h"

namespace troupe::actor {

// Fires activations on at most `permits` threads at once: callers of Run, and tasks from the
// scheduler that drain the queue. Any thread may call any method.
//
// A permit is free, working, or idle: its holder spins for a bounded time, helping with loops and
// watching the queue, and a caller of Run may take the permit from it.
//
// No work is forgotten: whenever the mutex is released with work queued and a permit free, a
// watcher is about to see the work or a drain task has been launched.
class Pool {
 public:
  Pool(int permits, std::unique_ptr<Scheduler> scheduler);
  ~Pool();

  int permits() const { return static_cast<int>(permits_.size()); }
  bool has_queued_work() const { return queue_.size() > 0; }

  // Queues activations, all of one job, for any thread. False if one was needed and the system had
  // none to give; they then wait for the next that comes.
  bool Publish(ActivationList activations);

  // Fires `first`, and more of its job, on this thread if a permit is free, and returns once Finish
  // has been called for the job. It fires other jobs only if the scheduler's threads
  // are all held up, perhaps by waiting here. Within a firing it keeps that
  // firing's permit, and so needs no other.
  // False if the job was stopped before, and would have had to queue; `first` then never fires.
  bool Run(Activation& first);
  // Ends Run, which may destroy the job at once.
  void Finish(Job& job);

  // Sets the flag of `first`'s job, and moves the job to the front. If `first` itself is still
  // queued it is taken out instead, never to fire, and the result is true.
  bool Stop(Activation& first);

  // Fires what is queued on this thread, if a permit is free.
  void Help();
  // Once this returns the scheduler is asked for no more threads, and queued work needs Help.
  void StopLaunching();
  // Waits for the drain tasks to leave. All jobs must have ended.
  void Shutdown();

 private:
  friend class Worker;
  using Lock = std::unique_lock<BriefMutex>;
  static constexpr int kNoPermit = -1;

  struct Permit {
    explicit Permit(int permits) : loop(permits) {}

    // The holder while it is idle and does nothing. Whoever swaps this for null has the permit.
    alignas(kCacheLine) std::atomic<const Worker*> watcher = nullptr;
    SharedLoop loop;
  };

  // For workers. Spare capacity is none while work is queued.
  enum class Spare { kNone, kAsleep, kAwake };
  Spare spare() const;
  int64_t yield_below() const { return shuffled_ ? INT64_MAX : queue_.top_rank(); }
  bool shuffled() const { return shuffled_; }
  uint64_t Choose(uint64_t choices) { return scheduler_->Choose(choices); }
  SharedLoop& loop(int permit) { return permits_[permit]->loop; }
  void CallHelpers(int wanted);

  void Drain();
  void RunNested(Activation& first, Worker& outer);
  // Works until there is nothing to do. False if the permit was taken away meanwhile.
  bool Serve(Worker& worker);
  ActivationList TakeFor(const Worker& worker);
  ActivationList TakeAtRandom(Job* only);
  enum class Waited { kWork, kNothing, kLostPermit };
  Waited Idle(Worker& worker);
  SharedLoop* LoopToHelp(const Job* only);
  // Until the job has finished or has work for its caller. False if, in place of that, a drain task
  // has long failed to start.
  bool Doze(Job& job, Lock& lock);
  // Does a drain task's work, until `awaited`, if any, has finished. A permit must be free.
  void StandIn(const Job* awaited, Lock lock);

  // These need the mutex.
  int TakeFreePermit(bool lowest);
  int TakePermitForCaller(const Job& job);
  void ReturnPermit(int permit, Lock lock);
  bool WakeForQueue(Lock lock);
  bool Launch(int tasks, Lock lock);

  const std::unique_ptr<Scheduler> scheduler_;
  const bool shuffled_;
  const std::function<void()> drain_ = [this] { Drain(); };
  std::vector<std::unique_ptr<Permit>> permits_;
  std::atomic<bool> shut_down_ = false;

  alignas(kCacheLine) BriefMutex mutex_;
  std::vector<char> held_;
  bool launches_ = true;
  uint64_t drains_started_ = 0;
  // Threads that have let go of the mutex to call the scheduler, and so still need the pool.
  std::atomic<int> launchers_ = 0;

  // Read between firings and by watchers, and so apart from the mutex.
  alignas(kCacheLine) ReadyQueue queue_;
  alignas(kCacheLine) std::atomic<int> free_;  // Written under the mutex, like `launched_`.
  std::atomic<int> launched_ = 0;              // Drain tasks that have not started.
  std::atomic<int> idle_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_POOL_H_
