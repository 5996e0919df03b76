#ifndef TROUPE_EXECUTOR_PREPARE_PROGRAM_H_
#define TROUPE_EXECUTOR_PREPARE_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "actor/queue_mailbox.h"
#include "executor/run/context_pool.h"
#include "executor/run/op_actor.h"
#include "graph/ir/ir.h"

namespace troupe {

class EngineCore;

// A graph after its passes, with an actor for each node and its weights packed. It is immutable,
// apart from the pool, and reads nothing of the graph that it came from.
class Program {
 public:
  static absl::StatusOr<std::unique_ptr<Program>> Prepare(EngineCore& engine, GraphIr source,
                                                          bool is_subgraph = false);

  // Constants that were packed are shapes only.
  const Graph& graph() const { return *graph_; }
  const GraphIr& ir() const { return GraphAccess::Ir(*graph_); }
  const OpActor& actor(size_t node) const { return *actors_[node]; }

  // Slots point at these, and never write them. Null if the value was not a constant.
  OpData* constant(ValueId id) const { return constants_[id].empty() ? nullptr : &constants_[id]; }
  OpData* nothing() const { return &constants_.back(); }

  // Its states and serial stages, which a stream's requests pass in order.
  size_t num_stations() const { return num_stations_; }

  ContextPool& contexts() const { return contexts_; }

  // These cover subgraphs too.
  absl::Span<actor::QueueMailbox* const> mailboxes() const { return mailboxes_; }
  int64_t bytes_held() const;
  void Trim() const;

 private:
  class Preparation;

  explicit Program(EngineCore& engine);

  std::optional<Graph> graph_;
  std::vector<std::unique_ptr<Program>> subprograms_;
  std::vector<std::unique_ptr<OpActor>> actors_;
  mutable std::vector<OpData> constants_;  // By value, and an empty one at the end.
  std::vector<actor::QueueMailbox*> mailboxes_;
  size_t num_stations_ = 0;
  bool has_serial_stage_ = false;
  int64_t weight_bytes_ = 0;
  mutable ContextPool contexts_;  // Last, since plans point into the rest.
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PREPARE_PROGRAM_H_
