#include "executor/submitted_request.h"

#include <list>
#include <utility>

#include "executor/executor_core.h"

namespace troupe {
namespace {

// Marks the thread while a request that was admitted calls back.
class CallbackScope {
 public:
  CallbackScope(const EngineCore& engine, const actor::Job& request)
      : engine(engine), request(request) {
    innermost = this;
  }
  ~CallbackScope() { innermost = outer; }

  template <class Predicate>
  static bool Any(Predicate predicate) {
    const CallbackScope* scope = innermost;
    while (scope != nullptr && !predicate(*scope)) scope = scope->outer;
    return scope != nullptr;
  }

  const EngineCore& engine;
  const actor::Job& request;

 private:
  static inline thread_local const CallbackScope* innermost = nullptr;
  const CallbackScope* const outer = innermost;
};

void CallBack(Executor::Callback callback, absl::StatusOr<Outputs> result) {
  try {
    if (callback) std::exchange(callback, nullptr)(std::move(result));
  } catch (...) {  // There is nobody to tell.
  }
}

// A callback that submits again and is refused again would otherwise recurse without end.
void CallBackRefused(Executor::Callback callback, const absl::Status& status) {
  using Refusals = std::list<std::pair<Executor::Callback, absl::Status>>;
  static thread_local Refusals* deferred = nullptr;
  const auto defer = [&] {
    deferred->emplace_back(std::move(callback), status);
    return absl::OkStatus();
  };
  if (deferred != nullptr && Guarded(defer).ok()) return;
  Refusals later;
  Refusals* const outer = std::exchange(deferred, &later);
  for (CallBack(std::move(callback), status); !later.empty(); later.pop_front()) {
    CallBack(std::move(later.front().first), later.front().second);
  }
  deferred = outer;
}

}  // namespace

std::shared_ptr<SubmittedRequest> SubmittedRequest::Submit(
    const std::shared_ptr<ExecutorCore>& executor, Inputs inputs, RunOptions options,
    Executor::Callback done, absl::FunctionRef<std::shared_ptr<Sequence>()> find_sequence) {
  std::shared_ptr<SubmittedRequest> request;
  absl::Status status = Guarded([&] {
    request = std::make_shared<SubmittedRequest>(executor, std::move(options));
    request->SetSequence(find_sequence(), request);
    return request->SetInputs(std::move(inputs));
  });
  if (request) {
    status = request->Open(std::move(status));
  } else {
    executor->engine->admission.CountUnadmitted(executor->account, status);
  }
  if (!status.ok()) {
    request.reset();
    CallBackRefused(std::move(done), status);
    return nullptr;
  }
  request->callback_ = std::move(done);
  request->self_ = request;
  request->pool().Publish(actor::ActivationList(request->first_activation()));
  return request;
}

SubmittedRequest::SubmittedRequest(std::shared_ptr<ExecutorCore> executor, RunOptions options)
    : OwnedOptions{std::move(options)},
      RequestCore(*executor, owned_options, Kind::kSubmitted),
      executor_(std::move(executor)) {}

void SubmittedRequest::Wait() {
  std::unique_lock lock(done_mutex_);
  became_done_.wait(lock, [&] { return done_; });
}

bool SubmittedRequest::done() {
  std::lock_guard lock(done_mutex_);
  return done_;
}

void SubmittedRequest::OnEnd() {
  const std::shared_ptr<SubmittedRequest> self = std::move(self_);
  const std::shared_ptr<EngineCore> engine = executor_->engine;
  {
    // A handle may last for long, and must not keep any of the user's things with it.
    const CallbackScope scope(*engine, *this);
    CallBack(std::move(callback_), TakeOutputs());
    LeaveSequence();
    owned_options = {};
    executor_.reset();
  }
  {
    std::lock_guard lock(done_mutex_);
    done_ = true;
  }
  became_done_.notify_all();
  engine->admission.CallbackReturned();
}

bool IsInCallback(const EngineCore& engine) {
  return CallbackScope::Any([&](const CallbackScope& scope) { return &scope.engine == &engine; });
}

bool IsInCallbackOf(const actor::Job& request) {
  return CallbackScope::Any([&](const CallbackScope& scope) { return &scope.request == &request; });
}

}  // namespace troupe
