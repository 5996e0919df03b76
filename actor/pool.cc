#include "actor/pool.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace troupe::actor {
namespace {

// Each thread that arrives wakes more, so the cost of waking many is spread over them all.
constexpr int kLaunchesAtOnce = 2;

}  // namespace

Pool::Pool(int permits, const Topology& topology, std::unique_ptr<Scheduler> scheduler)
    : scheduler_(std::move(scheduler)),
      is_simulated_(scheduler_->is_simulated()),
      pins_threads_(topology.pins_threads),
      placement_(topology, permits),
      cores_(std::min(permits, topology.usable_cpus)),
      loop_width_(std::min<int>(cores_, SharedLoop::kMaxPartitions)),
      permits_(placement_),
      queues_(placement_),
      launcher_(*scheduler_, [this] { RunWorker(); }),
      timer_(permits) {
  for (int permit = 0; permit < permits; ++permit) loops_.emplace_back(loop_width_);
}

void Pool::Shutdown() {
  timer_.Shutdown();
  scheduler_->Stop();
}

bool Pool::Publish(ActivationList activations) {
  const Worker* const worker = Worker::Current(*this);
  return Push(std::move(activations), worker != nullptr ? worker->permit() : kNoPermit);
}

bool Pool::Push(ActivationList activations, int permit, Need need, const RunQueue::Yield* yield) {
  if (&queues_.Push(std::move(activations), permit, yield) == &queues_.stopped())
    return CallCleaner() || StartWatchdog();
  if (need == Need::kOptional) return !HasFreeCore() || Dispatch();
  const bool has_thread = Dispatch();
  return StartWatchdog() || has_thread;
}

void Pool::PublishWhenIdle(Activation& first) {
  ActivationList activations(first);
  if (!queues_.idle().TryPush(activations)) return void(Publish(std::move(activations)));
  Dispatch();
}

void Pool::Expedite(Job& job) {
  if (ActivationList first = queues_.idle().Remove(job); !first.empty()) Publish(std::move(first));
}

ActivationList Pool::Stop(Job& job) {
  job.stopped_.store(true);
  ActivationList activations = job.UnparkAll();
  activations.Append(ReadyQueues::Remove(job));
  return activations;
}

bool Pool::Dispatch() {
  const int pending = launcher_.pending();
  const int most = pending + kLaunchesAtOnce;
  while (true) {
    // In a busy pool this is all that happens, and it reads only lines that do not change.
    const int free = permits_.CountFree(most);
    if (free == 0 && permits_.idle() == 0) return true;
    const auto waiting = static_cast<int>(std::min<size_t>(queues_.CountWaiting(most), most));
    if (waiting == 0) {
      StartIdleJob();
      return true;
    }
    const int watchers = permits_.CountWatchers(waiting);
    if (watchers == 0 && free > 0 && HandPermitToCaller()) continue;
    // A launch that is still pending will see the work: its thread has yet to look.
    int missing = std::min(waiting - watchers, free) - launcher_.pending();
    if (missing <= 0) return true;
    while (missing > 0 && launcher_.Launch()) --missing;
    StartWatchdog();
    return missing == 0;
  }
}

void Pool::Release(int permit) {
  queues_.Unlist(permit);
  permits_.Release(permit);
  if (queues_.HasWaiting() || queues_.idle().size() > 0) Dispatch();
}

void Pool::RunWorker() {
  Worker worker(*this, pins_threads_ ? permits_.TakeFreeCoreFirst() : permits_.TakeFree(), nullptr);
  if (worker.permit() == kNoPermit) return;
  permits_.Unlist(worker.permit());
  LaunchWantedHelpers();
  std::optional<PinnedToCpu> pinned;
  if (pins_threads_) pinned.emplace(placement_[worker.permit()].cpu);
  while (worker.permit() != kNoPermit) {
    Checkpoint();
    if (ActivationList work = queues_.Take(worker.permit()); !work.empty()) {
      DispatchIfSpare();
      worker.Work(std::move(work));
    } else if (Idle(worker) == Waited::kInVain && worker.permit() != kNoPermit) {
      return Release(worker.permit());
    }
  }
}

}  // namespace troupe::actor
