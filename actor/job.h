#ifndef TROUPE_ACTOR_JOB_H_
#define TROUPE_ACTOR_JOB_H_

#include <atomic>
#include <cstdint>
#include <limits>

#include "actor/actor.h"
#include "actor/base/intrusive_heap.h"

namespace troupe::actor {

class Event;
class Pool;

// The activations of one request. It must outlive them all.
class Job {
 public:
  // Of two jobs of one priority, the one with the lower `age` goes first.
  Job(Pool& pool, int priority, uint64_t age) : pool_(pool), priority_(priority), age_(age) {}
  Job(const Job&) = delete;

  Pool& pool() const { return pool_; }
  int priority() const { return priority_; }
  uint64_t age() const { return age_; }
  // Only before its first activation is made ready.
  void set_age(uint64_t age) { age_ = age; }

  // Set by Pool::Stop. Its actors still fire, and should then skip their work.
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  // Until this is true, what a firing makes ready stays with that firing's thread.
  bool has_spread() const { return has_spread_.load(std::memory_order_relaxed); }

  // Whether a firing waits for this job, and holds a permit while it does.
  bool nested() const { return nested_; }

  // A stopped job outranks all others: it takes no time, and its end frees memory.
  static constexpr int64_t kStoppedRank = std::numeric_limits<int64_t>::max();
  int64_t rank() const { return stopped() ? kStoppedRank : priority_; }
  bool Precedes(const Job& other) const {
    return rank() != other.rank() ? rank() > other.rank() : age_ < other.age_;
  }

 private:
  friend class Pool;
  friend class ReadyQueue;
  friend class Worker;

  Pool& pool_;
  const int priority_;
  uint64_t age_;
  bool nested_ = false;
  std::atomic<bool> has_spread_ = false;  // Set by a worker, before it publishes.

  // Written under the pool's mutex.
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> queued_ = false;
  std::atomic<bool> finished_ = false;
  ActivationList ready_;
  HeapLinks<Job> links_;
  Event* sleeping_caller_ = nullptr;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_JOB_H_
