// The actor of Call, If and Loop.
#include <algorithm>
#include <memory>
#include <utility>

#include "executor/actors/actors.h"
#include "executor/actors/subgraph_actor.h"
#include "executor/subgraphs/control_flow.h"

namespace troupe {
namespace {

class ControlFlowActor final : public SubgraphActor {
 public:
  ControlFlowActor(const Node& node, Station station, Subprograms subprograms)
      : SubgraphActor(node, station,
                      std::ranges::any_of(subprograms, MayWait, &Subprograms::value_type::second)),
        subprograms_(std::move(subprograms)) {}

  void FireInTurn(Firing& firing, actor::Worker& worker) const override {
    Perform(firing, [&] {
      if (!firing.state) firing.state = std::make_unique<Frame>(*this, firing);
      auto& frame = static_cast<Frame&>(*firing.state);
      frame.index = 0;
      return frame.flow.Begin(firing.context.inputs(firing.step));
    });
    Proceed(firing, worker);
  }

 private:
  struct Frame final : FiringState, ChildRun {
    Frame(const ControlFlowActor& actor, Firing& firing)
        : ChildRun(firing), actor(actor), flow(actor.node(), firing.context.plan().limits) {}

    void OnRunEnd(actor::Worker& worker) override {
      ++index;
      if (!Continue(parent, [&] { return flow.Accept(); })) NoteInterrupted(parent);
      actor.Proceed(parent, worker);
    }

    const ControlFlowActor& actor;
    ControlFlow flow;
  };

  void Proceed(Firing& firing, actor::Worker& worker) const {
    if (auto* const frame = static_cast<Frame*>(firing.state.get())) {
      if (!frame->flow.next()) {
        Continue(firing, [&] { return TakeResults(frame->flow, firing); });
      } else if (Continue(firing, [&] { return StartChild(*frame, worker); })) {
        return;
      }
      frame->flow.Clear();
    }
    Conclude(firing, worker);
  }

  absl::Status StartChild(Frame& frame, actor::Worker& worker) const {
    worker.YieldIfSliceIsOver();
    frame.inputs = frame.flow.arguments();
    frame.outputs = frame.flow.results();
    return StartRun(subprograms_.find(frame.flow.next()->name)->second, frame, worker);
  }

  const Subprograms subprograms_;
};

}  // namespace

std::unique_ptr<OpActor> MakeControlFlowActor(const Node& node, Station station,
                                              Subprograms subprograms) {
  return std::make_unique<ControlFlowActor>(node, station, std::move(subprograms));
}

}  // namespace troupe
