#include "executor/memory/weight_cache.h"

#include <utility>

#include "graph/base/status.h"

namespace troupe {

absl::StatusOr<WeightCache::Weights> WeightCache::FindOrPack(
    const std::string& key, size_t bytes, absl::FunctionRef<void(std::byte*)> fill) {
  std::unique_lock lock(mutex_);
  if (Weights known = entries_[key].lock()) return known;
  lock.unlock();

  TROUPE_ASSIGN_OR_RETURN(Allocator::Buffer buffer, allocator_.AllocateLasting(bytes));
  fill(buffer.get());
  const auto handle = std::make_shared<Allocator::Buffer>(std::move(buffer));
  const Weights weights(handle, handle->get());

  lock.lock();
  if (Weights raced = entries_[key].lock()) return raced;
  entries_[key] = weights;
  if (entries_.size() >= next_sweep_) {
    absl::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * entries_.size() + 64;
  }
  return weights;
}

}  // namespace troupe
