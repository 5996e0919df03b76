// The actors that read and update a state. Outside a stream, each run starts from the initial
// value.
#include <utility>

#include "executor/actors/actors.h"
#include "executor/run/firing_context.h"
#include "graph/ir/user_code.h"

namespace troupe {
namespace {

class StateActor final : public OpActor {
 public:
  StateActor(const Node& node, size_t station) : OpActor(node), station_(station) {}

  bool gives_outputs() const override { return true; }
  absl::Status FillIn(const NodeView&, Step&) const override { return absl::OkStatus(); }

  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    auto& firing = static_cast<Firing&>(activation);
    RequestCore& request = firing.context.request();
    if (node().stage->role == StageDef::Role::kReadsState) {
      if (!request.ArriveAt(station_, firing)) return;
      Perform(firing, [&] { return Read(firing); });
    } else if (request.in_stream()) {
      Perform(firing, [&] { return Update(firing); });
    }
    Complete(firing, worker);
  }

 private:
  absl::Status Invoke(Firing& firing) const {
    FiringContext context(firing, nullptr);
    return node().stage->function->Invoke(context);
  }

  absl::Status Read(Firing& firing) const {
    OpData& state = firing.context.outputs(firing.step)[0];
    state = firing.context.request().TakeState(station_);
    if (const StageDef& stage = *node().stage; state.empty() && stage.is_tensor_state()) {
      // Lent, so that it is copied if it becomes an output, which is the caller's to change.
      state = Tensor::Wrap(stage.initial.dtype(), stage.initial.shape(), stage.initial.data());
    } else if (state.empty()) {
      TROUPE_RETURN_IF_ERROR(Invoke(firing));
    }
    return CheckGiven(firing);
  }

  absl::Status Update(Firing& firing) const {
    TROUPE_RETURN_IF_ERROR(Invoke(firing));
    TROUPE_RETURN_IF_ERROR(CheckGiven(firing));
    firing.context.request().PutState(station_, std::move(firing.context.outputs(firing.step)[0]));
    return absl::OkStatus();
  }

  const size_t station_;
};

}  // namespace

std::unique_ptr<OpActor> MakeStateActor(const Node& node, size_t station) {
  return std::make_unique<StateActor>(node, station);
}

}  // namespace troupe
