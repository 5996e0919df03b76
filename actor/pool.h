#ifndef TROUPE_ACTOR_POOL_H_
#define TROUPE_ACTOR_POOL_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"
#include "actor/base/event.h"
#include "actor/job.h"
#include "actor/permits.h"
#include "actor/ready_queues.h"
#include "actor/shared_loop.h"
#include "actor/sharing_record.h"
#include "actor/threads/launcher.h"
#include "actor/threads/scheduler.h"
#include "actor/threads/timer.h"
#include "actor/threads/topology.h"
#include "actor/worker.h"

namespace troupe::actor {

// Fires activations on at most `permits` threads at once. It has no lock of its own, and any thread
// may call any method.
//
// Three kinds of thread work for it:
//   - *Workers* come from the scheduler, take a permit, and drain the queues (pool.cc). When idle,
//     they spin for a bounded time and help with loops (pool_idle.cc).
//   - *Callers* of Run take a permit and fire only their own job (pool_callers.cc).
//   - *Cleaners* are spare threads that drain stopped jobs. That takes no time and so no permit,
//     and a request ends at its deadline however busy the pool is (pool_cleaners.cc).
//
// No work is forgotten. Whoever queues work, frees a permit, takes work or stops watching the
// queues calls Dispatch afterwards, and all those steps are sequentially consistent. So of two
// threads that race, at least one sees what the other did. test/models/wake_up.pml checks this.
//
// What no single step can notice is left to the *watchdog*, which the timer runs each millisecond
// while work is waiting: borrowed threads that do not come, callbacks that block, and work that is
// stuck behind a long firing. If every permit's holder is blocked in users' code, it starts a
// *rescuer*, which works without a permit (pool_watchdog.cc).
class Pool final : private Timer::Alarm {
 public:
  // Permits beyond the topology's usable CPUs serve only firings that may block: spinning and
  // sharing would just take time from the threads that have work.
  Pool(int permits, const Topology& topology, std::unique_ptr<Scheduler> scheduler);
  ~Pool() { Shutdown(); }

  int permits() const { return permits_.size(); }
  Timer& timer() { return timer_; }
  bool has_waiting_work() const { return queues_.HasWaiting(); }

  // Queues activations, all of one job, for any thread. False if a thread is needed and the system
  // has none to give, not even for the watchdog to try again later.
  bool Publish(ActivationList activations);
  // Queues a job's first activation for when the pool has nothing else to do, or until Expedite.
  void PublishWhenIdle(Activation& first);
  // Does nothing if the job has left that queue already.
  void Expedite(Job& job);

  // Fires `first`, and more of its job, on this thread, and returns once Finish has been called for
  // the job. Within a firing it uses that firing's permit, and otherwise it waits for one. When the
  // job has nothing for it to do, it sleeps without a permit, and at times calls `on_long_wait`.
  // If this thread's InterruptCheck fires, it calls `on_interrupt` at least once, which should stop
  // the job. It looks while it sleeps, and between its firings and the slices of loops.
  void Run(
      Activation& first, absl::FunctionRef<void()> on_long_wait = [] {},
      absl::FunctionRef<void()> on_interrupt = [] {});
  // Ends Run, which may destroy the job at once.
  static void Finish(Job& job);

  // Sets the job's flag, and returns its activations that were queued or parked. The caller must
  // publish them or do what they would have done.
  [[nodiscard]] static ActivationList Stop(Job& job);

  // Sleeps until `event` is signalled, which something that the pool runs will do. False if the
  // time came first. It needs a BlockingScope around it.
  bool Sleep(Event& event, int64_t until_ns);

  // The same, but it calls `keep_waiting` after 50 ms and then ever more rarely, and returns false
  // if that does.
  bool SleepWhile(Event& event, absl::FunctionRef<bool()> keep_waiting, int64_t until_ns = kNever);

  // Once this returns, the host is asked for no more threads.
  void StopBorrowing() { scheduler_->StopBorrowing(); }
  // Waits for the pool's threads to leave. All jobs must have ended.
  void Shutdown();

 private:
  friend class BlockingScope;
  friend class Worker;
  class PermitRequest;

  // pool.cc
  // Optional work is what its publisher will soon come back for. It needs no watchdog, and is not
  // worth more threads than there are cores.
  enum class Need { kRequired, kOptional };
  bool Push(ActivationList activations, int permit, Need need = Need::kRequired,
            const RunQueue::Yield* yield = nullptr);
  // Finds a thread for the work that is waiting, if any is. False if a launch has failed.
  bool Dispatch();
  void DispatchIfSpare() {
    if (permits_.MayHaveSpare() && queues_.HasWaiting()) Dispatch();
  }
  void Release(int permit);
  void RunWorker();

  // pool_watchdog.cc
  bool StartWatchdog();
  void OnExpiry() override;
  void Inspect();
  void BreakInversion();
  void RunRescuer();

  // pool_idle.cc
  enum class Waited { kForWork, kInVain };
  // Spins until there is something for `worker` to do. The permit may be gone afterwards.
  Waited Idle(Worker& worker);
  bool HasWorkFor(const Worker& worker) const;
  bool HelpWithLoop(Worker& worker, uint32_t attempt, int& last_helped);
  void StartIdleJob();
  // Hints for a worker that could share.
  bool HasAwakeHelper() const { return permits_.idle() > 0 || launcher_.pending() > 0; }
  bool HasQueuedWork(int permit) const;
  int FreeCores() const;  // Negative if more threads hold permits than there are cores.
  bool HasFreeCore() const { return cores_ == permits() || FreeCores() > 0; }
  bool IsOversubscribed() const { return cores_ < permits() && FreeCores() < 0; }
  bool MayWakeHelper(int permit) const;
  void CallHelpers(int permit, int wanted);
  void LaunchWantedHelpers();

  // pool_callers.cc
  static bool IsFinished(const Job& job);
  // These sleep until they have a permit, or may go on without one. Under an InterruptCheck they
  // call `poll` meanwhile.
  int Acquire(Job& job, absl::FunctionRef<void()> poll);
  int Reacquire(const Job& job);
  int AwaitPermit(Job& job, absl::FunctionRef<void()> poll);
  // Gives a free permit to the caller that is next in line. False if it could not.
  bool HandPermitToCaller();
  void WorkAsCaller(Worker& worker, Activation& first);
  void ReleaseAsCaller(int permit, const JobGroup* group, int priority);

  // pool_cleaners.cc
  bool CallCleaner();
  void RunCleaner();

  void Checkpoint() {
    if (is_simulated_) [[unlikely]]
      scheduler_->Checkpoint();
  }
  int64_t Now() { return is_simulated_ ? scheduler_->Now() : NowNs(); }

  const std::unique_ptr<Scheduler> scheduler_;
  const bool is_simulated_;
  const bool pins_threads_;
  const Placement placement_;
  const int cores_;
  const int loop_width_;  // The most threads that share one loop.
  const std::function<void()> run_cleaner_ = [this] { RunCleaner(); };
  const std::function<void()> run_rescuer_ = [this] { RunRescuer(); };

  Permits permits_;
  ReadyQueues queues_;
  Launcher launcher_;
  Timer timer_;
  std::deque<SharedLoop> loops_;  // By permit.
  SharingRecord sharing_record_;

  // The permit that last opened a loop, which is where idle threads look first.
  alignas(kCacheLine) std::atomic<int> latest_loop_ = 0;
  // Threads that loops have asked for and that nobody has launched yet.
  std::atomic<int> helpers_wanted_ = 0;

  alignas(kCacheLine) std::atomic<bool> watchdog_is_armed_ = false;
  std::atomic<bool> watchdog_is_wanted_ = false;  // Since it last ran.

  // Only the watchdog uses these two.
  alignas(kCacheLine) uint64_t watchdog_rounds_ = 0;
  int64_t takes_at_review_ = -1;
  // Threads that sleep in the engine from within a firing or a callback.
  std::atomic<int> blocked_firings_ = 0;

  alignas(kCacheLine) std::atomic<int> cleaners_ = 0;
  std::atomic<bool> cleaner_is_coming_ = false;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_POOL_H_
