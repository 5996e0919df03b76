#include "executor/request/submitted_request.h"

#include <algorithm>
#include <list>
#include <utility>
#include <vector>

#include "actor/base/clock.h"
#include "executor/scope/blocked_wait.h"
#include "executor/scope/outbox.h"
#include "graph/base/guarded.h"

namespace troupe {
namespace {

void Invoke(Executor::AnyCallback&& callback, absl::StatusOr<Outputs> result) {
  try {
    if (callback) std::move(callback)(std::move(result));
  } catch (...) {  // There is nobody to tell.
  }
}

// For when there is no engine to put a callback off with. One that submits again is answered once
// it has returned, so that retries cannot overflow the stack.
void InvokeWithoutEngine(Executor::AnyCallback&& callback, const absl::Status& status) {
  using Refusals = std::list<std::pair<Executor::AnyCallback, absl::Status>>;
  static thread_local Refusals* pending = nullptr;
  if (pending != nullptr) {
    const auto defer = [&] { pending->emplace_back(nullptr, status).first = std::move(callback); };
    if (!Guarded(defer).ok()) Invoke(std::move(callback), status);
    return;
  }
  Refusals later;
  pending = &later;
  Invoke(std::move(callback), status);
  for (; !later.empty(); later.pop_front())
    Invoke(std::move(later.front().first), later.front().second);
  pending = nullptr;
}

}  // namespace

Request SubmittedRequest::Submit(std::shared_ptr<ExecutorVersion> version, Inputs&& inputs,
                                 RunOptions&& options, Executor::AnyCallback&& done,
                                 FindStream find_stream, bool keeps_partials) {
  std::shared_ptr<SubmittedRequest> request;
  const absl::Status status = Guarded([&] {
    if (!version) return EngineCore::InheritedError();
    request = std::make_shared<SubmittedRequest>(std::move(version), std::move(options),
                                                 done ? Reply::kByCallback : Reply::kNever);
    if (std::shared_ptr<StreamOrder> order = find_stream()) request->SetStream(std::move(order));
    return request->SetInputs(std::move(inputs));
  });
  if (!request) {
    if (version) version->engine.admission.Count(version->executor->account, Outcome::kFailed);
    InvokeWithoutEngine(std::move(done), status);
    return Request(status);
  }
  request->callback_ = std::move(done);
  request->self_ = request;
  if (request->Open(status, keeps_partials)) {
    request->Publish();
  } else {
    request->EndEarly();
  }
  return Request(std::move(request));
}

// Cleaners end them. If this thread did, one callback could not wait for another.
void SubmittedRequest::CloseStream(StreamOrder& order) {
  const absl::Status cancelled = absl::CancelledError("the stream was closed");
  std::vector<std::shared_ptr<SubmittedRequest>> unstarted;
  order.Close([&](RequestScope& member) {
    auto& request = static_cast<RequestCore&>(member);
    const bool was_live = !request.stopped();
    if (!request.StopUnlessStarted(cancelled)) return request.Stop(cancelled);
    if (!request.is_submitted() || !was_live) return;
    Guarded([&] {
      unstarted.push_back(static_cast<SubmittedRequest&>(request).shared_from_this());
    }).IgnoreError();
  });
  for (const std::shared_ptr<SubmittedRequest>& request : unstarted) request->Wait();
}

SubmittedRequest::SubmittedRequest(std::shared_ptr<ExecutorVersion>&& version, RunOptions&& options,
                                   Reply reply)
    : OwnedOptions{std::move(options)},
      RequestCore(*version, owned_options, reply),
      owned_version_(std::move(version)) {}

void SubmittedRequest::Cancel() {
  if (done()) return;
  RequestCore::Cancel(Guarded([] { return absl::CancelledError("the request was cancelled"); }));
}

void SubmittedRequest::Wait(int64_t until_ns, Outbox* readable) {
  const auto is_own = [&](const UserCodeFrame& frame) { return &frame.request.whole() == this; };
  if (done() || UserCodeFrame::Any(is_own)) return;
  actor::Sleeper sleeper;
  std::unique_lock lock(waiting_mutex_);
  if (done()) return;
  // Until the request is done, its hold keeps the engine alive.
  const std::shared_ptr<EngineCore> kept = engine().shared_from_this();
  sleepers_.PushBack(sleeper);
  lock.unlock();

  if (stream() != nullptr) BlockedWait::LetStreamGoOn(stream()->order());
  BlockedWait wait(*this);
  const actor::BlockingScope blocking;
  if (readable != nullptr) readable->SignalWhenReadable(&sleeper.event);
  kept->pool().SleepWhile(
      sleeper.event, [&] { return wait.Check(); }, until_ns);
  if (readable != nullptr) readable->SignalWhenReadable(nullptr);
  const std::lock_guard again(waiting_mutex_);
  if (!done()) sleepers_.Remove(sleeper);
}

absl::Status SubmittedRequest::outcome() const {
  if (done_.load(std::memory_order_acquire)) return status();
  return fork_marker_.is_inherited() ? EngineCore::InheritedError() : absl::OkStatus();
}

void SubmittedRequest::OnEnd(actor::Worker* worker, AdmissionControl::Hold hold) {
  using Kind = UserCodeFrame::Kind;
  const std::shared_ptr<SubmittedRequest> self = std::move(self_);
  if (worker != nullptr) {
    worker->RunCallback([&] { CallBack(Kind::kCallback); });
  } else {
    CallBack(hold ? Kind::kInlineCallback : Kind::kRefusal);
  }
  const std::lock_guard lock(waiting_mutex_);
  done_.store(true, std::memory_order_release);
  sleepers_.WakeAll();
}

// Users' destructors run here too, and may call the engine or destroy it.
void SubmittedRequest::CallBack(UserCodeFrame::Kind kind) {
  const UserCodeFrame frame(*this, kind);
  DropInputs();
  if (kind == UserCodeFrame::Kind::kRefusal && engine().admission.is_closed()) {
    InvokeWithoutEngine(std::move(callback_), status());
  } else {
    Invoke(std::move(callback_), TakeOutputs());
  }
  LeaveStream();
  owned_options = {};
  owned_version_.reset();
}

}  // namespace troupe
