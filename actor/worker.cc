#include "actor/worker.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "actor/job.h"
#include "actor/pool.h"

namespace troupe::actor {
namespace {

// A loop notices a stop, and a core that has come free, about this often.
constexpr double kSliceNs = 100'000;
// The least work for a thread to join a loop for, or to claim at once.
constexpr double kClaimNs = 1'500;

thread_local Worker* innermost_worker = nullptr;

uint32_t ItemsIn(double ns, double item_ns) {
  return static_cast<uint32_t>(std::clamp(ns / item_ns, 1.0, 1e9));
}

}  // namespace

Worker* Worker::Current(const Pool& pool) {
  Worker* worker = innermost_worker;
  while (worker != nullptr && &worker->pool_ != &pool) worker = worker->outer_;
  return worker;
}

Worker::Worker(Pool& pool, int permit, Job* caller_of)
    : pool_(pool),
      permit_(permit),
      caller_of_(caller_of),
      outer_(std::exchange(innermost_worker, this)) {}

Worker::~Worker() { innermost_worker = outer_; }

void Worker::Work(ActivationList activations) {
  job_ = activations.front().job;
  unshared_ns_ = 0;
  local_.Append(std::move(activations));
  // The job may be gone as soon as this worker has none of its activations.
  const int64_t heeded_rank = leaves_after_ != nullptr ? INT64_MIN : int64_t{job_->priority()} + 1;
  for (Activation* current = &local_.PopFront();;) {
    if (!local_.empty() && current->cost_ns >= kHandOffNs) ShareBefore(current->cost_ns);
    current->actor->Fire(*current, *this);
    if (next_ == nullptr && local_.empty()) return;
    if (pool_.yield_below() >= heeded_rank && MustYield()) [[unlikely]]
      return PublishAll();
    current = next_ != nullptr ? std::exchange(next_, nullptr) : &local_.PopFront();
  }
}

bool Worker::MustYield() const {
  // A nested job's caller cannot turn to anything else.
  const bool pinned = caller_of_ != nullptr && caller_of_->nested();
  return pool_.shuffled() || (!pinned && pool_.yield_below() > job_->rank()) || MayLeave();
}

bool Worker::MayLeave() const {
  return leaves_after_ != nullptr && leaves_after_->finished_.load(std::memory_order_acquire);
}

void Worker::ShareBefore(uint32_t cost_ns) {
  // Behind a long firing the list would be stranded, should a core come free meanwhile.
  if (cost_ns >= kWakeNs) {
    Publish(std::move(local_));
  } else if (CanBeHelped(static_cast<double>(cost_ns) * static_cast<double>(local_.size()))) {
    Publish(local_.TakeFront((local_.size() + 1) / 2));
  }
}

void Worker::Publish(ActivationList activations) {
  job_->has_spread_.store(true, std::memory_order_relaxed);
  pool_.Publish(std::move(activations));
}

void Worker::PublishAll() {
  if (next_ != nullptr) local_.PushBack(*std::exchange(next_, nullptr));
  if (!local_.empty()) Publish(std::move(local_));
}

bool Worker::CanBeHelped(double work_ns) {
  switch (pool_.spare()) {
    case Pool::Spare::kNone:
      return false;
    case Pool::Spare::kAsleep:
      return (unshared_ns_ += work_ns) >= kWakeNs;
    case Pool::Spare::kAwake:
      return true;
  }
  return false;
}

void Worker::ParallelFor(int64_t count, double item_ns,
                         absl::FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0 || job_->stopped()) return;
  item_ns = std::fmax(item_ns, 0.01);
  if (static_cast<double>(count) * item_ns < 2 * kClaimNs && !pool_.shuffled())
    return body(0, count);
  SharedLoop& loop = pool_.loop(permit_);
  const uint32_t slice = ItemsIn(kSliceNs, item_ns);
  for (int64_t first = 0; first < count && !job_->stopped();) {
    const auto left = static_cast<uint32_t>(std::min<int64_t>(count - first, INT32_MAX));
    const double left_ns = left * item_ns;
    const auto lanes = static_cast<uint32_t>(
        std::min<double>(std::min<uint32_t>(pool_.permits(), left), left_ns / kClaimNs));
    uint32_t done = left;
    // A loop within a loop of this thread's stays serial.
    if (lanes > 1 && !loop.is_open() && CanBeHelped(left_ns / 2)) {
      loop.Run({job_, first, left, lanes, ItemsIn(kClaimNs, item_ns), slice}, body, permit_,
               [&] { pool_.CallHelpers(static_cast<int>(lanes) - 1); });
    } else {
      if (pool_.shuffled()) {
        done = 1 + static_cast<uint32_t>(pool_.Choose(left));
      } else if (left / 2 >= slice) {
        done = slice;
      }
      body(first, first + done);
    }
    first += done;
  }
}

}  // namespace troupe::actor
