#ifndef TROUPE_ACTOR_BASE_ATOMICS_H_
#define TROUPE_ACTOR_BASE_ATOMICS_H_

#include <atomic>

namespace troupe::actor {

// Lowers `value` to `bound`, and returns true, if it was higher. Otherwise it writes nothing, and
// so leaves the cache line shared.
template <class T>
bool LowerTo(std::atomic<T>& value, T bound) {
  for (T seen = value.load(); bound < seen;) {
    if (value.compare_exchange_weak(seen, bound)) return true;
  }
  return false;
}

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_ATOMICS_H_
