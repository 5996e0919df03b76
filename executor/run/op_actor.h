#ifndef TROUPE_EXECUTOR_RUN_OP_ACTOR_H_
#define TROUPE_EXECUTOR_RUN_OP_ACTOR_H_

#include <cstdint>

#include "actor/actor.h"
#include "executor/request/request.h"
#include "executor/run/op_context.h"
#include "graph/base/guarded.h"

namespace troupe {

// One node as an actor: it fires when an OpData has arrived over each of its arrows, and forwards
// its outputs. It is immutable, and shared by all runs. In a run that has stopped, it still fires
// and forwards, and skips its work.
class OpActor : public actor::Actor {
 public:
  explicit OpActor(const Node& node) : node_(node) {}

  const Node& node() const { return node_; }
  // Tells it from every other actor there has been.
  uint64_t serial() const { return serial_; }

  // Whether it brings its outputs, or writes into tensors that it is given.
  virtual bool gives_outputs() const = 0;
  // Sets the kernel and the cost of its step in a plan.
  virtual absl::Status FillIn(const NodeView& node, Step& step) const = 0;
  // Arithmetic in the firing that has just run.
  virtual double OperationsOf(const Firing& firing) const { return firing.step.operations; }

  // Fails the run, and names this node as the cause.
  void Fail(const Firing& firing, const absl::Status& status) const;

 protected:
  // Calls `work`, which returns a Status and may throw, unless the run has stopped.
  template <class Work>
  void Perform(Firing& firing, Work work) const {
    if (firing.job->stopped()) return;
    if (firing.context.watched()) [[unlikely]]
      return PerformWatched(firing, work);
    if (const absl::Status status = Guarded(work); !status.ok()) [[unlikely]]
      Fail(firing, status);
  }

  // The outputs are final. The firing may be gone afterwards.
  void Complete(Firing& firing, actor::Worker& worker) const {
    if (firing.context.watched()) [[unlikely]]
      Notify(firing, /*after=*/true);
    firing.context.Forward(firing, worker);
  }

  // Holds the tensors that the actor has brought to their planned types.
  static absl::Status CheckGiven(const Firing& firing);

 private:
  void PerformWatched(Firing& firing, absl::FunctionRef<absl::Status()> work) const;
  void Notify(const Firing& firing, bool after) const;

  const Node& node_;
  const uint64_t serial_ = NewConstantId();
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_RUN_OP_ACTOR_H_
