#ifndef TROUPE_EXECUTOR_PLAN_OP_ACTOR_H_
#define TROUPE_EXECUTOR_PLAN_OP_ACTOR_H_

#include <cstdint>

#include "absl/status/status.h"
#include "actor/actor.h"
#include "graph/ir/node_view.h"

namespace troupe {

struct Step;

// One node as an actor: it fires when an OpData has arrived over each of its arrows, and forwards
// its outputs. It is immutable, and shared by all runs. In a run that has stopped, it still fires
// and forwards, and skips its work. This is what planning needs of it; executor/run/firing.h has
// what its Fire is made of.
class OpActor : public actor::Actor {
 public:
  explicit OpActor(const Node& node) : node_(node) {}

  const Node& node() const { return node_; }
  // Tells it from every other actor there has been.
  uint64_t serial() const { return serial_; }

  // Whether it brings its outputs, rather than write into tensors that it is given.
  virtual bool gives_outputs() const = 0;
  // Whether a firing may wait for something outside its request: a promise, a limited stage or a
  // batch.
  virtual bool may_wait() const { return false; }
  // Sets the kernel and the cost of its step in a plan.
  virtual absl::Status BindStep(const NodeView& node, Step& step) const = 0;

 private:
  const Node& node_;
  const uint64_t serial_ = NewConstantId();
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PLAN_OP_ACTOR_H_
