#ifndef TROUPE_ACTOR_JOB_H_
#define TROUPE_ACTOR_JOB_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "actor/actor.h"
#include "actor/base/intrusive_heap.h"
#include "actor/base/intrusive_list.h"
#include "actor/base/spin.h"

namespace troupe::actor {

class Event;
class JobGroup;
class Pool;
class RunQueue;

// The one way for an activation to wait without holding a thread.
//
// A place where activations wait (a semaphore, a stream, a batch, a promise) keeps a pointer to the
// waiter, and calls Park and Wake under its own lock. Stopping the job wakes the waiter too,
// without asking that place. So being woken only means "look again": the activation fires, takes
// the place's lock, and either goes on, withdraws or parks once more. Since it always comes back to
// withdraw, the place's pointer cannot dangle.
class Waiter {
 public:
  Waiter() = default;
  Waiter(const Waiter&) = delete;

  // False if the activation's job has stopped, since such a job never waits. After true, the
  // activation may fire on another thread at any moment, so the caller must unlock and return.
  [[nodiscard]] bool Park(Activation& activation);
  // Publishes the activation if it is parked. The waiter must have been parked before.
  void Wake();

  // Of the activation that was last parked.
  const Job& job() const { return *job_; }

 private:
  friend class Job;

  Job* job_ = nullptr;
  // These are guarded by the job's mutex.
  Activation* parked_ = nullptr;
  ListLinks<Waiter> links_;
};

// The activations of one request, which are scheduled and stopped together. It must outlive them.
class Job {
 public:
  // Of two jobs of one group and priority, the one that arrived first goes first. A job without a
  // group counts as started, and goes before those of its priority that have yet to start.
  Job(Pool& pool, int priority, int64_t arrival_ns, JobGroup* group = nullptr)
      : pool_(pool),
        group_(group),
        priority_(priority),
        arrival_ns_(arrival_ns),
        position_(arrival_ns),
        started_(group == nullptr) {}
  // A part of `whole` that can be stopped by itself. It is scheduled as its whole is, which has
  // started.
  struct PartOf {
    const Job& whole;
  };
  explicit Job(PartOf part);
  Job(const Job&) = delete;

  Pool& pool() const { return pool_; }
  const JobGroup* group() const { return group_; }
  int priority() const { return priority_; }
  int64_t arrival_ns() const { return arrival_ns_; }

  // Set by Pool::Stop. Its actors still fire, and should then skip their work.
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }
  const std::atomic<bool>& stopped_flag() const { return stopped_; }
  // Until this is true, what a firing makes ready stays with that firing's thread.
  bool has_spread() const { return has_spread_.load(std::memory_order_relaxed); }

  // How long jobs like this one compute, or 0 if that is not known. Its group is charged that much
  // when it starts. Set it before the first activation is published.
  void set_expected_ns(int64_t ns) { expected_ns_ = ns; }
  // Which of its firings and loops a worker may share with others.
  enum class Sharing : uint8_t { kAll, kOnlyLong, kNone };
  // Set it while only one of its activations exists.
  void set_sharing(Sharing sharing) { sharing_ = sharing; }
  // Counts the time during which some activation is parked, from 0. Nothing may be parked now.
  void StartTimingWaits() { times_waits_ = true; }
  int64_t parked_ns() const { return parked_ns_; }
  // Adds the waits of a part that has ended. Those that overlapped count twice.
  void CountWaitsOf(const Job& part);

  // The order in a run queue.
  bool Precedes(const Job& other) const {
    return priority_ != other.priority_ ? priority_ > other.priority_ : position_ < other.position_;
  }

 private:
  friend class JobGroup;
  friend class Pool;
  friend class ReadyQueues;
  friend class RunQueue;
  friend class Waiter;
  friend class Worker;

  Activation& Unpark(Waiter& waiter);  // Needs the mutex.
  ActivationList UnparkAll();

  Pool& pool_;
  JobGroup* const group_;
  const int priority_;
  const int64_t arrival_ns_;
  int64_t expected_ns_ = 0;
  Sharing sharing_ = Sharing::kAll;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> has_spread_ = false;  // Set by a worker, before it publishes.
  // When it first noticed others waiting, since it last let them by; or 0.
  std::atomic<int64_t> slice_start_ns_ = 0;
  std::atomic<int64_t> sliced_ns_ = 0;  // The sum of the time slices that it has used up.
  // For Pool::Run: null, then perhaps the event that the caller sleeps on, and last a mark that
  // the job has finished.
  std::atomic<Event*> caller_ = nullptr;

  // The run queue that holds its ready activations, if it has any. That queue's mutex guards the
  // four fields after it.
  std::atomic<RunQueue*> queue_ = nullptr;
  ActivationList ready_;
  HeapLinks<Job> links_;
  int64_t position_;  // Its arrival, or when it last went to the back of its group.
  bool started_;

  SpinThenBlockMutex mutex_;  // Guards the rest.
  IntrusiveList<Waiter, &Waiter::links_> parked_;
  bool times_waits_ = false;
  int64_t parked_ns_ = 0;
};

// The jobs of one executor. Within a priority, groups share the cores equally, however many jobs
// each has queued. It must outlive its jobs.
class JobGroup {
 public:
  explicit JobGroup(const Pool& pool);

 private:
  friend class RunQueue;

  // The group in one run queue, whose mutex guards it.
  struct alignas(kCacheLine) Share {
    bool Precedes(const Share& other) const;

    IntrusiveHeap<Job, &Job::links_> jobs;  // Those that have not started.
    HeapLinks<Share> links;
    int64_t virtual_ns = 0;  // The service that it has had, on the queue's virtual clock.
    PrefetchGap gap;
  };

  std::vector<Share> shares_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_JOB_H_
