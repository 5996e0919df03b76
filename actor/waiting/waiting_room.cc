#include "actor/waiting/waiting_room.h"

#include <algorithm>

#include "actor/base/clock.h"
#include "actor/base/interrupt_check.h"
#include "actor/worker.h"

namespace troupe::actor {
namespace {

constexpr int64_t kPatience = 2 * kMillisecond;

}  // namespace

bool WaitingRoom::HoldsBack(int priority, const void* key) const {
  for (const Caller* other = callers_.front(); other != nullptr && other->priority >= priority;
       other = other->links.next) {
    if ((other->key == key || other->key == nullptr) &&
        (other->insists || other->priority > priority))
      return true;
  }
  return false;
}

bool WaitingRoom::Wait(Caller& caller, Lock& lock, Pool& pool, int64_t until_ns) {
  Caller* ahead = callers_.back();
  while (ahead != nullptr && ahead->priority < caller.priority) ahead = ahead->links.previous;
  callers_.InsertAfter(ahead, caller);
  lock.unlock();

  const BlockingScope blocking;
  for (int64_t wake_ns = std::min(NowNs() + kPatience, until_ns);;
       wake_ns = InterruptCheck::WakeTime(until_ns)) {
    if (pool.Sleep(caller.woken, wake_ns)) return true;
    const bool gives_up = wake_ns == until_ns || InterruptCheck::IsInterrupted();
    const std::lock_guard again(*lock.mutex());
    if (!caller.has_entered) {
      caller.insists = true;
      Offer(/*is_running_low=*/false);
    }
    if (caller.has_entered) return true;
    if (gives_up) {
      callers_.Remove(caller);
      Offer(/*is_running_low=*/false);  // It may have held others back.
      return false;
    }
  }
}

// One patient caller is enough to fill the queue. If it does not, the next offer wakes another.
void WaitingRoom::Offer(bool is_running_low) {
  callers_.ForEach([&](Caller& caller) {
    const bool insists = caller.insists;
    if ((insists || is_running_low) && !IsHeldBack(caller) && TryAdmit(caller) && !insists)
      is_running_low = false;
  });
}

void WaitingRoom::OfferToAll() {
  callers_.ForEach([&](Caller& caller) { TryAdmit(caller); });
}

// With one key, as is usual, the caller just ahead decides, so an offer takes linear time.
bool WaitingRoom::IsHeldBack(const Caller& caller) const {
  const Caller* ahead = caller.links.previous;
  while (ahead != nullptr && ahead->key != caller.key && ahead->key != nullptr)
    ahead = ahead->links.previous;
  return ahead != nullptr;
}

bool WaitingRoom::TryAdmit(Caller& caller) {
  if (!caller.try_enter()) return false;
  callers_.Remove(caller);
  caller.has_entered = true;
  caller.woken.Signal();  // The caller may be gone afterwards.
  return true;
}

}  // namespace troupe::actor
