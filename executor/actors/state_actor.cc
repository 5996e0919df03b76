// The actors that read and update a state. Outside a stream, each run starts from the initial
// value.
#include <memory>
#include <utility>

#include "executor/actors/actors.h"
#include "executor/run/firing.h"
#include "executor/run/firing_context.h"
#include "graph/base/status.h"
#include "graph/ir/user_code.h"

namespace troupe {
namespace {

class StateActor final : public OpActor {
 public:
  StateActor(const Node& node, size_t station) : OpActor(node), station_(station) {}

  bool gives_outputs() const override { return true; }
  absl::Status BindStep(const NodeView&, Step&) const override { return absl::OkStatus(); }

  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& firing = static_cast<Firing&>(activation);
    StreamMember* const stream = firing.context.request().stream();
    if (node().stage->role == StageDef::Role::kReadsState) {
      if (!ArriveAtStation(station_, firing)) return;
      Perform(firing, [&] { return Read(firing, stream); });
    } else if (stream != nullptr) {
      Perform(firing, [&] { return Update(firing, *stream); });
    }
    Complete(firing, worker);
  }

 private:
  absl::Status Invoke(Firing& firing) const {
    FiringContext context(firing, nullptr);
    return node().stage->function->Invoke(context);
  }

  absl::Status Read(Firing& firing, StreamMember* stream) const {
    OpData& state = firing.context.outputs(firing.step)[0];
    if (stream != nullptr) stream->TakeState(station_, state);
    if (const StageDef& stage = *node().stage; state.empty() && stage.is_tensor_state()) {
      // It is borrowed, so that it is copied if it becomes an output, which the caller may change.
      state = Tensor::Wrap(stage.initial.dtype(), stage.initial.shape(), stage.initial.data());
    } else if (state.empty()) {
      TROUPE_RETURN_IF_ERROR(Invoke(firing));
    }
    return CheckGiven(firing);
  }

  absl::Status Update(Firing& firing, StreamMember& stream) const {
    stream.NoteStateConsumed();
    OpData& next = firing.context.outputs(firing.step)[0];
    if (firing.step.hands_on_state && !MustKeepInputs(firing)) {
      next = firing.context.inputs(firing.step)[0]->tensor();
    } else {
      TROUPE_RETURN_IF_ERROR(Invoke(firing));
    }
    TROUPE_RETURN_IF_ERROR(CheckGiven(firing));
    stream.PutState(station_, std::move(next));
    return absl::OkStatus();
  }

  const size_t station_;
};

}  // namespace

std::unique_ptr<OpActor> MakeStateActor(const Node& node, size_t station) {
  return std::make_unique<StateActor>(node, station);
}

}  // namespace troupe
