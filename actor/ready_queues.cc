#include "actor/ready_queues.h"

#include <algorithm>
#include <utility>

#include "actor/base/atomics.h"

namespace troupe::actor {

ReadyQueues::ReadyQueues(const Placement& placement)
    : placement_(placement),
      shared_(RunQueue::Kind::kFair, placement.size()),
      listed_(placement.size()),
      takes_seen_(placement.size(), -1) {
  for (int permit = 0; permit < placement.size(); ++permit) local_.emplace_back(permit);
}

void ReadyQueues::NotePriority(int priority) {
  LowerTo(lowest_recent_priority_, priority);
  LowerTo(lowest_priority_, priority);
}

void ReadyQueues::ForgetOldPriorities() {
  if (const int recent = lowest_recent_priority_.exchange(INT_MAX); recent != INT_MAX)
    lowest_priority_.store(recent);
}

const RunQueue& ReadyQueues::Push(ActivationList activations, int permit,
                                  const RunQueue::Yield* yield) {
  const Job& job = *activations.front().job;
  NotePriority(job.priority());
  const bool is_local =
      permit != kNoPermit && job.priority() <= lowest_priority_.load(std::memory_order_relaxed);
  RunQueue* const preferred = is_local ? &local_[permit].queue : &shared_;
  RunQueue* queue = nullptr;
  do {
    queue = job.queue_.load();
    if (queue == nullptr) queue = job.stopped() ? &stopped_ : preferred;
  } while (!queue->TryPush(activations, yield));
  if (queue->kind() == RunQueue::Kind::kFair && queue != &shared_) listed_.Insert(queue->index());
  return *queue;
}

ActivationList ReadyQueues::Take(int permit) {
  Local& local = local_[permit];
  const int64_t shared_rank = shared_.top_rank();
  const int64_t local_rank = local.queue.top_rank();
  const bool shared_first =
      shared_rank != local_rank ? shared_rank > local_rank : local.owed_ns <= 0;
  RunQueue* queues[] = {&local.queue, &shared_};
  if (shared_first) std::swap(queues[0], queues[1]);
  for (RunQueue* queue : queues) {
    ActivationList work = queue->TakeNext();
    if (work.empty()) continue;
    const int64_t cost_ns = std::max(work.front().job->expected_ns_, RunQueue::kLeastChargeNs);
    local.NoteTurn(/*was_shared=*/queue == &shared_, cost_ns);
    return work;
  }
  return Steal(permit);
}

// Between equals the two queues take turns, so that neither can starve the other. The shared
// queue's turn is as long as the local job before it: while a long job runs, the watchdog moves the
// jobs behind it there, and short ones would otherwise get one start for each long one.
void ReadyQueues::Local::NoteTurn(bool was_shared, int64_t cost_ns) {
  if (!was_shared) {
    owed_ns = std::max<int64_t>(owed_ns, 0) - cost_ns;
    return;
  }
  owed_ns += cost_ns;
  // If another such job would not fit in the turn, the local queue is owed one job, however short.
  if (owed_ns > -cost_ns) owed_ns = 1;
}

// A thief tries the permits that share its cache, then those of its NUMA node, and then all, so
// that work stays near its data.
ActivationList ReadyQueues::Steal(int thief) {
  ActivationList work;
  const Placement::Place& place = placement_[thief];
  for (const Placement::Range range : {place.cache, place.node, {0, placement_.size()}}) {
    listed_.Find(thief, [&](int victim) {
      if (range.Contains(victim)) work.Append(local_[victim].queue.TakeNext());
      return !work.empty();
    });
    if (!work.empty() || placement_.is_flat()) break;
  }
  return work;
}

ActivationList ReadyQueues::TakeStartedOf(Job& job) {
  RunQueue* const queue = job.queue_.load();
  return queue != nullptr ? queue->TakeStartedOf(job) : ActivationList();
}

ActivationList ReadyQueues::Remove(Job& job) {
  RunQueue* const queue = job.queue_.load();
  return queue != nullptr ? queue->Remove(job) : ActivationList();
}

size_t ReadyQueues::CountWaiting(size_t limit) const {
  size_t count = shared_.size();
  if (count < limit)
    listed_.Find(0, [&](int permit) { return (count += local_[permit].queue.size()) >= limit; });
  return count;
}

void ReadyQueues::Unlist(int permit) {
  if (local_[permit].queue.size() > 0 || !listed_.Erase(permit)) return;
  if (local_[permit].queue.size() > 0) listed_.Insert(permit);
}

void ReadyQueues::ShareNeglected() {
  for (size_t permit = 0; permit < local_.size(); ++permit) {
    RunQueue& queue = local_[permit].queue;
    if (queue.size() > 0 && queue.takes() == takes_seen_[permit]) {
      if (ActivationList work = queue.RemoveNext(); !work.empty()) Push(std::move(work), kNoPermit);
    }
    takes_seen_[permit] = queue.size() > 0 ? int64_t{queue.takes()} : -1;
  }
}

}  // namespace troupe::actor
