#include "actor/threads/launcher.h"

#include "actor/base/clock.h"

namespace troupe::actor {
namespace {

// How long a borrowed thread may take to come. A host that has lent its threads wants them used,
// and so is given longer.
constexpr int64_t kTbbPatience = 3 * kMillisecond;
constexpr int64_t kHostPatience = 20 * kMillisecond;

}  // namespace

bool Launcher::Launch() {
  pending_.fetch_add(1);
  const bool may_use_spare = MayUseSpare();
  if (!(may_use_spare && IsStalled()) && TryBorrow()) return true;
  if (may_use_spare && TryLaunchSpare()) return true;
  // If the token is gone already, a thread from an earlier launch has claimed it.
  for (int tokens = pending_.load(); tokens > 0;) {
    if (pending_.compare_exchange_weak(tokens, tokens - 1)) return false;
  }
  return true;
}

void Launcher::RescueIfStalled() {
  if (pending_.load() == 0 || borrowed_to_come_.load() == 0) return pending_since_ns_.store(0);
  const int64_t now = NowNs();
  int64_t since = 0;
  if (pending_since_ns_.compare_exchange_strong(since, now)) return;
  if (now - since < (scheduler_.prefers_borrowing() ? kHostPatience : kTbbPatience)) return;
  stalled_.store(true);
  if (MayUseSpare() && TryLaunchSpare()) pending_since_ns_.store(0);
}

bool Launcher::Sleep(Event& event, int64_t until_ns) {
  sleepers_.fetch_add(1);
  if (IsStalled() && pending_.load() > 0) TryLaunchSpare();
  const bool signalled = scheduler_.Sleep(event, until_ns);
  sleepers_.fetch_sub(1);
  return signalled;
}

bool Launcher::TryBorrow() {
  borrowed_to_come_.fetch_add(1);
  try {
    if (scheduler_.Borrow(on_borrowed_thread_)) return true;
  } catch (...) {  // The host's function may throw anything.
  }
  borrowed_to_come_.fetch_sub(1);
  return false;
}

bool Launcher::TryLaunchSpare() {
  try {
    scheduler_.LaunchSpare(on_spare_thread_);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void Launcher::Arrive() {
  for (int tokens = pending_.load(); tokens > 0;) {
    if (!pending_.compare_exchange_weak(tokens, tokens - 1)) continue;
    pending_since_ns_.store(0);
    return work_();
  }
}

}  // namespace troupe::actor
