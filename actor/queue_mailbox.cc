#include "actor/queue_mailbox.h"

#include <mutex>
#include <tuple>

#include "actor/job.h"
#include "actor/pool.h"

namespace troupe::actor {
namespace {

// Nested jobs go first because their permits are idle meanwhile, and may be the only ones.
bool WaitsAhead(const Activation& a, const Activation& b) {
  return std::tuple(b.job->nested(), b.job->priority(), a.job->age()) <
         std::tuple(a.job->nested(), a.job->priority(), b.job->age());
}

}  // namespace

QueueMailbox::Answer QueueMailbox::Post(Activation& activation) {
  std::lock_guard lock(mutex_);
  if (free_turns_ > 0) {
    --free_turns_;
    return Answer::kTurn;
  }
  if (activation.job->stopped()) return Answer::kStopped;
  ActivationList behind;
  if (!waiting_.empty() && WaitsAhead(activation, waiting_.back())) {
    behind.Append(std::move(waiting_));
    while (!WaitsAhead(activation, behind.front())) waiting_.PushBack(behind.PopFront());
  }
  waiting_.PushBack(activation);
  waiting_.Append(std::move(behind));
  return Answer::kQueued;
}

void QueueMailbox::EndTurn() {
  std::unique_lock lock(mutex_);
  ++free_turns_;
  // A nested job's thread may be held by a deeper one, so its waking cannot be counted on.
  ActivationList woken;
  while (!waiting_.empty() && (woken.empty() || woken.back().job->nested()))
    woken.PushBack(waiting_.PopFront());
  lock.unlock();
  while (!woken.empty()) {
    Activation& next = woken.PopFront();
    next.job->pool().Publish(ActivationList(next));
  }
}

void QueueMailbox::Release(const Job& job) {
  ActivationList released;
  {
    std::lock_guard lock(mutex_);
    for (size_t left = waiting_.size(); left > 0; --left) {
      Activation& activation = waiting_.PopFront();
      (activation.job == &job ? released : waiting_).PushBack(activation);
    }
  }
  if (!released.empty()) job.pool().Publish(std::move(released));
}

}  // namespace troupe::actor
