#ifndef TROUPE_ACTOR_BASE_INTERRUPT_CHECK_H_
#define TROUPE_ACTOR_BASE_INTERRUPT_CHECK_H_

#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "actor/base/clock.h"

namespace troupe::actor {

// Lets a thread break off its own call into the engine. A host such as Python handles signals only
// on one thread, so that thread must come up for air while it computes or waits in the engine.
//
// While this lives, its thread calls `is_interrupted` about once a period, with no lock held.
class InterruptCheck {
 public:
  static constexpr int64_t kPeriodNs = 50 * kMillisecond;

  // `is_interrupted` must outlive this, and must not throw. It may call the engine.
  explicit InterruptCheck(absl::FunctionRef<bool()> is_interrupted)
      : is_interrupted_(is_interrupted), outer_(std::exchange(innermost, this)) {}
  InterruptCheck(const InterruptCheck&) = delete;
  ~InterruptCheck() { innermost = outer_; }

  // Whether this thread has one.
  static bool IsActive() { return innermost != nullptr; }
  // Whether IsInterrupted would call `is_interrupted` now. It takes a few nanoseconds.
  static bool IsDue();
  // Once true it stays so.
  static bool IsInterrupted() { return IsActive() && innermost->Poll(); }
  // How long this thread may sleep at once, if it wants to until `until_ns`.
  static int64_t WakeTime(int64_t until_ns);

 private:
  bool Poll();

  static constinit inline thread_local InterruptCheck* innermost = nullptr;

  const absl::FunctionRef<bool()> is_interrupted_;
  InterruptCheck* const outer_;
  int64_t due_ns_ = 0;  // On the coarse clock. It is set by the first poll.
  bool was_interrupted_ = false;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_INTERRUPT_CHECK_H_
