#include "actor/worker.h"

#include <algorithm>
#include <utility>

#include "actor/base/clock.h"
#include "actor/base/interrupt_check.h"
#include "actor/job.h"
#include "actor/pool.h"

namespace troupe::actor {
namespace {

// How long a job that loops keeps a thread that others wait for.
constexpr int64_t kTimeSlice = kMillisecond;
constexpr int64_t kLongestCharge = 4 * kTimeSlice;
// Jobs of one group go in order of arrival, since alternating would only make them all late and
// hold more memory. So a job goes to the back of its group only when it has run for twice as long
// as was expected, or for this long.
constexpr int64_t kLongestPrecedence = 50 * kMillisecond;

// So much work pays for moving its data between any two cores.
constexpr double kAlwaysWorthSharingNs = 50'000;

constinit thread_local Worker* innermost_worker = nullptr;

}  // namespace

Worker* Worker::Current() {
  Worker* const worker = innermost_worker;
  return worker != nullptr && !worker->is_blocked_ ? worker : nullptr;
}

Worker* Worker::Current(const Pool& pool) {
  Worker* const worker = Current();
  return worker != nullptr && &worker->pool_ == &pool ? worker : nullptr;
}

bool Worker::IsInside(const Pool& pool) {
  const Worker* worker = innermost_worker;
  while (worker != nullptr && &worker->pool_ != &pool) worker = worker->outer_;
  return worker != nullptr;
}

Worker::Worker(Pool& pool, int permit, Job* caller_of)
    : pool_(pool), caller_of_(caller_of), outer_(std::exchange(innermost_worker, this)) {
  set_permit(permit);
}

Worker::~Worker() { innermost_worker = outer_; }

void Worker::set_permit(int permit) {
  permit_ = permit;
  if (permit != kNoPermit) pool_.permits_.NoteHolder(permit);
}

void Worker::Work(ActivationList activations) {
  job_ = activations.front().job;
  unshared_ns_ = 0;
  yield_ = {};
  yield_rank_ = pool_.is_simulated_ ? RunQueue::kEmptyRank
                                    : RunQueue::RankOf(job_->priority(), /*started=*/true) + 1;
  local_.Append(std::move(activations));
  const RunQueue& shared = pool_.queues_.shared();
  for (Activation* current = &local_.PopFront();;) {
    Poll();  // It may block, as a firing may.
    if (!local_.empty() && current->cost_ns >= kHandOffNs) ShareBefore(*current);
    current->actor->Fire(*current, *this);
    // The job may be gone as soon as this worker has none of its activations.
    if (next_ == nullptr && local_.empty()) return;
    if (shared.top_rank() >= yield_rank_ && MustYield()) [[unlikely]]
      return PublishAll();
    current = next_ != nullptr ? std::exchange(next_, nullptr) : &local_.PopFront();
  }
}

// A job that has stopped takes no time, and its end frees memory, so it makes way for nobody.
bool Worker::MustYield() {
  pool_.Checkpoint();
  return !job_->stopped() &&
         (yield_.used_ns > 0 ||
          pool_.queues_.shared().top_rank() > RunQueue::RankOf(job_->priority(), /*started=*/true));
}

bool Worker::YieldIfSliceIsOver() {
  if (!pool_.queues_.MayHaveWaiting()) return false;
  const int64_t now = pool_.Now();
  int64_t start = job_->slice_start_ns_.load(std::memory_order_relaxed);
  if (start != 0 && now - start < kTimeSlice) return false;
  if (!job_->slice_start_ns_.compare_exchange_strong(start, now) || start == 0) return false;
  if (!pool_.queues_.HasWaiting()) return false;
  // The job may have been parked for most of that time, or have had nobody waiting behind it.
  const int64_t slice = std::min(now - start, kLongestCharge);
  const int64_t used = job_->sliced_ns_.fetch_add(slice) + slice;
  const bool loses_place = used >= std::min(2 * job_->expected_ns_, kLongestPrecedence);
  yield_ = {.used_ns = slice, .position = loses_place ? NowNs() : 0};
  yield_rank_ = RunQueue::kEmptyRank;
  return true;
}

// A cleaner must not compute for a job that has not stopped.
void Worker::SwitchTo(Activation& activation) {
  if (permit_ == kNoPermit) return void(pool_.Publish(ActivationList(activation)));
  PublishAll();
  job_ = activation.job;
  next_ = &activation;
}

bool Worker::IsAlone() const {
  return next_ == nullptr && local_.empty() && !pool_.queues_.HasWaiting() &&
         !pool_.permits_.AnyWorking(/*except=*/permit_);
}

// A signal's handler is users' code, and may wait for a thread that needs this one's permit.
void Worker::PollIfDue() {
  if (InterruptCheck::IsDue()) RunCallbackAndGoOn(*poll_);
}

bool Worker::MayShare(bool is_long) const {
  return job_->sharing_ == Job::Sharing::kAll ||
         (is_long && job_->sharing_ == Job::Sharing::kOnlyLong);
}

void Worker::ShareBefore(const Activation& next) {
  if (job_->stopped() || permit_ == kNoPermit) return;
  if (!MayShare(next.may_block || next.cost_ns >= kAlwaysWorthSharingNs)) return;
  if (next.cost_ns >= kWakeNs) {
    // Behind a long firing the list would be stranded, should a core come free meanwhile.
    Publish(std::move(local_), /*is_optional=*/!next.may_block);
  } else if (CanBeHelped(static_cast<double>(next.cost_ns) * static_cast<double>(local_.size()))) {
    Publish(local_.TakeFront((local_.size() + 1) / 2), /*is_optional=*/true);
  }
}

void Worker::Publish(ActivationList activations, bool is_optional) {
  job_->has_spread_.store(true, std::memory_order_relaxed);
  pool_.Push(std::move(activations), permit_,
             is_optional ? Pool::Need::kOptional : Pool::Need::kRequired);
}

void Worker::PublishAll() {
  if (next_ != nullptr) local_.PushBack(*std::exchange(next_, nullptr));
  if (local_.empty()) return;
  if (yield_.used_ns == 0) return Publish(std::move(local_), /*is_optional=*/false);
  job_->has_spread_.store(true, std::memory_order_relaxed);
  job_->slice_start_ns_.store(0, std::memory_order_relaxed);
  const RunQueue::Yield yield = std::exchange(yield_, {});
  if (permit_ != kNoPermit) pool_.queues_.OweLocalQueue(permit_, yield.used_ns);
  pool_.Push(std::move(local_), kNoPermit, Pool::Need::kRequired, &yield);
}

bool Worker::CanBeHelped(double work_ns) {
  if (!MayShare(work_ns >= kAlwaysWorthSharingNs)) return false;
  if (pool_.HasAwakeHelper()) return !pool_.HasQueuedWork(permit_);
  if ((unshared_ns_ += work_ns) < kWakeNs) return false;
  if (pool_.MayWakeHelper(permit_)) return true;
  unshared_ns_ = 0;
  return false;
}

void Worker::RunCallback(absl::FunctionRef<void()> callback) {
  BeginCallback();
  callback();
  EndCallback();
}

void Worker::RunCallbackAndGoOn(absl::FunctionRef<void()> callback) {
  const bool had_permit = permit_ != kNoPermit;
  RunCallback(callback);
  if (!had_permit || permit_ != kNoPermit) return;
  PublishAll();
  set_permit(pool_.Reacquire(*job_));
}

void Worker::BeginCallback() {
  if (permit_ != kNoPermit) callback_mark_ = pool_.permits_.BeginCallback(permit_);
}

void Worker::EndCallback() {
  const uint64_t mark = std::exchange(callback_mark_, 0);
  if (mark != 0 && !pool_.permits_.EndCallback(permit_, mark)) permit_ = kNoPermit;
}

BlockingScope::BlockingScope(const Pool* keeper) {
  if (worker_ == nullptr) return;
  was_in_callback_ = worker_->callback_mark_ != 0;
  worker_->EndCallback();
  worker_->PublishAll();
  worker_->is_blocked_ = true;
  permit_ = std::exchange(worker_->permit_, kNoPermit);
  needs_permit_ = permit_ != kNoPermit;
  if (needs_permit_ && &worker_->pool_ != keeper)
    worker_->pool_.Release(std::exchange(permit_, kNoPermit));
}

// The job is alive, since it is the one whose firing or callback blocked.
BlockingScope::~BlockingScope() {
  if (worker_ == nullptr) return;
  if (needs_permit_ && permit_ == kNoPermit) permit_ = worker_->pool_.Reacquire(*worker_->job_);
  worker_->set_permit(permit_);
  worker_->is_blocked_ = false;
  if (was_in_callback_) worker_->BeginCallback();
}

}  // namespace troupe::actor
