#ifndef TROUPE_ACTOR_WAITING_WAITING_ROOM_H_
#define TROUPE_ACTOR_WAITING_WAITING_ROOM_H_

#include <cstdint>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "actor/base/event.h"
#include "actor/base/intrusive_list.h"
#include "actor/base/spin.h"
#include "actor/pool.h"

namespace troupe::actor {

// Threads that sleep until a bounded queue has room for them, by priority and then in order of
// arrival. The queue's mutex guards it.
//
// Waking a producer for each place that comes free would cost more than a small request does. So a
// caller begins *patient*: it is woken only when the queue runs low, and can then add many items in
// a row, while newcomers may pass it. After a millisecond or two it *insists*: the next place is
// taken for it, and nobody passes it.
class WaitingRoom {
 public:
  using Lock = std::unique_lock<SpinThenBlockMutex>;

  struct Caller {
    int priority;
    // Callers with different keys wait for different queues, and never hold each other back. Null
    // stands for all queues. `try_enter` may change it.
    const void* const& key;
    // Takes a place for the caller if there is one, or finds that waiting is pointless. Any thread
    // may call it, under the mutex.
    absl::FunctionRef<bool()> try_enter;

    Event woken = {};
    bool insists = false;
    bool has_entered = false;
    ListLinks<Caller> links = {};
  };

  bool empty() const { return callers_.empty(); }
  // Whether a newcomer must leave a free place to somebody here.
  bool HoldsBack(int priority, const void* key) const;

  // Sleeps until `try_enter` has returned true, or returns false at `until_ns` or when the thread
  // is interrupted. The mutex must be held on entry, and is not on return.
  bool Wait(Caller& caller, Lock& lock, Pool& pool, int64_t until_ns);

  // Call it when a place has come free. `is_running_low` says that the queue's consumers will soon
  // have nothing to do.
  void Offer(bool is_running_low);
  // Has every caller try again, such as when the queue is closed.
  void OfferToAll();

 private:
  bool IsHeldBack(const Caller& caller) const;
  bool TryAdmit(Caller& caller);

  IntrusiveList<Caller, &Caller::links> callers_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_WAITING_WAITING_ROOM_H_
