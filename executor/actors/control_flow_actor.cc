// The actor of Call, If and Loop. Its firing suspends while child runs, which belong to the same
// request, take the subgraphs through their own actors.
#include <utility>

#include "executor/actors/actors.h"
#include "executor/actors/subgraph_actor.h"
#include "executor/subgraphs/control_flow.h"

namespace troupe {
namespace {

class ControlFlowActor final : public SubgraphActor {
 public:
  ControlFlowActor(const Node& node, Station station, Subprograms subprograms)
      : SubgraphActor(node, station), subprograms_(std::move(subprograms)) {}

  void FireInTurn(Firing& firing, actor::Worker& worker) const override {
    Perform(firing, [&] {
      if (!firing.state) firing.state = std::make_unique<Frame>(*this, firing);
      return static_cast<Frame&>(*firing.state).flow.Begin(firing.context.inputs(firing.step));
    });
    Proceed(firing, worker);
  }

 private:
  struct Frame final : FiringState, RunIo {
    Frame(const ControlFlowActor& actor, Firing& firing)
        : actor(actor), firing(firing), flow(actor.node(), firing.context.plan().limits) {}

    void OnRunEnd(actor::Worker& worker) override {
      actor.Try(firing, [&] { return flow.Accept(); });
      actor.Proceed(firing, worker);
    }

    const ControlFlowActor& actor;
    Firing& firing;
    ControlFlow flow;
  };

  void Proceed(Firing& firing, actor::Worker& worker) const {
    if (auto* const frame = static_cast<Frame*>(firing.state.get())) {
      if (!frame->flow.next()) {
        Try(firing, [&] { return TakeResults(frame->flow, firing); });
      } else if (Try(firing, [&] { return StartChild(*frame, worker); })) {
        return;
      }
      frame->flow.Clear();
    }
    Conclude(firing, worker);
  }

  absl::Status StartChild(Frame& frame, actor::Worker& worker) const {
    frame.inputs = frame.flow.arguments();
    frame.outputs = frame.flow.results();
    return StartRun(subprograms_.find(frame.flow.next()->name)->second, frame, frame.firing,
                    worker);
  }

  const Subprograms subprograms_;
};

}  // namespace

std::unique_ptr<OpActor> MakeControlFlowActor(const Node& node, Station station,
                                              Subprograms subprograms) {
  return std::make_unique<ControlFlowActor>(node, station, std::move(subprograms));
}

}  // namespace troupe
