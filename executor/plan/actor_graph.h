#ifndef TROUPE_EXECUTOR_PLAN_ACTOR_GRAPH_H_
#define TROUPE_EXECUTOR_PLAN_ACTOR_GRAPH_H_

#include <memory>
#include <optional>
#include <vector>

#include "executor/plan/op_actor.h"
#include "graph/ir/ir.h"
#include "troupe/op_data.h"

namespace troupe {

// A graph after its passes, with an actor for each node: what plans are made from. It is immutable
// once it has been prepared, and reads nothing of the graph that it came from.
struct ActorGraph {
  const GraphIr& ir() const { return GraphAccess::Ir(*graph); }

  // Slots point at these, and never write them. Null if the value is not a constant.
  OpData* constant(ValueId id) const { return constants[id].empty() ? nullptr : &constants[id]; }
  // For an operand that was left out.
  OpData* nothing() const { return &constants.back(); }

  std::optional<Graph> graph;                    // Constants that were packed are shapes only.
  std::vector<std::unique_ptr<OpActor>> actors;  // By node.
  mutable std::vector<OpData> constants;         // By value, and an empty one at the end.
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PLAN_ACTOR_GRAPH_H_
