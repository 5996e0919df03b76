#ifndef TROUPE_EXECUTOR_MEMORY_WEIGHT_CACHE_H_
#define TROUPE_EXECUTOR_MEMORY_WEIGHT_CACHE_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "executor/memory/allocator.h"

namespace troupe {

// Lets all of an engine's executors share one copy of the same packed constants, for as long as any
// of them needs it. Any thread may use it.
class WeightCache {
 public:
  using Weights = std::shared_ptr<const std::byte>;

  explicit WeightCache(Allocator& allocator) : allocator_(allocator) {}

  // `key` names the constants' identities and the packing.
  absl::StatusOr<Weights> FindOrPack(const std::string& key, size_t bytes,
                                     absl::FunctionRef<void(std::byte*)> fill);

 private:
  Allocator& allocator_;
  std::mutex mutex_;
  // Weak in a handle to the buffer, since a weak pointer to the buffer itself would keep its block.
  absl::flat_hash_map<std::string, std::weak_ptr<const std::byte>> entries_;
  size_t next_sweep_ = 64;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_MEMORY_WEIGHT_CACHE_H_
