#include "actor/pool.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace troupe::actor {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kRelaxed = std::memory_order_relaxed;

// How long an idle thread stays. Waking it again takes some 35 µs, which a run that is under way
// would pay at its next loop. Between runs it stays only for a caller who comes straight back.
constexpr std::chrono::microseconds kSpinDuringRuns(250);
constexpr std::chrono::microseconds kSpinBetweenRuns(20);
constexpr int kSpinsPerClockReading = 32;

// How often a sleeping caller looks whether the scheduler has let it down.
constexpr std::chrono::milliseconds kFirstStallCheck(8);
constexpr std::chrono::milliseconds kLastStallCheck(128);

void Add(std::atomic<int>& guarded, int amount) {
  guarded.store(guarded.load(kRelaxed) + amount, kRelaxed);
}

}  // namespace

Pool::Pool(int permits, std::unique_ptr<Scheduler> scheduler)
    : scheduler_(std::move(scheduler)),
      shuffled_(scheduler_->decides_order()),
      held_(permits),
      free_(permits) {
  for (int i = 0; i < permits; ++i) permits_.push_back(std::make_unique<Permit>(permits));
}

Pool::~Pool() { Shutdown(); }

void Pool::Help() {
  Lock lock(mutex_);
  if (queue_.size() > 0 && free_.load(kRelaxed) > 0) StandIn(nullptr, std::move(lock));
}

void Pool::StopLaunching() {
  {
    const Lock lock(mutex_);
    launches_ = false;
  }
  while (launchers_.load(std::memory_order_acquire) > 0) std::this_thread::yield();
}

void Pool::Shutdown() {
  if (shut_down_.exchange(true)) return;
  StopLaunching();
  scheduler_->Stop();
}

bool Pool::Publish(ActivationList activations) {
  Job& job = *activations.front().job;
  Lock lock(mutex_);
  queue_.Push(std::move(activations));
  if (job.nested() && job.sleeping_caller_ != nullptr) job.sleeping_caller_->Signal();
  return WakeForQueue(std::move(lock));
}

bool Pool::Run(Activation& first) {
  if (Worker* outer = Worker::Current(*this)) {
    RunNested(first, *outer);
    return true;
  }
  Job& job = *first.job;
  Activation* in_hand = &first;
  for (Lock lock(mutex_); !job.finished_.load(std::memory_order_acquire);) {
    const int permit =
        in_hand != nullptr || !job.ready_.empty() ? TakePermitForCaller(job) : kNoPermit;
    if (permit == kNoPermit) {
      if (in_hand != nullptr && job.stopped()) return false;
      if (in_hand != nullptr) queue_.Push(ActivationList(*std::exchange(in_hand, nullptr)));
      WakeForQueue(std::move(lock));
      lock = Lock(mutex_);
      const bool may_go_on = !shuffled_ && free_.load(kRelaxed) > 0 && queue_.top() == &job;
      if (!may_go_on && !Doze(job, lock)) {
        StandIn(&job, std::move(lock));
        lock = Lock(mutex_);
      }
      continue;
    }
    lock.unlock();
    {
      Worker worker(*this, permit, &job);
      if (in_hand != nullptr) worker.Work(ActivationList(*std::exchange(in_hand, nullptr)));
      if (Serve(worker)) ReturnPermit(permit, Lock(mutex_));
    }
    if (job.finished_.load(std::memory_order_acquire)) break;
    lock.lock();
  }
  return true;
}

void Pool::RunNested(Activation& first, Worker& outer) {
  Job& job = *first.job;
  {
    const Lock lock(mutex_);
    job.nested_ = true;
  }
  outer.PublishAll();
  Worker worker(*this, outer.permit(), &job);
  worker.Work(ActivationList(first));
  while (!job.finished_.load(std::memory_order_acquire)) {
    Serve(worker);
    Lock lock(mutex_);
    if (job.ready_.empty()) Doze(job, lock);
  }
}

bool Pool::Doze(Job& job, Lock& lock) {
  Event event;
  job.sleeping_caller_ = &event;
  bool woken = job.finished_.load(kRelaxed);
  bool stalled = false;
  for (auto timeout = kFirstStallCheck; !woken && !stalled;
       timeout = std::min(2 * timeout, kLastStallCheck)) {
    const uint64_t started_before = drains_started_;
    const bool awaited_a_drain = launched_.load(kRelaxed) > 0;
    lock.unlock();
    woken = scheduler_->Sleep(event, timeout);
    lock.lock();
    stalled = awaited_a_drain && drains_started_ == started_before && free_.load(kRelaxed) > 0 &&
              queue_.size() > 0;
  }
  job.sleeping_caller_ = nullptr;
  return woken;
}

void Pool::StandIn(const Job* awaited, Lock lock) {
  const int permit = TakeFreePermit(/*lowest=*/true);
  lock.unlock();
  Worker worker(*this, permit, nullptr);
  worker.leaves_after_ = awaited;
  while (!worker.MayLeave()) {
    ActivationList work = TakeFor(worker);
    if (work.empty()) break;
    worker.Work(std::move(work));
  }
  ReturnPermit(permit, Lock(mutex_));
}

void Pool::Finish(Job& job) {
  if (const Worker* worker = Worker::Current(*this);
      worker != nullptr && worker->caller_of_ == &job) {
    return job.finished_.store(true, kRelaxed);
  }
  const Lock lock(mutex_);
  if (job.sleeping_caller_ != nullptr) job.sleeping_caller_->Signal();
  job.finished_.store(true, std::memory_order_release);
}

bool Pool::Stop(Activation& first) {
  Job& job = *first.job;
  Lock lock(mutex_);
  ActivationList ready = queue_.TakeAll(job);
  job.stopped_.store(true, kRelaxed);
  const bool withdrawn = !ready.empty() && &ready.front() == &first;
  if (withdrawn) ready.PopFront();
  queue_.Push(std::move(ready));
  WakeForQueue(std::move(lock));  // In case the scheduler had no thread for it before.
  return withdrawn;
}

Pool::Spare Pool::spare() const {
  if (queue_.size() > 0 || shuffled_) return Spare::kNone;
  if (idle_.load(kRelaxed) > 0 || launched_.load(kRelaxed) > 0) return Spare::kAwake;
  return free_.load(kRelaxed) > 0 ? Spare::kAsleep : Spare::kNone;
}

void Pool::CallHelpers(int wanted) {
  const auto missing = [&] {
    return std::min(wanted - idle_.load(kRelaxed), free_.load(kRelaxed)) - launched_.load(kRelaxed);
  };
  if (missing() <= 0) return;
  Lock lock(mutex_);
  const int tasks = missing();
  Launch(tasks, std::move(lock));
}

void Pool::Drain() {
  Lock lock(mutex_);
  Add(launched_, -1);
  ++drains_started_;
  const int permit = TakeFreePermit(/*lowest=*/false);
  if (permit == kNoPermit) return;
  lock.unlock();
  Worker worker(*this, permit, nullptr);
  if (Serve(worker)) ReturnPermit(permit, Lock(mutex_));
}

bool Pool::Serve(Worker& worker) {
  const Job* const only = worker.caller_of_;
  while (only == nullptr || !only->finished_.load(std::memory_order_acquire)) {
    if (ActivationList work = TakeFor(worker); !work.empty()) {
      worker.Work(std::move(work));
      if (shuffled_) break;
      continue;
    }
    // A caller makes way for work that it will not do itself.
    if (shuffled_ || (only != nullptr && !only->nested() && queue_.size() > 0)) break;
    if (const Waited waited = Idle(worker); waited != Waited::kWork)
      return waited != Waited::kLostPermit;
  }
  return true;
}

ActivationList Pool::TakeFor(const Worker& worker) {
  if (queue_.size() == 0) return {};
  Lock lock(mutex_);
  Job* const only = worker.caller_of_;
  if (shuffled_) return TakeAtRandom(only);
  Job* const job = only != nullptr ? only : queue_.top();
  if (job == nullptr || job->ready_.empty() || (!job->nested() && queue_.top_rank() > job->rank()))
    return {};
  // Behind a long firing, the rest would only be published again.
  ActivationList taken =
      job->ready_.front().cost_ns >= kWakeNs ? queue_.Take(*job, 1) : queue_.TakeAll(*job);
  WakeForQueue(std::move(lock));
  return taken;
}

ActivationList Pool::TakeAtRandom(Job* only) {
  std::vector<Activation*> all;
  while (Job* const job = only == nullptr ? queue_.top() : only->ready_.empty() ? nullptr : only) {
    all.push_back(&queue_.Take(*job, 1).front());
  }
  if (all.empty()) return {};
  std::swap(all[Choose(all.size())], all.back());
  for (size_t i = 0; i + 1 < all.size(); ++i) queue_.Push(ActivationList(*all[i]));
  return ActivationList(*all.back());
}

Pool::Waited Pool::Idle(Worker& worker) {
  const Job* const only = worker.caller_of_;
  // The firing around a nested job still needs the permit, and no other job's work will do.
  const bool pinned = only != nullptr && only->nested();
  const auto has_work = [&] {
    if (only != nullptr && only->finished_.load(kRelaxed)) return true;
    return pinned ? only->queued_.load(kRelaxed) : queue_.size() > 0;
  };
  std::atomic<const Worker*>& watcher = permits_[worker.permit()]->watcher;
  const auto watch = [&] { watcher.store(pinned ? nullptr : &worker); };
  const auto stop_watching = [&] {
    const Worker* self = &worker;
    return pinned || watcher.compare_exchange_strong(self, nullptr);
  };

  idle_.fetch_add(1, kRelaxed);
  watch();
  Waited waited = Waited::kWork;
  Clock::time_point since;
  for (int spins = 1; !has_work(); ++spins) {
    if (SharedLoop* const loop = LoopToHelp(only)) {
      if (!stop_watching()) return Waited::kLostPermit;
      // A publisher that counted on this watcher is seen here, since both sides are sequentially
      // consistent.
      loop->Help(
          worker.permit(), [&] { return !has_work(); }, worker.job_);
      watch();
      spins = 0;
    } else if (spins % kSpinsPerClockReading != 0) {
      Pause();
    } else if (spins == kSpinsPerClockReading) {
      since = Clock::now();
    } else {
      const bool runs_active = free_.load(kRelaxed) + idle_.load(kRelaxed) < permits();
      const bool displaced = !pinned && watcher.load(kRelaxed) != &worker;
      if (displaced || Clock::now() - since > (runs_active ? kSpinDuringRuns : kSpinBetweenRuns)) {
        waited = Waited::kNothing;
        break;
      }
    }
  }
  if (!stop_watching()) return Waited::kLostPermit;
  idle_.fetch_sub(1, kRelaxed);
  return waited;
}

SharedLoop* Pool::LoopToHelp(const Job* only) {
  for (const std::unique_ptr<Permit>& permit : permits_) {
    const Job* const job = permit->loop.job();
    if (job != nullptr && (only == nullptr || job == only) && permit->loop.HasItems())
      return &permit->loop;
  }
  return nullptr;
}

// Callers take from one end and drain tasks from the other, so that each thread tends to get the
// permit, and with it the lane and the scratch memory, that it had before.
int Pool::TakeFreePermit(bool lowest) {
  if (free_.load(kRelaxed) == 0) return kNoPermit;
  int permit = lowest ? 0 : permits() - 1;
  while (held_[permit] != 0) permit += lowest ? 1 : -1;
  held_[permit] = 1;
  Add(free_, -1);
  return permit;
}

int Pool::TakePermitForCaller(const Job& job) {
  if (shuffled_ || (queue_.top() != nullptr && queue_.top()->Precedes(job))) return kNoPermit;
  if (const int permit = TakeFreePermit(/*lowest=*/true); permit != kNoPermit) return permit;
  // A watcher is there for the queue, if anything is in it.
  for (int permit = 0; permit < permits() && queue_.size() == 0; ++permit) {
    std::atomic<const Worker*>& watcher = permits_[permit]->watcher;
    if (watcher.load(kRelaxed) != nullptr && watcher.exchange(nullptr) != nullptr) {
      idle_.fetch_sub(1, kRelaxed);
      return permit;
    }
  }
  return kNoPermit;
}

void Pool::ReturnPermit(int permit, Lock lock) {
  held_[permit] = 0;
  Add(free_, 1);
  WakeForQueue(std::move(lock));
}

bool Pool::WakeForQueue(Lock lock) {
  if (queue_.top() == nullptr || free_.load(kRelaxed) == 0) return true;
  // It may be quicker than the scheduler's threads, or be one of them.
  if (Event* const caller = queue_.top()->sleeping_caller_; caller != nullptr && !shuffled_)
    caller->Signal();
  const int launched = launched_.load(kRelaxed);
  int unserved = static_cast<int>(std::min<size_t>(queue_.size(), permits())) - launched;
  const int available = free_.load(kRelaxed) - launched;
  if (unserved <= 0 || available <= 0) return true;
  for (const std::unique_ptr<Permit>& permit : permits_)
    unserved -= permit->watcher.load() != nullptr ? 1 : 0;
  return Launch(std::min(unserved, available), std::move(lock));
}

bool Pool::Launch(int tasks, Lock lock) {
  if (tasks <= 0 || !launches_) return true;
  Add(launched_, tasks);
  launchers_.fetch_add(1, kRelaxed);
  lock.unlock();
  try {
    for (; tasks > 0; --tasks) scheduler_->Launch(drain_);
  } catch (...) {
    const Lock again(mutex_);
    Add(launched_, -tasks);
  }
  launchers_.fetch_sub(1, std::memory_order_release);
  return tasks == 0;
}

}  // namespace troupe::actor
