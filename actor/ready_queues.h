#ifndef TROUPE_ACTOR_READY_QUEUES_H_
#define TROUPE_ACTOR_READY_QUEUES_H_

#include <atomic>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "actor/actor.h"
#include "actor/base/index_set.h"
#include "actor/job.h"
#include "actor/run_queue.h"
#include "actor/threads/topology.h"

namespace troupe::actor {

// All the run queues of a pool, and the rules for which one an activation goes to and comes from.
//
//   local    One for each permit, for what its holder publishes. In a busy pool nobody else touches
//            it; a thread with nothing to do steals from it.
//   shared   For what other threads publish, and for jobs more urgent than the rest. Workers look
//            at its rank between firings, which is how priorities act.
//   stopped  For jobs that have stopped. Draining them takes no permit.
//   idle     For jobs that should start only when the pool has nothing else to do.
//
// Any thread may call any method, except where noted.
class ReadyQueues {
 public:
  static int NumFairQueues(int permits) { return permits + 1; }

  // It keeps the reference.
  explicit ReadyQueues(const Placement& placement);

  RunQueue& shared() { return shared_; }
  const RunQueue& shared() const { return shared_; }
  RunQueue& stopped() { return stopped_; }
  RunQueue& idle() { return idle_; }

  // Only jobs of the lowest priority that is in use may stay in local queues, so every job's
  // priority must be noted before it runs.
  void NotePriority(int priority);
  // For the watchdog: forgets the priorities that have not been noted since the last call. Should a
  // job of one still be running, ShareNeglected brings more urgent work to its notice.
  void ForgetOldPriorities();

  // Queues `activations`, all of one job, for the holder of `permit` or, if that is kNoPermit, for
  // anybody. Returns the queue that they went to.
  const RunQueue& Push(ActivationList activations, int permit,
                       const RunQueue::Yield* yield = nullptr);

  // The next work for the holder of `permit`, who alone may call it.
  ActivationList Take(int permit);
  // By the holder of `permit`, when a job has used up a time slice and goes to the shared queue.
  // The local queue then gets as much time, however short its jobs are.
  void OweLocalQueue(int permit, int64_t ns) { local_[permit].owed_ns = ns; }
  // The job's activations, from whichever queue has them.
  static ActivationList TakeStartedOf(Job& job);
  static ActivationList Remove(Job& job);

  // The activations that wait for a permit, counting no further than `limit` needs.
  size_t CountWaiting(size_t limit) const;
  bool HasWaiting() const { return CountWaiting(1) > 0; }
  // A cheaper test, which reads no other permit's lines, and may say yes when nothing waits.
  bool MayHaveWaiting() const {
    return shared_.top_rank() != RunQueue::kEmptyRank || !listed_.empty();
  }
  size_t LocalSize(int permit) const { return local_[permit].queue.size(); }

  // By the holder of `permit`, when it stops taking work. The caller must look for work afterwards,
  // since another thread's search may have passed over the queue meanwhile.
  void Unlist(int permit);

  // For the watchdog. If a permit's holder has taken nothing from its queue since the last call, it
  // is in a long firing, so the next job there moves to the shared queue.
  void ShareNeglected();

 private:
  struct Local {
    explicit Local(int index) : queue(RunQueue::Kind::kFair, index) {}
    void NoteTurn(bool was_shared, int64_t cost_ns);

    RunQueue queue;
    // For the holder: the time that this queue is owed. If negative, it owes the shared queue.
    alignas(kCacheLine) int64_t owed_ns = 0;
    PrefetchGap gap = {};
  };

  ActivationList Steal(int thief);

  const Placement& placement_;
  std::deque<Local> local_;
  RunQueue shared_;
  RunQueue stopped_{RunQueue::Kind::kStopped};
  RunQueue idle_{RunQueue::Kind::kPlain};
  // The local queues that may have work. A queue stays listed while its permit is busy, so that
  // filling and emptying it writes nothing here.
  IndexSet listed_;
  alignas(kCacheLine) std::atomic<int> lowest_priority_ = INT_MAX;
  std::atomic<int> lowest_recent_priority_ = INT_MAX;
  std::vector<int64_t> takes_seen_;  // By the watchdog; -1 if the queue was empty.
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_READY_QUEUES_H_
