#ifndef TROUPE_EXECUTOR_RUN_CONTEXT_POOL_H_
#define TROUPE_EXECUTOR_RUN_CONTEXT_POOL_H_

#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "executor/run/op_context.h"

namespace troupe {

// A program's plans, by input shapes, and their idle contexts. Both are bounded. Any thread may use
// it.
class ContextPool {
 public:
  ContextPool(const Program& program, Allocator& allocator, int threads);
  ~ContextPool();

  // Starts a run whose inputs have been checked. On an error there is no run, and no io.OnRunEnd.
  absl::Status Start(RunIo& io, RequestCore& request, actor::Worker& worker);
  void Return(OpContext& context);

  // Makes what a run like `io` will need.
  absl::Status Warm(const RunIo& io);
  void Trim();

  const GraphIr& graph() const;
  // Of the runs under way.
  int64_t arena_bytes();

 private:
  // What the graph leaves open of a run: sizes, and which ports are used.
  using Key = absl::InlinedVector<int64_t, 24>;
  struct Entry;

  Key KeyOf(const RunIo& io) const;
  absl::StatusOr<OpContext*> Take(const RunIo& io);
  std::shared_ptr<Entry> Insert(Key key, const std::shared_ptr<Entry>& entry);

  const Program& program_;
  Allocator& allocator_;
  const size_t max_idle_contexts_;  // For each plan.

  actor::BriefMutex mutex_;
  absl::flat_hash_map<Key, std::shared_ptr<Entry>> entries_;
  uint64_t uses_ = 0;
  int64_t arena_bytes_ = 0;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_RUN_CONTEXT_POOL_H_
