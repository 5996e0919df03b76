// What no single step of the pool can notice, because it is the absence of progress.
#include <exception>
#include <utility>

#include "actor/base/clock.h"
#include "actor/pool.h"

namespace troupe::actor {
namespace {

constexpr int64_t kWatchdogPeriod = kMillisecond;
// For what is rare, or costs more to look for.
constexpr int kRoundsPerReview = 50;

}  // namespace

bool Pool::StartWatchdog() {
  if (!watchdog_is_wanted_.load()) watchdog_is_wanted_.store(true);
  if (watchdog_is_armed_.load() || watchdog_is_armed_.exchange(true)) return true;
  if (timer_.Arm(*this, NowNs() + kWatchdogPeriod)) return true;
  watchdog_is_armed_.store(false);
  return false;
}

void Pool::OnExpiry() {
  const bool was_wanted = watchdog_is_wanted_.exchange(false);
  // A simulation's threads are all asleep but one, and its order must depend on its seed alone.
  if (!is_simulated_) Inspect();
  // It lingers for a period, so that a steady trickle of work need not arm it again and again.
  const bool is_needed =
      was_wanted || launcher_.pending() > 0 || queues_.HasWaiting() || queues_.stopped().size() > 0;
  if (is_needed && timer_.Arm(*this, NowNs() + kWatchdogPeriod)) return;
  watchdog_is_armed_.store(false);
  if (watchdog_is_wanted_.load()) StartWatchdog();
}

void Pool::Inspect() {
  launcher_.RescueIfStalled();
  if (queues_.HasWaiting()) {
    permits_.FreeFromBlockedCallbacks();
    queues_.ShareNeglected();
    Dispatch();
  }
  if (queues_.stopped().size() > 0) CallCleaner();
  if (++watchdog_rounds_ % kRoundsPerReview != 0) return;
  queues_.ForgetOldPriorities();
  BreakInversion();
}

// A stage may hold a mutex of the user's while it waits in the engine. Other stages then take its
// permit and block on that mutex, until none is left for the work that would let it go on. Since no
// holder is computing, one thread can work without a permit.
void Pool::BreakInversion() {
  const RunQueue& shared = queues_.shared();
  const int64_t takes = shared.size() > 0 ? int64_t{shared.takes()} : -1;
  if (std::exchange(takes_at_review_, takes) != takes || takes < 0) return;
  if (blocked_firings_.load() == 0 || !permits_.AllHoldersSleep()) return;
  try {
    scheduler_->LaunchSpare(run_rescuer_);
  } catch (const std::exception&) {  // There may be a thread next time.
  }
}

// It starts one job at most, and otherwise only helps those that have started to finish.
void Pool::RunRescuer() {
  RunQueue& shared = queues_.shared();
  Worker worker(*this, kNoPermit, nullptr);
  do {
    ActivationList work = shared.TakeNext();
    if (work.empty()) return;
    worker.Work(std::move(work));
  } while (shared.next_has_started() && permits_.AllHoldersSleep());
}

}  // namespace troupe::actor
