// Threads that come to the pool from outside, or come back from blocking, and need a permit.
#include <algorithm>
#include <utility>

#include "actor/base/clock.h"
#include "actor/base/interrupt_check.h"
#include "actor/pool.h"

namespace troupe::actor {
namespace {

// What Job::caller_ points at once the job has finished.
Event* FinishedMark() {
  static constinit char mark = 0;
  return reinterpret_cast<Event*>(&mark);
}

// With more callers than permits, passing the permit on after each request would make every request
// pay for a sleep and a wake-up. So a thread that calls Run in a tight loop keeps its place for a
// time slice: it frees the permit without waking the caller that is next in line, and takes it
// again. If it does not come back after all, the watchdog passes the permit on.
struct CallerHabit {
  static constexpr int64_t kQuickReturn = 10 * kMicrosecond;
  static constexpr int kQuickReturnsToTrust = 2;
  static constexpr int64_t kSliceAmongOwnGroup = 4 * kMillisecond;
  static constexpr int64_t kSliceAmongOthers = 200 * kMicrosecond;

  int64_t left_ns = 0;  // When its last Run ended, if others were waiting then.
  int quick_returns = 0;
  int64_t slice_start_ns = 0;
  bool keeps_place = false;
};
constinit thread_local CallerHabit habit;

}  // namespace

// Stands in the shared queue for a sleeping thread. Whoever takes it hands over their own permit.
class Pool::PermitRequest final : public Activation, private Actor {
 public:
  explicit PermitRequest(Job& job)
      : Activation{.actor = this, .job = &job, .cost_ns = 0, .is_permit_request = true} {}

  // The request is gone afterwards.
  void Grant(int permit) {
    permit_ = permit;
    granted_.Signal();
  }

  int Await(Pool& pool, absl::FunctionRef<void()> poll) {
    while (!pool.Sleep(granted_, InterruptCheck::WakeTime(kNever))) poll();
    return permit_;
  }

 private:
  // A cleaner or a rescuer has no permit to give, and the sleeper then goes on without one.
  void Fire(Activation& request, Worker& worker) const override {
    static_cast<PermitRequest&>(request).Grant(std::exchange(worker.permit_, kNoPermit));
  }

  Event granted_;
  int permit_ = kNoPermit;
};

void Pool::Run(Activation& first, absl::FunctionRef<void()> on_long_wait,
               absl::FunctionRef<void()> on_interrupt) {
  const auto check_interrupt = [&] {
    if (InterruptCheck::IsInterrupted()) on_interrupt();
  };
  const absl::FunctionRef<void()> poll = check_interrupt;
  Job& job = *first.job;
  const JobGroup* const group = job.group();
  const int priority = job.priority();
  queues_.NotePriority(priority);
  BlockingScope outer(/*keeper=*/this);
  const bool is_nested = outer.permit_ != kNoPermit;
  int permit = is_nested ? std::exchange(outer.permit_, kNoPermit) : Acquire(job, poll);
  {
    Worker worker(*this, permit, &job);
    if (InterruptCheck::IsActive()) worker.poll_ = &poll;
    WorkAsCaller(worker, first);
    permit = worker.permit();
  }
  if (IsFinished(job)) {
    if (is_nested) {
      outer.permit_ = permit;
      DispatchIfSpare();  // A publisher may have counted on this thread while it watched.
    } else if (permit != kNoPermit) {
      ReleaseAsCaller(permit, group, priority);
    }
    return;
  }
  if (permit != kNoPermit) Release(permit);
  Event finished;
  if (Event* none = nullptr; !job.caller_.compare_exchange_strong(none, &finished)) return;
  SleepWhile(finished, [&] {
    poll();
    on_long_wait();
    return true;
  });
}

bool Pool::Sleep(Event& event, int64_t until_ns) {
  if (!Worker::IsInside(*this)) return launcher_.Sleep(event, until_ns);
  blocked_firings_.fetch_add(1);
  const bool signalled = launcher_.Sleep(event, until_ns);
  blocked_firings_.fetch_sub(1);
  return signalled;
}

bool Pool::SleepWhile(Event& event, absl::FunctionRef<bool()> keep_waiting, int64_t until_ns) {
  for (int64_t period = 50 * kMillisecond;; period = std::min(2 * period, 1000 * kMillisecond)) {
    const int64_t wake_ns = InterruptCheck::WakeTime(std::min(NowNs() + period, until_ns));
    if (Sleep(event, wake_ns)) return true;
    if (wake_ns == until_ns || !keep_waiting()) return false;
  }
}

void Pool::Finish(Job& job) {
  if (Event* const sleeper = job.caller_.exchange(FinishedMark())) sleeper->Signal();
}

bool Pool::IsFinished(const Job& job) {
  return job.caller_.load(std::memory_order_acquire) == FinishedMark();
}

void Pool::WorkAsCaller(Worker& worker, Activation& first) {
  Job& job = *first.job;
  job.started_ = true;  // Nothing of the job is in a queue.
  worker.Work(ActivationList(first));
  while (!IsFinished(job) && worker.permit() != kNoPermit) {
    Checkpoint();
    // It makes way for a more urgent job, and for all if its own has yielded.
    if (queues_.shared().top_rank() > RunQueue::RankOf(job.priority(), /*started=*/true)) return;
    if (ActivationList work = ReadyQueues::TakeStartedOf(job); !work.empty()) {
      DispatchIfSpare();
      worker.Work(std::move(work));
    } else if (HasWorkFor(worker) || Idle(worker) == Waited::kInVain) {
      // A caller fires only its own job. If others are queued, it gives up the permit so that a
      // worker can take them.
      return;
    }
  }
}

// Work in the permits' own queues does not hold a caller back. Mostly it is branches that their
// publisher will come back for, and the watchdog moves the rest to the shared queue.
int Pool::Acquire(Job& job, absl::FunctionRef<void()> poll) {
  if (const int64_t left_ns = std::exchange(habit.left_ns, 0); left_ns != 0) {
    const bool is_quick = Now() - left_ns < CallerHabit::kQuickReturn;
    // One slow return is forgiven, since the thread may only have been preempted.
    habit.quick_returns = is_quick ? std::min(habit.quick_returns + 1, 8) : habit.quick_returns / 3;
  }
  const bool keeps_place = std::exchange(habit.keeps_place, false) && habit.quick_returns > 0;
  const int64_t rank = RunQueue::RankOf(job.priority(), job.started_);
  if (queues_.shared().top_rank() < rank + (keeps_place ? 1 : 0)) {
    if (const int permit = permits_.TakeFree(); permit != kNoPermit) return permit;
    if (const int permit = permits_.TakeFromWatcher(); permit != kNoPermit) {
      if (queues_.HasWaiting()) Dispatch();
      return permit;
    }
  }
  habit.slice_start_ns = 0;
  return AwaitPermit(job, poll);
}

// The request for a permit has a job of its own, since stopping the blocked job must not wake it
// without one: the firing that blocked goes on computing.
int Pool::Reacquire(const Job& job) {
  Job resumption(*this, job.priority(), job.arrival_ns());
  return Acquire(resumption, /*poll=*/[] {});
}

int Pool::AwaitPermit(Job& job, absl::FunctionRef<void()> poll) {
  PermitRequest request(job);
  Push(ActivationList(request), kNoPermit);
  return request.Await(*this, poll);
}

bool Pool::HandPermitToCaller() {
  if (!queues_.shared().next_is_permit_request()) return false;
  const int permit = permits_.TakeFree();
  if (permit == kNoPermit) return true;  // Whoever was quicker will dispatch when done with it.
  if (ActivationList taken = queues_.shared().TakePermitRequest(); !taken.empty()) {
    static_cast<PermitRequest&>(taken.front()).Grant(permit);
  } else {
    permits_.Release(permit);
  }
  return true;
}

void Pool::ReleaseAsCaller(int permit, const JobGroup* group, int priority) {
  const RunQueue& shared = queues_.shared();
  const JobGroup* const next = shared.waiting_caller();
  if (next == nullptr) return Release(permit);
  habit.left_ns = Now();
  if (habit.slice_start_ns == 0) habit.slice_start_ns = habit.left_ns;
  const int64_t slice =
      next == group ? CallerHabit::kSliceAmongOwnGroup : CallerHabit::kSliceAmongOthers;
  habit.keeps_place = habit.quick_returns >= CallerHabit::kQuickReturnsToTrust &&
                      habit.left_ns - habit.slice_start_ns < slice && !is_simulated_ &&
                      shared.top_rank() <= RunQueue::RankOf(priority, /*started=*/false) &&
                      StartWatchdog();
  if (habit.keeps_place) return permits_.Release(permit);
  habit.slice_start_ns = 0;
  Release(permit);
  habit.left_ns = Now();  // Waking the next caller takes time, and may cost this thread its core.
}

}  // namespace troupe::actor
