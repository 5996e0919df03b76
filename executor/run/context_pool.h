#ifndef TROUPE_EXECUTOR_RUN_CONTEXT_POOL_H_
#define TROUPE_EXECUTOR_RUN_CONTEXT_POOL_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "actor/base/intrusive_list.h"
#include "actor/base/sharded.h"
#include "actor/base/spin.h"
#include "executor/plan/plan_cache.h"
#include "executor/run/op_context.h"

namespace troupe {

// Starts the runs of one graph, and keeps their contexts for reuse. Each permit has its own idle
// contexts, so a warm run finds one that is still in its core's cache, under a lock that no other
// core takes. It is bounded, and any thread may use it.
class ContextPool final : private ContextOwner {
 public:
  ContextPool(const ActorGraph& graph, Resources& resources)
      : graph_(graph),
        allocator_(*resources.allocator),
        plans_(graph),
        shards_(resources.pool.permits()) {}
  ~ContextPool();

  // Starts a run whose inputs have been checked. On an error there is no run, and no io.OnRunEnd.
  absl::Status Start(RunIo& io, RequestScope& request, actor::Worker& worker);
  // Makes what a run like `io` will need.
  absl::Status Warm(const RunIo& io);
  // Frees the plans and the idle contexts.
  void Trim();

  // Of the runs under way.
  int64_t arena_bytes();

 private:
  struct Entry;
  struct Links {
    actor::ListLinks<Links> in_bucket;
    actor::ListLinks<Links> by_age;
  };
  using AgeList = actor::IntrusiveList<Links, &Links::by_age>;

  // A hash table that never allocates, since giving a context back must not fail.
  struct Shard {
    static constexpr size_t kBuckets = 32;

    void Insert(Entry& entry);
    void Remove(Entry& entry);

    actor::SpinThenBlockMutex mutex;
    size_t num_idle = 0;
    size_t idle_bytes = 0;
    int64_t arena_bytes = 0;
    AgeList by_age;  // It owns them.
    std::array<actor::IntrusiveList<Links, &Links::in_bucket>, kBuckets> buckets;
  };

  absl::StatusOr<Entry*> Take(const RunIo& io);
  void Return(OpContext& context) override;
  static void Delete(const AgeList& entries);

  const ActorGraph& graph_;
  Allocator& allocator_;
  PlanCache plans_;
  actor::Sharded<Shard> shards_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_RUN_CONTEXT_POOL_H_
