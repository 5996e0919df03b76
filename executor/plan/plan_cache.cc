#include "executor/plan/plan_cache.h"

#include <algorithm>
#include <utility>

#include "executor/plan/specialize.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// A step takes about a kilobyte with its bound kernel, so a small graph can afford more plans. They
// are the ones for which planning costs the most beside a run.
size_t MaxPlans(size_t steps_in_each) {
  constexpr size_t kSteps = 65'536;
  return std::clamp<size_t>(kSteps / steps_in_each, 128, 1024);
}

}  // namespace

PlanCache::Key PlanCache::KeyOf(const RunIo& io) const {
  const absl::Span<const Port> ports = graph_.graph->inputs();
  Key key;
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::optional<Dims>& dims = ports[i].type.dims;
    const Tensor* const tensor = ports[i].optional ? TensorOf(graph_.ir(), io, i) : io.tensor(i);
    if (ports[i].optional) key.push_back(tensor != nullptr || io.type(i) != typeid(void) ? 1 : 0);
    if (tensor == nullptr) continue;
    if (!dims) key.push_back(tensor->rank());
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      if (!dims || !(*dims)[axis].is_constant()) key.push_back(tensor->dim(axis));
    }
  }
  key.insert(key.end(), io.unwanted.begin(), io.unwanted.end());
  return key;
}

absl::StatusOr<std::shared_ptr<const Plan>> PlanCache::FindOrMake(const Key& key, const RunIo& io) {
  std::shared_ptr<const Plan> evicted;  // Dropped after the mutex.
  std::unique_lock lock(mutex_);
  if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
  lock.unlock();
  TROUPE_ASSIGN_OR_RETURN(const std::shared_ptr<const Plan> plan, MakePlan(graph_, io));
  lock.lock();
  if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
  if (keys_.size() < MaxPlans(plan->steps.size())) {
    keys_.push_back(key);
  } else {
    // At random. Evicting the least recently used would miss every time on a cycle of shapes that
    // is one longer than the cache.
    Key& victim = keys_[random_() % keys_.size()];
    if (auto entry = plans_.extract(victim)) evicted = std::move(entry.mapped());
    victim = key;
  }
  return plans_[key] = plan;
}

void PlanCache::Clear() {
  decltype(plans_) dropped;
  const std::lock_guard lock(mutex_);
  dropped.swap(plans_);
  keys_ = {};
}

}  // namespace troupe
