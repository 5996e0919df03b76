// The actor of a user's stage.
#include <memory>
#include <utility>
#include <vector>

#include "executor/actors/actors.h"
#include "executor/actors/pending_stage.h"
#include "executor/io/stage_results.h"
#include "executor/run/firing.h"
#include "executor/run/firing_context.h"
#include "executor/scope/outbox.h"
#include "executor/scope/user_code_frame.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "graph/ir/user_code.h"

namespace troupe {
namespace {

// Of a stage that is limited, is asynchronous or emits.
struct WaitingStage final : FiringState {
  StageLimits::Visitor at_limits;
  // These are null between firings.
  std::shared_ptr<PendingStage> pending;
  std::shared_ptr<Outbox::Sender> sender;
};

class StageContext : public FiringContext {
 public:
  explicit StageContext(Firing& firing) : FiringContext(firing, nullptr) {}

  std::shared_ptr<internal::Outlet> OpenOutlet() final {
    auto& sender = static_cast<WaitingStage&>(*firing_.state).sender;
    const std::string& name = firing_.step.actor->node().name;
    if (!sender) sender = std::make_shared<Outbox::Sender>(firing_.context.request(), name);
    return sender;
  }
};

class SuspendingContext final : public StageContext {
 public:
  SuspendingContext(Firing& firing, absl::Span<OpData* const> inputs,
                    std::shared_ptr<PendingStage> pending, bool& promise_was_made)
      : StageContext(firing), pending_(std::move(pending)), promise_was_made_(promise_was_made) {
    inputs_ = inputs;
  }

  std::shared_ptr<internal::Suspension> Suspend() override {
    promise_was_made_ = true;
    return pending_;
  }

 private:
  std::shared_ptr<PendingStage> pending_;
  bool& promise_was_made_;
};

class StageActor final : public OpActor {
 public:
  StageActor(const Node& node, StageLimits limits, Station station)
      : OpActor(node),
        function_(*node.stage->function),
        limits_(std::move(limits)),
        station_(station),
        may_wait_(!limits_.empty() || function_.asynchronous || function_.emits) {}

  bool gives_outputs() const override { return true; }
  bool may_wait() const override { return may_wait_; }

  absl::Status BindStep(const NodeView&, Step& step) const override {
    step.sampled = true;
    return absl::OkStatus();
  }

  // A firing may be parked at its station, at a mailbox and for its promise. Each time that it is
  // woken it starts here again.
  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& firing = static_cast<Firing&>(activation);
    if (may_wait_ && !MakeState<WaitingStage>(firing)) return Complete(firing, worker);
    auto* const waiting = static_cast<WaitingStage*>(firing.state.get());
    if (waiting != nullptr && waiting->pending) return AwaitPromise(firing, *waiting, worker);
    if (!ArriveAtStation(station_, firing)) return;
    if (!limits_.empty()) {
      const bool was_waiting = waiting->at_limits.waiter.is_returning;
      const StageLimits::Answer answer = limits_.Enter(waiting->at_limits, firing);
      if (answer == StageLimits::Answer::kParked) return;
      if (was_waiting && firing.job->stopped()) NoteInterrupted(firing, "while waiting for");
      if (answer == StageLimits::Answer::kStopped) return Complete(firing, worker);
    }
    if (!function_.asynchronous) {
      Perform(firing, [&] { return InvokeNow(firing); });
    } else if (BeginAsynchronous(firing, *waiting)) {
      return AwaitPromise(firing, *waiting, worker);
    }
    limits_.Leave();
    Leave(firing, worker);
  }

 private:
  absl::Status Invoke(Firing& firing, FiringContext& context) const {
    NoteStateConsumed(firing);
    const UserCodeFrame frame(firing.context.request(), UserCodeFrame::Kind::kStage, &limits_);
    return function_.Invoke(context);
  }

  absl::Status InvokeNow(Firing& firing) const {
    StageContext context(firing);
    TROUPE_RETURN_IF_ERROR(Invoke(firing, context));
    TROUPE_RETURN_IF_ERROR(CheckGiven(firing));
    return SecureResults(
        firing.context.inputs(firing.step), context.results(),
        [&](const Tensor& tensor) { return firing.context.allocator().Copy(tensor); });
  }

  // False if the request has stopped, and the firing is to be skipped like any other.
  bool BeginAsynchronous(Firing& firing, WaitingStage& waiting) const {
    RequestScope& request = firing.context.request();
    if (request.stopped()) return false;
    request.Attempt([&] {
      waiting.pending = std::make_shared<PendingStage>(request, firing.step.num_outputs, limits_,
                                                       request.resources().allocator);
    });
    if (!waiting.pending) return false;
    bool promise_was_made = false;
    Perform(firing, [&] { return InvokeOnOwnedInputs(firing, waiting.pending, promise_was_made); });
    waiting.pending->Returned(promise_was_made);
    return true;
  }

  // The request may end while the stage's later work goes on, and its caller's memory with it.
  absl::Status InvokeOnOwnedInputs(Firing& firing, const std::shared_ptr<PendingStage>& pending,
                                   bool& promise_was_made) const {
    const absl::Span<OpData* const> given = firing.context.inputs(firing.step);
    std::vector<OpData*> inputs(given.begin(), given.end());
    std::vector<OpData> copies(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (const Tensor* tensor = inputs[i]->Get<Tensor>();
          tensor != nullptr && !tensor->is_owned()) {
        TROUPE_ASSIGN_OR_RETURN(copies[i], firing.context.allocator().Copy(*tensor));
        inputs[i] = &copies[i];
      }
    }
    SuspendingContext context(firing, inputs, pending, promise_was_made);
    return Invoke(firing, context);
  }

  void AwaitPromise(Firing& firing, WaitingStage& waiting, actor::Worker& worker) const {
    if (!waiting.pending->Await(firing)) return;
    const auto take_results = [&] {
      TROUPE_RETURN_IF_ERROR(waiting.pending->TakeResults(firing.context.outputs(firing.step)));
      return CheckGiven(firing);
    };
    if (!Continue(firing, take_results)) NoteInterrupted(firing);
    waiting.pending.reset();
    Leave(firing, worker);
  }

  static void CloseOutlet(Firing& firing) {
    const auto sender = std::move(static_cast<WaitingStage&>(*firing.state).sender);
    if (!sender) return;
    if (const absl::Status status = sender->Close(); !status.ok()) Fail(firing, status);
  }

  void Leave(Firing& firing, actor::Worker& worker) const {
    if (function_.emits) CloseOutlet(firing);
    PassStation(station_, firing);
    Complete(firing, worker);
  }

  internal::Function& function_;
  const StageLimits limits_;
  const Station station_;
  const bool may_wait_;
};

}  // namespace

std::unique_ptr<OpActor> MakeStageActor(const Node& node, StageLimits limits, Station station) {
  return std::make_unique<StageActor>(node, std::move(limits), station);
}

}  // namespace troupe
