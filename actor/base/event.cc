#include "actor/base/event.h"

#include <utility>

namespace troupe::actor {

void Event::Signal() {
  std::lock_guard lock(mutex_);
  signalled_ = true;
  changed_.notify_one();
}

bool Event::WaitFor(std::chrono::nanoseconds timeout) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, timeout, [&] { return std::exchange(signalled_, false); });
}

}  // namespace troupe::actor
