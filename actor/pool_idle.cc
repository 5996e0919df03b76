// What a thread does when it holds a permit and has no work, and how others find such threads.
#include <algorithm>
#include <utility>

#include "actor/base/clock.h"
#include "actor/pool.h"

namespace troupe::actor {
namespace {

// How long an idle thread stays. Waking it again takes some 35 µs, which a run that is under way
// would pay at its next loop. Between runs it stays only for a caller who comes straight back.
constexpr int64_t kSpinDuringRuns = 250 * kMicrosecond;
constexpr int64_t kSpinBetweenRuns = 20 * kMicrosecond;
constexpr uint32_t kSpinsPerClockReading = 32;

// Of the threads that have not been helping with loops, only this many stay for the longer time.
constexpr int kMaxPatientWatchers = 2;

}  // namespace

Pool::Waited Pool::Idle(Worker& worker) {
  permits_.BeginIdle(worker.permit());
  permits_.BeginWatching(worker.permit(), &worker);
  StartIdleJob();
  Waited waited = Waited::kForWork;
  int last_helped = kNoPermit;
  int64_t since = 0;
  int64_t next_review = kSpinBetweenRuns;
  for (uint32_t spins = 1; !HasWorkFor(worker); ++spins) {
    Checkpoint();
    if (HelpWithLoop(worker, spins, last_helped)) {
      if (worker.permit() == kNoPermit) return Waited::kInVain;
      since = 0;
      next_review = kSpinBetweenRuns;
    } else if (spins % kSpinsPerClockReading != 0 && !is_simulated_) {
      Pause();
    } else if (since == 0) {
      since = Now();
    } else if (Now() - since >= next_review || !permits_.IsWatching(worker.permit(), &worker)) {
      next_review += kSpinBetweenRuns;
      queues_.Unlist(worker.permit());  // It spares other idle threads a look at this empty queue.
      const bool is_of_use = last_helped != kNoPermit || permits_.idle() <= kMaxPatientWatchers;
      if (HasWorkFor(worker)) break;
      if (next_review <= kSpinDuringRuns && is_of_use && permits_.AnyWorking() &&
          permits_.IsWatching(worker.permit(), &worker) && !IsOversubscribed())
        continue;
      waited = Waited::kInVain;
      break;
    }
  }
  if (!permits_.EndWatching(worker.permit(), &worker)) {
    worker.set_permit(kNoPermit);
    return Waited::kInVain;
  }
  permits_.EndIdle(worker.permit());
  return waited;
}

// A caller does only its own job's work, but others' ends its wait too: publishers count on every
// watcher, so it must pass its permit on.
bool Pool::HasWorkFor(const Worker& worker) const {
  const Job* const own = worker.caller_of_;
  return queues_.HasWaiting() ||
         (own != nullptr && (IsFinished(*own) || own->queue_.load() != nullptr));
}

// It looks at three loops at most, so a spin costs the same however many permits there are.
bool Pool::HelpWithLoop(Worker& worker, uint32_t attempt, int& last_helped) {
  const int latest = latest_loop_.load(std::memory_order_relaxed);
  const int any = static_cast<int>(attempt % permits());
  for (const int owner : {latest, last_helped, any}) {
    if (owner == kNoPermit) continue;
    SharedLoop& loop = loops_[owner];
    const SharedLoop::Offer offer = loop.FindWork(worker.permit(), attempt, worker.caller_of_);
    if (!offer) continue;
    if (!permits_.EndWatching(worker.permit(), &worker)) {
      worker.set_permit(kNoPermit);
      return true;
    }
    // A publisher may have counted on this watcher. If so, the first look finds its work.
    const auto keep_on = [&] {
      Checkpoint();
      return !HasWorkFor(worker);
    };
    loop.Help(offer, worker.permit(), keep_on, worker.job_);
    last_helped = owner;
    // A body that blocked has come back with another permit, or with none.
    if (worker.permit() == kNoPermit) return true;
    permits_.BeginIdle(worker.permit());
    permits_.BeginWatching(worker.permit(), &worker);
    return true;
  }
  return false;
}

// Of threads that go idle together, at least one sees that the others have.
void Pool::StartIdleJob() {
  if (queues_.idle().size() == 0 || permits_.AnyWorking() || queues_.HasWaiting()) return;
  if (ActivationList first = queues_.idle().RemoveNext(); !first.empty())
    Push(std::move(first), kNoPermit);
}

// A thread that comes free should start on that, which costs less than sharing.
bool Pool::HasQueuedWork(int permit) const {
  return queues_.shared().top_rank() != RunQueue::kEmptyRank || queues_.LocalSize(permit) > 0;
}

int Pool::FreeCores() const {
  return cores_ - (permits() - permits_.CountFree(permits())) - launcher_.pending();
}

bool Pool::MayWakeHelper(int permit) const {
  return !HasQueuedWork(permit) && permits_.SeemsToHaveFree(permit) && HasFreeCore();
}

void Pool::CallHelpers(int permit, int wanted) {
  if (latest_loop_.load(std::memory_order_relaxed) != permit)
    latest_loop_.store(permit, std::memory_order_relaxed);
  int missing = wanted - permits_.idle() - launcher_.pending();
  if (missing > 0) missing = std::min(missing, FreeCores());
  if (missing <= 0) return;
  helpers_wanted_.store(missing, std::memory_order_relaxed);
  LaunchWantedHelpers();
}

// The owner wakes two, and each that arrives two more, so it starts on its own items at once.
void Pool::LaunchWantedHelpers() {
  int wanted = helpers_wanted_.load(std::memory_order_relaxed);
  while (wanted > 0 && !helpers_wanted_.compare_exchange_weak(wanted, std::max(wanted - 2, 0))) {
  }
  if (wanted == 0) return;
  for (int i = 0; i < std::min(wanted, 2); ++i) launcher_.Launch();
  StartWatchdog();
}

}  // namespace troupe::actor
