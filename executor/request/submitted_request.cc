#include "executor/request/submitted_request.h"

#include <list>
#include <utility>

#include "executor/engine/executor_version.h"
#include "graph/base/guarded.h"

namespace troupe {
namespace {

// Marks the thread while a request that was admitted calls back.
class CallbackScope {
 public:
  explicit CallbackScope(const EngineCore& engine) : engine_(engine) { innermost = this; }
  ~CallbackScope() { innermost = outer_; }

  // Null if there is none.
  static const CallbackScope* Innermost(const EngineCore& engine) {
    const CallbackScope* scope = innermost;
    while (scope != nullptr && &scope->engine_ != &engine) scope = scope->outer_;
    return scope;
  }

  // False within the firings of a Run that the callback makes.
  bool is_running() const { return actor::Worker::Current(engine_.pool) == worker_; }

 private:
  static inline thread_local const CallbackScope* innermost = nullptr;

  const EngineCore& engine_;
  const actor::Worker* const worker_ = actor::Worker::Current(engine_.pool);
  const CallbackScope* const outer_ = innermost;
};

void CallBack(Executor::Callback callback, absl::StatusOr<Outputs> result) {
  try {
    if (callback) std::exchange(callback, nullptr)(std::move(result));
  } catch (...) {  // There is nobody to tell.
  }
}

// Refusals that this thread has yet to report; null unless it is reporting one.
using Refusals = std::list<std::pair<Executor::Callback, absl::Status>>;
thread_local Refusals* later_refusals = nullptr;

// One that a refusal's callback brings about waits for that to return, so that retries cannot
// overflow the stack.
void CallBackRefused(Executor::Callback callback, const absl::Status& status) {
  if (later_refusals != nullptr) {
    const auto defer = [&] {
      later_refusals->emplace_back(nullptr, status).first = std::move(callback);
    };
    if (!Guarded(defer).ok()) CallBack(std::move(callback), status);
    return;
  }
  Refusals later;
  later_refusals = &later;
  CallBack(std::move(callback), status);
  for (; !later.empty(); later.pop_front())
    CallBack(std::move(later.front().first), later.front().second);
  later_refusals = nullptr;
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
  if (!request) {
    executor->engine->admission.CountUnadmitted(*executor->account, status);
  } else {
    status = request->Open(std::move(status));
    request->callback_ = std::move(done);
    request->self_ = request;
    if (status.ok()) {
      request->Publish();
      return request;
    }
    // A callback that retries would otherwise recurse, and keep a thread from the requests that it
    // waits for.
    if (later_refusals != nullptr && request->RefuseLater(status)) return request;
    done = std::move(request->callback_);
    std::exchange(request, nullptr)->self_.reset();
  }
  CallBackRefused(std::move(done), status);
  return nullptr;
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
    const CallbackScope scope(*engine);
    DropInputs();
    if (was_refused()) {
      CallBackRefused(std::move(callback_), status());
    } else {
      CallBack(std::move(callback_), TakeOutputs());
    }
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

bool IsInCallback(const EngineCore& engine) { return CallbackScope::Innermost(engine) != nullptr; }

bool IsDirectlyInCallback(const EngineCore& engine) {
  const CallbackScope* const scope = CallbackScope::Innermost(engine);
  return scope != nullptr && scope->is_running();
}

}  // namespace troupe
