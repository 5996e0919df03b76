// The actor of If and Loop. Its firing suspends while child runs, which belong to the same request,
// take the subgraphs through their own actors.
#include <utility>

#include "executor/actors.h"
#include "executor/control_flow.h"
#include "executor/program.h"
#include "executor/signature.h"

namespace troupe {
namespace {

class ControlFlowActor final : public OpActor {
 public:
  ControlFlowActor(const Node& node, Subprograms subprograms)
      : OpActor(node), subprograms_(std::move(subprograms)) {}

  bool gives_outputs() const override { return true; }
  absl::Status FillIn(const NodeView&, Step&) const override { return absl::OkStatus(); }

  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& firing = static_cast<Firing&>(activation);
    Perform(firing, [&] {
      if (!firing.state) firing.state = std::make_unique<Frame>(*this, firing);
      return static_cast<Frame&>(*firing.state).flow.Begin(firing.context.inputs(firing.step));
    });
    Proceed(firing, worker);
  }

 private:
  struct Frame final : FiringState, RunIo {
    Frame(const ControlFlowActor& actor, Firing& firing)
        : actor(actor), firing(firing), flow(actor.node()) {}

    void OnRunEnd(actor::Worker& worker) override {
      actor.Try(firing, [&] { return flow.Accept(); });
      actor.Proceed(firing, worker);
    }

    const ControlFlowActor& actor;
    Firing& firing;
    ControlFlow flow;
  };

  // False if the run has stopped, before or through `work`.
  template <class Work>
  bool Try(Firing& firing, Work work) const {
    if (firing.job->stopped()) return false;
    const absl::Status status = Guarded(work);
    if (!status.ok()) Fail(firing, status);
    return status.ok();
  }

  void Proceed(Firing& firing, actor::Worker& worker) const {
    if (auto* const frame = static_cast<Frame*>(firing.state.get())) {
      if (frame->flow.next().empty()) {
        Try(firing, [&] { return End(*frame); });
      } else if (Try(firing, [&] { return StartChild(*frame, worker); })) {
        return;
      }
      frame->flow.Clear();
    }
    Complete(firing, worker);
  }

  absl::Status StartChild(Frame& frame, actor::Worker& worker) const {
    TROUPE_ASSIGN_OR_RETURN(const Program* const program,
                            subprograms_.find(frame.flow.next())->second);
    frame.inputs = frame.flow.arguments();
    frame.outputs = frame.flow.results();
    DimSizes sizes;
    TROUPE_RETURN_IF_ERROR(CheckInputs(program->graph().inputs(), frame.inputs, sizes));
    return program->contexts().Start(frame, frame.firing.context.request(), worker);
  }

  static absl::Status End(Frame& frame) {
    OpContext& context = frame.firing.context;
    TROUPE_RETURN_IF_ERROR(
        frame.flow.End(context.outputs(frame.firing.step), [&](DType dtype, Shape shape) {
          return context.allocator().AllocateTensor(dtype, std::move(shape));
        }));
    return CheckGiven(frame.firing);
  }

  const Subprograms subprograms_;
};

}  // namespace

std::unique_ptr<OpActor> MakeControlFlowActor(const Node& node, Subprograms subprograms) {
  return std::make_unique<ControlFlowActor>(node, std::move(subprograms));
}

}  // namespace troupe
