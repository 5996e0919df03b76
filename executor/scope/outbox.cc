#include "executor/scope/outbox.h"

#include <utility>

#include "actor/base/clock.h"
#include "executor/io/stage_results.h"
#include "executor/scope/user_code_frame.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// What a reader's code counts as working for, since it is no part of the request that woke it.
struct Bystander final : OwnedOptions, RequestScope {
  explicit Bystander(Resources& resources) : RequestScope(resources, owned_options, Identity{}) {}
};

// A borrowed tensor is copied, since the caller may keep it.
absl::Status MakePartial(const std::string& name, OpData& value, Allocator& allocator,
                         Partial& partial) {
  return Guarded([&] {
    partial = {name, std::move(value)};
    return SecureResults({}, absl::MakeSpan(&partial.value, 1),
                         [&](const Tensor& tensor) { return allocator.Copy(tensor); });
  });
}

}  // namespace

Outbox::Outbox(RequestScope& request, bool is_read)
    : Activation{.actor = this, .job = &request, .may_block = true},
      request_(request),
      capacity_(request.options().max_partials),
      calls_back_(request.options().on_partial != nullptr),
      is_listening_(calls_back_ || is_read) {}

bool Outbox::AwaitRoom(actor::QueuedWaiter& waiter, actor::Activation& firing) {
  return emit_nodes_.Pass(waiter, firing, [&] { return is_full(); });
}

absl::Status Outbox::Send(const std::string& name, OpData value, actor::Worker& worker) {
  Partial partial;
  TROUPE_RETURN_IF_ERROR(MakePartial(name, value, *request_.resources().allocator, partial));
  Lock lock(mutex_);
  Push(lock, partial, &worker);
  return absl::OkStatus();
}

// `worker`, if given, is in one of the request's firings.
void Outbox::Push(Lock& lock, Partial& partial, actor::Worker* worker) {
  if (!is_listening_) return;
  queue_.push_back(std::move(partial));
  size_.store(queue_.size());
  if (sleeping_reader_ != nullptr) sleeping_reader_->Signal();
  if (!(calls_back_ || reader_) || std::exchange(is_delivering_, true)) return;
  if (calls_back_ && worker != nullptr) {
    lock.unlock();
    while (DeliverOne(*worker)) continue;
  } else {
    request_.pool().Publish(actor::ActivationList(*this));
  }
}

void Outbox::Fire(actor::Activation& activation, actor::Worker& worker) const {
  static_cast<Outbox&>(activation).Deliver(worker);
}

void Outbox::Deliver(actor::Worker& worker) {
  if (calls_back_) {
    while (DeliverOne(worker)) {
      if (worker.YieldIfSliceIsOver()) return worker.Ready(*this);
    }
    return;
  }
  Bystander bystander(request_.resources());
  Lock lock(mutex_);
  OnceCallback<> reader = std::move(reader_);
  EndDelivery();
  lock.unlock();
  if (!reader) return;
  worker.RunCallback([&] {
    const UserCodeFrame frame(bystander, UserCodeFrame::Kind::kCallback);
    Guarded([&] { std::move(reader)(); }).IgnoreError();
  });
}

// After false, the request may end at any moment, unless this thread is in one of its firings.
bool Outbox::DeliverOne(actor::Worker& worker) {
  Lock lock(mutex_);
  if (queue_.empty()) {
    EndDelivery();
    return false;
  }
  Partial partial = Pop(lock);
  const absl::Status reason = request_.StopReason();
  if (absl::IsCancelled(reason) || absl::IsDeadlineExceeded(reason)) return true;
  absl::Status status;
  worker.RunCallbackAndGoOn([&] {
    const UserCodeFrame frame(request_, UserCodeFrame::Kind::kStage);
    status = Guarded([&] { return request_.options().on_partial(std::move(partial)); });
  });
  if (status.ok()) return true;
  request_.Attempt([&] { return Annotate(status, "on_partial"); });
  StopListening();
  return true;
}

// The end comes back to AwaitDelivery, and so cannot destroy the mutex while it is held.
void Outbox::EndDelivery() {
  is_delivering_ = false;
  if (end_ != nullptr)
    request_.pool().Publish(actor::ActivationList(*std::exchange(end_, nullptr)));
}

bool Outbox::AwaitDelivery(actor::Activation& end) {
  const Lock lock(mutex_);
  if (is_delivering_) end_ = &end;
  return !is_delivering_;
}

std::optional<Partial> Outbox::Take() {
  Lock lock(mutex_);
  if (queue_.empty()) return std::nullopt;
  return Pop(lock);
}

Partial Outbox::Pop(Lock& lock) {
  Partial partial = std::move(queue_.front());
  queue_.pop_front();
  OfferRoom(lock);
  return partial;
}

void Outbox::OfferRoom(Lock& lock) {
  size_.store(queue_.size());
  if (is_full()) return lock.unlock();
  sleeping_senders_.WakeAll();
  Resumptions resumptions = std::exchange(resumptions_, {});
  lock.unlock();
  emit_nodes_.Recheck();
  Resume(std::move(resumptions));
}

void Outbox::Resume(Resumptions resumptions) {
  for (Resumption& resumption : resumptions) {
    if (resumption.resume) Guarded([&] { std::move(resumption.resume)(); }).IgnoreError();
  }
}

void Outbox::WakeSenders() {
  const Lock lock(mutex_);
  sleeping_senders_.WakeAll();
}

void Outbox::SignalWhenReadable(actor::Event* event) {
  const Lock lock(mutex_);
  sleeping_reader_ = event;
  if (event != nullptr && !queue_.empty()) event->Signal();
}

bool Outbox::NotifyWhenReadable(OnceCallback<> reader) {
  const Lock lock(mutex_);
  if (queue_.empty()) std::swap(reader_, reader);
  return queue_.empty();
}

// Users' destructors run without the mutex.
void Outbox::StopListening() {
  Lock lock(mutex_);
  is_listening_ = false;
  const OnceCallback<> dropped = std::move(reader_);
  lock.unlock();
  while (Take()) continue;
}

Outbox::Sender::Sender(RequestScope& scope, std::string name)
    : outbox_(scope.outbox()->shared_from_this()),
      allocator_(scope.resources().allocator),
      name_(std::move(name)),
      scope_(&scope) {}

bool Outbox::Sender::stopped() const {
  if (fork_marker_.is_inherited()) return true;
  const Lock lock(outbox_->mutex_);
  return !is_open();
}

bool Outbox::Sender::Emit(OpData value) {
  if (stopped()) return false;
  Partial partial;
  absl::Status status = MakePartial(name_, value, *allocator_, partial);
  Lock lock(outbox_->mutex_);
  status_.Update(status);
  while (is_open() && outbox_->is_full()) SleepUntilRoom(lock);
  if (!is_open()) return false;
  const bool is_in_firing = UserCodeFrame::FiringRequest() == scope_;
  status = Guarded(
      [&] { outbox_->Push(lock, partial, is_in_firing ? actor::Worker::Current() : nullptr); });
  if (!lock.owns_lock()) lock.lock();
  status_.Update(status);
  return is_open();
}

// Only a thread that works for the pool keeps it alive, and so may sleep in it.
void Outbox::Sender::SleepUntilRoom(Lock& lock) {
  actor::Pool* const pool = actor::Worker::IsInside(scope_->pool()) ? &scope_->pool() : nullptr;
  actor::Sleeper sleeper;
  outbox_->sleeping_senders_.PushBack(sleeper);
  lock.unlock();
  {
    const actor::BlockingScope blocking;
    if (pool != nullptr) {
      pool->Sleep(sleeper.event, actor::kNever);
    } else {
      sleeper.event.WaitUntil(actor::kNever);
    }
  }
  lock.lock();
  outbox_->sleeping_senders_.Remove(sleeper);
}

bool Outbox::Sender::Offer(OpData value, OnceCallback<> resume) {
  if (!stopped()) {
    Partial partial;
    const absl::Status made = MakePartial(name_, value, *allocator_, partial);
    Lock lock(outbox_->mutex_);
    status_.Update(made);
    bool is_full = false;
    status_.Update(Guarded([&] {
      if (is_open()) outbox_->Push(lock, partial, /*worker=*/nullptr);
      is_full = is_open() && outbox_->is_full();
      if (is_full) outbox_->resumptions_.emplace_back() = {this, std::move(resume)};
    }));
    if (status_.ok() && is_full) return false;
    if (is_open()) return true;
  }
  if (resume) Guarded([&] { std::move(resume)(); }).IgnoreError();
  return false;
}

absl::Status Outbox::Sender::Close() {
  Resumptions own;
  Lock lock(outbox_->mutex_);
  scope_ = nullptr;
  outbox_->sleeping_senders_.WakeAll();
  Resumptions& all = outbox_->resumptions_;
  for (auto next = all.begin(); next != all.end();) {
    if (const auto entry = next++; entry->sender == this) own.splice(own.end(), all, entry);
  }
  absl::Status status = status_;
  lock.unlock();
  Resume(std::move(own));
  return status;
}

}  // namespace troupe
