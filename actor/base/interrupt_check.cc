#include "actor/base/interrupt_check.h"

#include <algorithm>
#include <ctime>

namespace troupe::actor {
namespace {

// Half a period, so that a thread that sleeps for whole ones checks each time that it wakes.
constexpr int64_t kLeastGapNs = InterruptCheck::kPeriodNs / 2;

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

bool InterruptCheck::IsDue() {
  if (!IsActive() || innermost->was_interrupted_) return false;
  const int64_t now_ns = CoarseNowNs();
  if (innermost->due_ns_ == 0) innermost->due_ns_ = now_ns + kLeastGapNs;
  return now_ns >= innermost->due_ns_;
}

bool InterruptCheck::Poll() {
  if (!IsDue()) return was_interrupted_;
  due_ns_ = CoarseNowNs() + kLeastGapNs;
  return was_interrupted_ = is_interrupted_();
}

}  // namespace troupe::actor
