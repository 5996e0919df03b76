#include "actor/base/interrupt_check.h"

#include <algorithm>
#include <ctime>

namespace troupe::actor {
namespace {

// It is a few milliseconds behind, and several times cheaper to read than NowNs.
int64_t CoarseNowNs() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 * kMillisecond + now.tv_nsec;
}

}  // namespace

int64_t InterruptCheck::WakeTime(int64_t until_ns) {
  return IsActive() ? std::min(until_ns, NowNs() + kPeriodNs) : until_ns;
}

bool InterruptCheck::Poll() {
  if (was_interrupted_) return true;
  const int64_t now_ns = CoarseNowNs();
  if (now_ns < due_ns_) return false;
  // Half a period, so that a thread that sleeps for whole ones checks each time that it wakes.
  const bool is_first = std::exchange(due_ns_, now_ns + kPeriodNs / 2) == 0;
  return was_interrupted_ = !is_first && is_interrupted_();
}

}  // namespace troupe::actor
