// The actor of a batched call. Its firing takes its results from a batch if it can, and otherwise
// from a child run of its own.
#include <chrono>
#include <utility>

#include "absl/time/clock.h"
#include "executor/actors/subgraph_actor.h"
#include "executor/batching/batcher.h"
#include "executor/engine/engine_core.h"
#include "graph/base/guarded.h"
#include "graph/ir/attribute_keys.h"

namespace troupe {
namespace {

class BatchActor final : public SubgraphActor {
 public:
  BatchActor(const Node& node, Station station, const Program& body)
      : SubgraphActor(node, station),
        body_(body),
        max_delay_(attr::kMaxDelayUs.Of(node)),
        batcher_(node, body) {}

  void FireInTurn(Firing& firing, actor::Worker& worker) const override {
    if (!firing.state || !static_cast<Frame&>(*firing.state).has_joined()) {
      Perform(firing, [&] {
        if (!firing.state) firing.state = std::make_unique<Frame>(*this, firing);
        return Begin(static_cast<Frame&>(*firing.state));
      });
      if (!firing.state) return Conclude(firing, worker);
    }
    auto& frame = static_cast<Frame&>(*firing.state);
    bool has_results = false;
    if (frame.has_joined()) {
      const Batcher::Outcome outcome = batcher_.Poll(frame);
      if (outcome == Batcher::Outcome::kParked) return;
      has_results = outcome == Batcher::Outcome::kDone &&
                    Guarded([&] { return TakeResults(frame, firing); }).ok();
    }
    Leave(frame);
    if (has_results || !Try(firing, [&] { return RunAlone(frame, worker); })) {
      frame.arguments.clear();
      Conclude(firing, worker);
    }
  }

 private:
  struct Frame final : FiringState, Batcher::Member, RunIo {
    Frame(const BatchActor& actor, Firing& firing) : Member(actor.batcher_, firing), actor(actor) {}

    void OnRunEnd(actor::Worker& worker) override {
      arguments.clear();
      actor.Try(firing, [&] { return CheckGiven(firing); });
      actor.Conclude(firing, worker);
    }

    const BatchActor& actor;
    std::vector<OpData> arguments;
    bool is_tracked = false;
  };

  // The thread that a run blocks may be the only worker, or the timer's. Observers must not see the
  // tensors of other requests.
  static bool MayShare(const RequestCore& request) {
    return !request.blocks_engine_thread() && !request.options().before_kernel &&
           !request.options().after_kernel;
  }

  absl::Status Begin(Frame& frame) const {
    OpContext& context = frame.firing.context;
    RequestCore& request = context.request();
    BatchLayout::Call call;
    for (const OpData* operand : context.inputs(frame.firing.step))
      frame.arguments.emplace_back(call.emplace_back(operand->tensor()));
    TROUPE_RETURN_IF_ERROR(CheckInputs(body_.graph().inputs(), frame.arguments));
    if (!MayShare(request)) return absl::OkStatus();
    std::optional<BatchLayout::Key> key = batcher_.layout().KeyOf(call);
    if (!key || BatchLayout::RowsOf(call) >= batcher_.max_rows()) return absl::OkStatus();

    // The batch may read them after this request has ended.
    for (Tensor& tensor : call) {
      if (tensor.is_owned()) continue;
      TROUPE_ASSIGN_OR_RETURN(tensor, context.allocator().Copy(tensor));
    }
    frame.is_tracked = request.Track(frame);
    if (!frame.is_tracked) return absl::OkStatus();
    request.engine().timer.Arm(frame, actor::Timer::Clock::now() + max_delay_);
    const bool hurry = request.deadline() < absl::Now() + 2 * absl::FromChrono(max_delay_);
    batcher_.Join(frame, *std::move(key), std::move(call), hurry);
    return absl::OkStatus();
  }

  static void Leave(Frame& frame) {
    if (!std::exchange(frame.is_tracked, false)) return;
    RequestCore& request = frame.firing.context.request();
    request.Untrack(frame);
    request.engine().timer.Disarm(frame);
    frame.Reset();
  }

  // Begin has checked the arguments.
  absl::Status RunAlone(Frame& frame, actor::Worker& worker) const {
    frame.inputs = absl::MakeSpan(frame.arguments);
    frame.outputs = frame.firing.context.outputs(frame.firing.step);
    return body_.contexts().Start(frame, frame.firing.context.request(), worker);
  }

  const Program& body_;
  const std::chrono::microseconds max_delay_;
  mutable Batcher batcher_;
};

}  // namespace

std::unique_ptr<OpActor> MakeBatchActor(const Node& node, Station station, const Program& body) {
  return std::make_unique<BatchActor>(node, station, body);
}

}  // namespace troupe
