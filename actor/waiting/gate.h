#ifndef TROUPE_ACTOR_WAITING_GATE_H_
#define TROUPE_ACTOR_WAITING_GATE_H_

#include <atomic>

#include "absl/functional/function_ref.h"
#include "actor/base/spin.h"
#include "actor/waiting/wait_queue.h"

namespace troupe::actor {

// Holds new work back for as long as some condition lasts. When the condition ends, waiters go on
// one at a time, each waking the next, so that the condition can stop them again. Any thread may
// use it.
class Gate {
 public:
  // False if the activation was parked. It will fire again, and must then come back here with the
  // same waiter. A job that has stopped always passes.
  bool Pass(QueuedWaiter& waiter, Activation& activation, absl::FunctionRef<bool()> is_closed);

  // Call it after any change that may have ended the condition. That change and the reads in
  // `is_closed` must be sequentially consistent.
  void Recheck();

  bool has_waiters() const { return waiters_.size() > 0; }
  bool AnyWaiter(absl::FunctionRef<bool(const Job&)> predicate);

 private:
  SpinThenBlockMutex mutex_;
  WaitQueue waiters_;
  // Threads that are deciding whether to park, which Recheck must not overlook.
  std::atomic<int> deciding_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_WAITING_GATE_H_
