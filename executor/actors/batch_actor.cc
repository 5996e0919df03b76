// The actor of a batched call. Its firing takes its results from a batch if it can, and otherwise
// from a child run of its own. A batch is a request of its own, so the hooks of its members see
// only this firing, and never the tensors of the other members.
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "executor/actors/subgraph_actor.h"
#include "executor/batching/batcher.h"
#include "graph/base/guarded.h"

namespace troupe {
namespace {

class BatchActor final : public SubgraphActor {
 public:
  BatchActor(const Node& node, Station station, const Program& body)
      : SubgraphActor(node, station, /*may_wait=*/true), body_(body), batcher_(node, body) {}

  void FireInTurn(Firing& firing, actor::Worker& worker) const override {
    if (!firing.state || !static_cast<Frame&>(*firing.state).member.has_joined()) {
      Perform(firing, [&] {
        if (!firing.state) firing.state = std::make_unique<Frame>(*this, firing);
        return Begin(static_cast<Frame&>(*firing.state), worker);
      });
      if (!firing.state) return Conclude(firing, worker);
    }
    auto& frame = static_cast<Frame&>(*firing.state);
    bool has_results = false;
    if (frame.member.has_joined()) {
      const Batcher::Outcome outcome = batcher_.Await(frame.member);
      if (outcome == Batcher::Outcome::kSuspended) return;
      if (firing.job->stopped()) NoteInterrupted(firing);
      has_results = outcome == Batcher::Outcome::kDone &&
                    Guarded([&] { return TakeResults(frame.member, firing); }).ok();
      frame.member.Reset();
    }
    if (has_results || !Continue(firing, [&] { return RunAlone(frame, worker); })) {
      frame.arguments.clear();
      Conclude(firing, worker);
    }
  }

 private:
  struct Frame final : FiringState, ChildRun {
    Frame(const BatchActor& actor, Firing& firing)
        : ChildRun(firing), actor(actor), member(firing) {}

    void OnRunEnd(actor::Worker& worker) override {
      arguments.clear();
      Continue(parent, [&] { return CheckGiven(parent); });
      actor.Conclude(parent, worker);
    }

    const BatchActor& actor;
    Batcher::Member member;
    std::vector<OpData> arguments;
  };

  absl::Status Begin(Frame& frame, const actor::Worker& worker) const {
    OpContext& context = frame.parent.context;
    BatchLayout::Call call;
    for (const OpData* operand : context.inputs(frame.parent.step))
      frame.arguments.emplace_back(call.emplace_back(operand->tensor()));
    TROUPE_RETURN_IF_ERROR(CheckInputs(body_.graph().inputs(), frame.arguments));
    // A batch has no seed, and on an idle engine no company is on its way.
    if (context.request().options().seed || (worker.IsAlone() && !batcher_.has_open_batch()))
      return absl::OkStatus();
    std::optional<BatchLayout::Key> key = batcher_.layout().KeyOf(call);
    if (!key || !batcher_.HasRoomBeside({&call, 1})) return absl::OkStatus();
    // The batch may read them after this request has ended.
    for (Tensor& tensor : call) {
      if (tensor.is_owned()) continue;
      TROUPE_ASSIGN_OR_RETURN(tensor, context.allocator().Copy(tensor));
    }
    batcher_.Join(frame.member, *std::move(key), std::move(call));
    return absl::OkStatus();
  }

  // Begin has checked the arguments.
  absl::Status RunAlone(Frame& frame, actor::Worker& worker) const {
    RequestScope& request = frame.parent.context.request();
    const Tensor& first = frame.arguments.front().tensor();
    request.whole().CountBatch(first.rank() > 0 ? first.dim(0) : 1);
    frame.inputs = absl::MakeSpan(frame.arguments);
    frame.outputs = frame.parent.context.outputs(frame.parent.step);
    return body_.contexts.Start(frame, request, worker);
  }

  const Program& body_;
  mutable Batcher batcher_;
};

}  // namespace

std::unique_ptr<OpActor> MakeBatchActor(const Node& node, Station station, const Program& body) {
  return std::make_unique<BatchActor>(node, station, body);
}

}  // namespace troupe
