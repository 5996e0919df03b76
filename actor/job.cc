#include "actor/job.h"

#include <mutex>
#include <utility>

#include "actor/base/clock.h"
#include "actor/pool.h"

namespace troupe::actor {

// Pool::Stop sets the flag before it takes the mutex, so either it finds the waiter or this sees
// the flag.
bool Waiter::Park(Activation& activation) {
  Job& job = *(job_ = activation.job);
  const std::lock_guard lock(job.mutex_);
  if (job.stopped()) return false;
  if (job.times_waits_ && job.parked_.empty()) job.parked_ns_ -= NowNs();
  parked_ = &activation;
  job.parked_.PushBack(*this);
  return true;
}

void Waiter::Wake() {
  std::unique_lock lock(job_->mutex_);
  if (parked_ == nullptr) return;
  Activation& activation = job_->Unpark(*this);
  lock.unlock();
  job_->pool().Publish(ActivationList(activation));
}

Job::Job(PartOf part)
    : Job(part.whole.pool_, part.whole.priority_, part.whole.arrival_ns_, part.whole.group_) {
  expected_ns_ = part.whole.expected_ns_;
  sharing_ = part.whole.sharing_;
  times_waits_ = part.whole.times_waits_;
  started_ = true;
}

void Job::CountWaitsOf(const Job& part) {
  if (part.parked_ns_ == 0) return;
  const std::lock_guard lock(mutex_);
  parked_ns_ += part.parked_ns_;
}

Activation& Job::Unpark(Waiter& waiter) {
  parked_.Remove(waiter);
  if (times_waits_ && parked_.empty()) parked_ns_ += NowNs();
  return *std::exchange(waiter.parked_, nullptr);
}

ActivationList Job::UnparkAll() {
  ActivationList activations;
  const std::lock_guard lock(mutex_);
  while (!parked_.empty()) activations.PushBack(Unpark(*parked_.front()));
  return activations;
}

JobGroup::JobGroup(const Pool& pool) : shares_(ReadyQueues::NumFairQueues(pool.permits())) {}

bool JobGroup::Share::Precedes(const Share& other) const {
  const Job& mine = *jobs.top();
  const Job& theirs = *other.jobs.top();
  if (mine.priority() != theirs.priority() || virtual_ns == other.virtual_ns)
    return mine.Precedes(theirs);
  return virtual_ns < other.virtual_ns;
}

}  // namespace troupe::actor
