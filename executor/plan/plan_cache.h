#ifndef TROUPE_EXECUTOR_PLAN_PLAN_CACHE_H_
#define TROUPE_EXECUTOR_PLAN_PLAN_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "executor/plan/plan.h"

namespace troupe {

// The plans of one graph, by the shapes of their inputs. It is bounded, and any thread may use it.
// Warm runs do not come here, since an idle context keeps its plan.
class PlanCache {
 public:
  // What the graph leaves open of a run: sizes, and which ports are used.
  using Key = absl::InlinedVector<int64_t, 12>;

  explicit PlanCache(const ActorGraph& graph) : graph_(graph) {}

  Key KeyOf(const RunIo& io) const;
  absl::StatusOr<std::shared_ptr<const Plan>> FindOrMake(const Key& key, const RunIo& io);
  void Clear();

 private:
  const ActorGraph& graph_;
  std::mutex mutex_;
  absl::flat_hash_map<Key, std::shared_ptr<const Plan>> plans_;
  std::vector<Key> keys_;  // Of `plans_`, to choose one at random.
  std::minstd_rand random_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PLAN_PLAN_CACHE_H_
