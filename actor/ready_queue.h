#ifndef TROUPE_ACTOR_READY_QUEUE_H_
#define TROUPE_ACTOR_READY_QUEUE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "actor/base/intrusive_heap.h"
#include "actor/job.h"

namespace troupe::actor {

// Activations that any worker may take, by their jobs' priority and then age. The pool's mutex
// guards it; size() and top_rank() may be read without, as hints.
class ReadyQueue {
 public:
  size_t size() const { return size_.load(); }
  int64_t top_rank() const { return top_rank_.load(std::memory_order_relaxed); }
  Job* top() const { return jobs_.top(); }

  // All of one job.
  void Push(ActivationList activations);
  // The first `count` of the job's, or all of them.
  ActivationList Take(Job& job, size_t count);
  ActivationList TakeAll(Job& job) { return Take(job, job.ready_.size()); }

 private:
  void Recount(size_t size);

  IntrusiveHeap<Job, &Job::links_> jobs_;
  std::atomic<size_t> size_ = 0;
  std::atomic<int64_t> top_rank_ = std::numeric_limits<int64_t>::min();
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_READY_QUEUE_H_
