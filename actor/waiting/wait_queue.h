#ifndef TROUPE_ACTOR_WAITING_WAIT_QUEUE_H_
#define TROUPE_ACTOR_WAITING_WAIT_QUEUE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "actor/base/intrusive_heap.h"
#include "actor/job.h"

namespace troupe::actor {

class WaitQueue;

// A waiter that can stand in one WaitQueue at a time.
class QueuedWaiter : public Waiter {
 public:
  // By priority, then by the job's arrival, and then first come, first served.
  bool Precedes(const QueuedWaiter& other) const {
    return std::tuple(other.job().priority(), job().arrival_ns(), ticket_) <
           std::tuple(job().priority(), other.job().arrival_ns(), other.ticket_);
  }

  // Whether its activation has parked in a queue and has not been back there since. Only that
  // activation's firings use it.
  bool is_returning = false;

 private:
  friend class WaitQueue;

  HeapLinks<QueuedWaiter> links_;
  uint64_t ticket_ = 0;
  bool is_queued_ = false;
};

// Parked activations in the order in which they should go on. Its owner's mutex guards it, except
// that size() may be read without.
class WaitQueue {
 public:
  size_t size() const { return size_.load(); }
  const QueuedWaiter* top() const { return waiters_.top(); }

  // False if the job has stopped.
  [[nodiscard]] bool Park(QueuedWaiter& waiter, Activation& activation) {
    if (!waiter.is_returning) waiter.ticket_ = next_ticket_++;
    waiter.is_returning = true;
    if (!waiter.Park(activation)) return false;
    waiter.is_queued_ = true;
    waiters_.Push(waiter);
    size_.fetch_add(1);
    return true;
  }

  // Does nothing if the waiter is not queued.
  void Withdraw(QueuedWaiter& waiter) {
    if (!waiter.is_queued_) return;
    waiter.is_queued_ = false;
    waiters_.Remove(waiter);
    size_.fetch_sub(1);
  }

  void WakeFirst() {
    if (QueuedWaiter* const first = waiters_.top()) {
      Withdraw(*first);
      first->Wake();
    }
  }

  template <class Predicate>
  bool AnyJob(Predicate predicate) const {
    return waiters_.Any([&](const QueuedWaiter& waiter) { return predicate(waiter.job()); });
  }

 private:
  IntrusiveHeap<QueuedWaiter, &QueuedWaiter::links_> waiters_;
  std::atomic<size_t> size_ = 0;
  uint64_t next_ticket_ = 0;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_WAITING_WAIT_QUEUE_H_
