#ifndef TROUPE_EXECUTOR_ACTORS_SUBGRAPH_ACTOR_H_
#define TROUPE_EXECUTOR_ACTORS_SUBGRAPH_ACTOR_H_

#include <string>
#include <utility>

#include "executor/actors/actors.h"
#include "executor/io/port_checks.h"
#include "executor/run/firing.h"
#include "executor/run/program.h"
#include "graph/base/guarded.h"
#include "graph/base/random_seed.h"
#include "graph/base/status.h"
#include "graph/ops/control/subgraphs.h"

namespace troupe {

// An actor whose firing suspends while child runs, which belong to the same request, take subgraphs
// through their own actors.
class SubgraphActor : public OpActor {
 public:
  SubgraphActor(const Node& node, Station station, bool may_wait)
      : OpActor(node),
        station_(station),
        may_wait_(may_wait),
        consumes_state_(ConsumesState(node)) {}

  bool gives_outputs() const final { return true; }
  bool may_wait() const final { return may_wait_; }
  absl::Status BindStep(const NodeView&, Step&) const final { return absl::OkStatus(); }

  void Fire(actor::Activation& activation, actor::Worker& worker) const final {
    auto& firing = static_cast<Firing&>(activation);
    if (!ArriveAtStation(station_, firing)) return;
    if (consumes_state_ && !firing.job->stopped()) NoteStateConsumed(firing);
    FireInTurn(firing, worker);
  }

 protected:
  // A child run, from the side of the firing that starts it.
  struct ChildRun : RunIo {
    explicit ChildRun(Firing& parent) : parent(parent) {}
    std::string Locate(std::string place) const override {
      return parent.context.Locate(std::move(place));
    }
    uint64_t Seed(uint64_t) const final { return RandomBits(parent.context.SeedOf(parent), index); }
    ItemTurn* PendingTurn() override { return parent.context.PendingTurn(); }

    Firing& parent;
    size_t index = 0;  // The iteration of a Loop, the item of a Map, or the attempt of a Try.

   protected:
    ~ChildRun() = default;
  };

  static bool MayWait(const Subprogram& program) { return program.ok() && (*program)->may_wait; }

  virtual void FireInTurn(Firing& firing, actor::Worker& worker) const = 0;

  // In place of Complete.
  void Conclude(Firing& firing, actor::Worker& worker) const {
    PassStation(station_, firing);
    Complete(firing, worker);
  }

  // Unless this fails, child.OnRunEnd follows.
  static absl::Status StartRun(const Subprogram& program, ChildRun& child, actor::Worker& worker) {
    return StartRun(program, child, child.parent.context.request(), worker);
  }
  static absl::Status StartRun(const Subprogram& program, ChildRun& child, RequestScope& scope,
                               actor::Worker& worker) {
    TROUPE_RETURN_IF_ERROR(program.status());
    TROUPE_RETURN_IF_ERROR(CheckInputs((*program)->graph().inputs(), child.inputs));
    return (*program)->contexts.Start(child, scope, worker);
  }

  // Has `source` End into the firing's outputs.
  template <class Source>
  static absl::Status TakeResults(Source& source, Firing& firing) {
    OpContext& context = firing.context;
    TROUPE_RETURN_IF_ERROR(source.End(context.outputs(firing.step), [&](DType dtype, Shape shape) {
      return context.AllocateTensor(dtype, std::move(shape));
    }));
    for (const OpData& output : context.outputs(firing.step)) {
      if (const Tensor* const tensor = output.Get<Tensor>())
        TROUPE_RETURN_IF_ERROR(context.allocator().ChargeForStrings(*tensor));
    }
    return CheckGiven(firing);
  }

 private:
  static bool ConsumesState(const Node& node) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (ops::TakesOperand(node, i)) return true;
    }
    return node.HasEffects();
  }

  const Station station_;
  const bool may_wait_;
  const bool consumes_state_;  // If an operand comes from one.
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ACTORS_SUBGRAPH_ACTOR_H_
