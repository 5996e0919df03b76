// The actor of a user's stage.
#include <utility>

#include "executor/actors/actors.h"
#include "executor/actors/pending_stage.h"
#include "executor/engine/engine_core.h"
#include "executor/io/stage_results.h"
#include "executor/run/firing_context.h"
#include "graph/base/guarded.h"
#include "graph/ir/user_code.h"

namespace troupe {
namespace {

struct Suspended final : FiringState {
  std::shared_ptr<PendingStage> pending;  // Null between firings.
};

class SuspendingContext final : public FiringContext {
 public:
  SuspendingContext(Firing& firing, absl::Span<OpData* const> inputs,
                    std::shared_ptr<PendingStage> pending, bool& promise_was_made)
      : FiringContext(firing, nullptr),
        pending_(std::move(pending)),
        promise_was_made_(promise_was_made) {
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
  StageActor(const Node& node, std::shared_ptr<actor::QueueMailbox> mailbox, Station station)
      : OpActor(node),
        function_(*node.stage->function),
        mailbox_(std::move(mailbox)),
        station_(station) {}

  bool gives_outputs() const override { return true; }

  absl::Status FillIn(const NodeView&, Step& step) const override {
    step.sampled = true;
    return absl::OkStatus();
  }

  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& firing = static_cast<Firing&>(activation);
    if (firing.state && PendingOf(firing)) return Resume(firing, worker);
    if (station_ && !firing.context.request().ArriveAt(*station_, firing)) return;
    if (mailbox_) {
      const actor::QueueMailbox::Answer answer = mailbox_->Post(firing);
      if (answer == actor::QueueMailbox::Answer::kQueued) return;
      if (answer == actor::QueueMailbox::Answer::kStopped) return Complete(firing, worker);
    }
    if (function_.asynchronous && Suspend(firing, worker)) return;
    Perform(firing, [&] {
      FiringContext context(firing, nullptr);
      TROUPE_RETURN_IF_ERROR(function_.Invoke(context));
      TROUPE_RETURN_IF_ERROR(CheckGiven(firing));
      return SecureResults(
          firing.context.inputs(firing.step), context.results(),
          [&](const Tensor& tensor) { return firing.context.allocator().Copy(tensor); });
    });
    if (mailbox_) mailbox_->EndTurn();
    Leave(firing, worker);
  }

 private:
  static std::shared_ptr<PendingStage>& PendingOf(Firing& firing) {
    return static_cast<Suspended&>(*firing.state).pending;
  }

  // False if the run has stopped, and the firing is to be skipped like any other.
  bool Suspend(Firing& firing, actor::Worker& worker) const {
    RequestCore& request = firing.context.request();
    std::shared_ptr<PendingStage> pending;
    request.Attempt([&] {
      if (!firing.state) firing.state = std::make_unique<Suspended>();
      pending = std::make_shared<PendingStage>(firing, firing.step.num_outputs, mailbox_,
                                               request.engine().allocator);
      return absl::OkStatus();
    });
    if (!pending || !request.Track(*pending)) return false;
    PendingOf(firing) = pending;

    bool promise_was_made = false;
    Perform(firing, [&] { return InvokeOnOwnedInputs(firing, pending, promise_was_made); });
    if (pending->Returned(promise_was_made)) Resume(firing, worker);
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
    return function_.Invoke(context);
  }

  void Resume(Firing& firing, actor::Worker& worker) const {
    const std::shared_ptr<PendingStage> pending = std::move(PendingOf(firing));
    firing.context.request().Untrack(*pending);
    const absl::Status status = Guarded([&] {
      TROUPE_RETURN_IF_ERROR(pending->TakeResults(firing.context.outputs(firing.step)));
      return CheckGiven(firing);
    });
    if (!status.ok()) Fail(firing, status);
    Leave(firing, worker);
  }

  void Leave(Firing& firing, actor::Worker& worker) const {
    if (station_) firing.context.request().Pass(*station_);
    Complete(firing, worker);
  }

  internal::Function& function_;
  const std::shared_ptr<actor::QueueMailbox> mailbox_;
  const Station station_;
};

}  // namespace

std::unique_ptr<OpActor> MakeStageActor(const Node& node,
                                        std::shared_ptr<actor::QueueMailbox> mailbox,
                                        Station station) {
  return std::make_unique<StageActor>(node, std::move(mailbox), station);
}

}  // namespace troupe
