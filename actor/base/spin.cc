#include "actor/base/spin.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace troupe::actor {

// Each attempt takes the cache line from the holder, so the attempts get rarer. A holder that
// outlasts the spinning has lost its core, and may be waiting for this one. Yielding would not give
// it to a thread of a lower real-time priority, but sleeping does.
void SpinThenBlockMutex::LockContended() {
  constexpr int kSpins = 12;
  constexpr int kYields = 4;
  for (int attempt = 0; pthread_spin_trylock(&lock_) != 0;
       attempt = std::min(attempt + 1, kSpins + kYields)) {
    if (attempt < kSpins) {
      for (int pauses = 1 << attempt / 2; pauses > 0; --pauses) Pause();
    } else if (attempt < kSpins + kYields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

}  // namespace troupe::actor
