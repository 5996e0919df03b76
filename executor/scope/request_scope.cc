#include "executor/scope/request_scope.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "actor/base/clock.h"
#include "actor/base/interrupt_check.h"
#include "executor/scope/outbox.h"
#include "graph/base/text.h"

namespace troupe {

absl::Status DeadlinePassed() {
  return Guarded([] { return absl::DeadlineExceededError("the deadline passed"); });
}

absl::Status NoThread() {
  return Guarded([] { return absl::ResourceExhaustedError("no thread could be started"); });
}

absl::Status Interrupted() {
  return Guarded([] { return absl::CancelledError("the caller was interrupted"); });
}

absl::Status GaveUpWaitingFor(std::string_view what) {
  if (actor::InterruptCheck::IsInterrupted()) return Interrupted();
  return absl::DeadlineExceededError(Cat("the deadline passed while waiting for ", what));
}

// The bound is far enough for any purpose, and near enough that the clock's count cannot overflow.
int64_t NsAfter(absl::Duration duration) {
  return actor::NowNs() +
         absl::ToInt64Nanoseconds(std::clamp(duration, absl::ZeroDuration(), absl::Hours(100'000)));
}

absl::Status RequestScope::StopReason() {
  if (!stopped()) return absl::OkStatus();
  const std::lock_guard lock(status_mutex_);
  return status_;
}

void RequestScope::NoteInterrupted(absl::FunctionRef<std::string()> activity) {
  if (enclosing_ != nullptr) enclosing_->NoteInterrupted(activity);
  const std::lock_guard lock(status_mutex_);
  if (status_ != DeadlinePassed()) return;
  Guarded([&] {
    status_ = absl::DeadlineExceededError(Cat(status_, " ", activity()));
  }).IgnoreError();
}

bool RequestScope::StopUnlessStarted(const absl::Status& reason, const actor::Activation* wanted,
                                     bool* claimed) {
  const std::lock_guard lock(status_mutex_);
  Phase phase = Phase::kQueued;
  if (!phase_.compare_exchange_strong(phase, Phase::kNeverToStart) && phase == Phase::kStarted)
    return false;
  const bool has_claimed = StopLocked(reason, wanted);
  if (claimed != nullptr) *claimed = has_claimed;
  return true;
}

bool RequestScope::StopAndClaim(const absl::Status& reason, const actor::Activation* wanted) {
  const std::lock_guard lock(status_mutex_);
  return StopLocked(reason, wanted);
}

bool RequestScope::StopLocked(const absl::Status& reason, const actor::Activation* wanted) {
  if (has_ended_ || stopped()) return false;
  status_ = reason;
  actor::ActivationList waiting = actor::Pool::Stop(*this);
  children_.ForEach([&](RequestScope& child) { child.Stop(reason); });
  if (Outbox* const outbox = this->outbox()) outbox->WakeSenders();
  if (waiting.size() == 1 && &waiting.front() == wanted) return true;
  if (!waiting.empty()) pool().Publish(std::move(waiting));
  return false;
}

bool RequestScope::TryStart() {
  Phase queued = Phase::kQueued;
  return phase_.compare_exchange_strong(queued, Phase::kStarted);
}

void RequestScope::MarkEnded() {
  const std::lock_guard lock(status_mutex_);
  has_ended_ = true;
}

void RequestScope::JoinParent(RequestScope& parent) {
  const std::lock_guard lock(parent.status_mutex_);
  parent.children_.PushBack(*this);
  if (parent.stopped()) Stop(parent.status_);
}

void RequestScope::LeaveParent(RequestScope& parent) {
  const std::lock_guard lock(parent.status_mutex_);
  parent.children_.Remove(*this);
}

}  // namespace troupe
