#include "actor/base/event.h"

#include <utility>

#include "actor/base/clock.h"

namespace troupe::actor {

void Event::Signal() {
  const std::lock_guard lock(mutex_);
  signalled_ = true;
  changed_.notify_one();
}

bool Event::WaitUntil(int64_t time_ns) {
  const auto consume = [&] { return std::exchange(signalled_, false); };
  std::unique_lock lock(mutex_);
  if (time_ns == 0) return consume();
  if (time_ns != kNever) return changed_.wait_until(lock, TimePointOf(time_ns), consume);
  changed_.wait(lock, consume);
  return true;
}

}  // namespace troupe::actor
