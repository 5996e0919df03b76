#include "actor/ready_queue.h"

#include <utility>

namespace troupe::actor {

void ReadyQueue::Push(ActivationList activations) {
  if (activations.empty()) return;
  Job& job = *activations.front().job;
  const size_t added = activations.size();
  if (job.ready_.empty()) jobs_.Push(job);
  job.ready_.Append(std::move(activations));
  job.queued_.store(true, std::memory_order_relaxed);
  Recount(size() + added);
}

ActivationList ReadyQueue::Take(Job& job, size_t count) {
  if (count == 0) return {};
  ActivationList taken =
      count == job.ready_.size() ? std::move(job.ready_) : job.ready_.TakeFront(count);
  if (job.ready_.empty()) {
    jobs_.Remove(job);
    job.queued_.store(false, std::memory_order_relaxed);
  }
  Recount(size() - count);
  return taken;
}

void ReadyQueue::Recount(size_t size) {
  top_rank_.store(jobs_.empty() ? std::numeric_limits<int64_t>::min() : top()->rank(),
                  std::memory_order_relaxed);
  size_.store(size);
}

}  // namespace troupe::actor
