#include "executor/admission/memory_gate.h"

#include "actor/base/clock.h"

namespace troupe {
namespace {

// Memory is freed on any thread, and by callers too, so the gate looks rather than being told.
constexpr int64_t kPollPeriod = actor::kMillisecond;
// What holds the memory may be waiting for one of the requests here. So if no request has ended
// for this many polls, one goes ahead.
constexpr int kMostPollsWithoutProgress = 100;

}  // namespace

bool MemoryGate::Pass(actor::QueuedWaiter& waiter, actor::Activation& activation) {
  bool was_pressed = false;
  const auto is_closed = [&] {
    was_pressed = resources_.allocator->IsUnderPressure();
    return was_pressed && !lets_one_through_.load();
  };
  if (!gate_.Pass(waiter, activation, is_closed)) {
    Poll();
    return false;
  }
  if (was_pressed) lets_one_through_.store(false);
  return true;
}

void MemoryGate::Poll() {
  if (!is_polling_.exchange(true) &&
      !resources_.pool.timer().Arm(*this, actor::NowNs() + kPollPeriod))
    is_polling_.store(false);
}

void MemoryGate::OnExpiry() {
  const Counters now = admission_.counters(nullptr);
  const int64_t ended = now.succeeded + now.failed;
  if (std::exchange(last_ended_, ended) != ended) polls_without_progress_ = 0;
  if (now.running == 0 || ++polls_without_progress_ >= kMostPollsWithoutProgress) {
    polls_without_progress_ = 0;
    lets_one_through_.store(true);
  }
  gate_.Recheck();
  is_polling_.store(false);
  if (gate_.has_waiters()) Poll();
}

}  // namespace troupe
