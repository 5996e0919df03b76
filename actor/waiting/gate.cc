#include "actor/waiting/gate.h"

#include <mutex>

namespace troupe::actor {

bool Gate::Pass(QueuedWaiter& waiter, Activation& activation, absl::FunctionRef<bool()> is_closed) {
  if (!waiter.is_returning && !has_waiters() && !is_closed()) return true;
  const std::lock_guard lock(mutex_);
  deciding_.fetch_add(1);
  waiters_.Withdraw(waiter);
  const bool is_open = !is_closed();
  // A newcomer queues behind those who wait, unless it is more urgent.
  const QueuedWaiter* const first = waiters_.top();
  const bool is_next = waiter.is_returning || first == nullptr ||
                       activation.job->priority() > first->job().priority();
  const bool is_parked = !(is_open && is_next) && waiters_.Park(waiter, activation);
  if (!is_parked) waiter.is_returning = false;
  if (is_open) waiters_.WakeFirst();
  deciding_.fetch_sub(1);
  return !is_parked;
}

void Gate::Recheck() {
  if (deciding_.load() == 0 && !has_waiters()) return;
  const std::lock_guard lock(mutex_);
  waiters_.WakeFirst();
}

bool Gate::AnyWaiter(absl::FunctionRef<bool(const Job&)> predicate) {
  const std::lock_guard lock(mutex_);
  return waiters_.AnyJob(predicate);
}

}  // namespace troupe::actor
