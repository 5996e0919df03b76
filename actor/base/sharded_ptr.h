#ifndef TROUPE_ACTOR_BASE_SHARDED_PTR_H_
#define TROUPE_ACTOR_BASE_SHARDED_PTR_H_

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "actor/base/sharded.h"
#include "actor/base/spin.h"

namespace troupe::actor {

// A shared_ptr that many threads copy at once, and that seldom changes. Each shard hands out
// references with a count of their own, so that copying one writes nothing that another core does.
// Any thread may call any method.
template <class T>
class ShardedPtr {
 public:
  explicit ShardedPtr(int permits) : shards_(permits) {}

  std::shared_ptr<T> Load() const {
    Shard& shard = shards_.local();
    const std::lock_guard lock(shard.mutex);
    return shard.reference;
  }

  // Every Load that begins after this returns gives `value`. If it throws, nothing has changed.
  // The old references are returned, so that the caller can drop them outside its locks.
  [[nodiscard]] std::vector<std::shared_ptr<T>> Exchange(const std::shared_ptr<T>& value) {
    std::vector<std::shared_ptr<T>> references(shards_.size());
    for (std::shared_ptr<T>& reference : references)
      reference = std::shared_ptr<T>(std::make_shared<Holder>(value), value.get());
    for (size_t i = 0; i < shards_.size(); ++i) {
      const std::lock_guard lock(shards_[i].mutex);
      shards_[i].reference.swap(references[i]);
    }
    return references;
  }

 private:
  // Its alignment gives its reference count a cache line to itself.
  struct alignas(kCacheLine) Holder {
    explicit Holder(std::shared_ptr<T> value) : value(std::move(value)) {}
    std::shared_ptr<T> value;
    PrefetchGap gap = {};
  };
  struct Shard {
    SpinThenBlockMutex mutex;
    std::shared_ptr<T> reference;
  };

  mutable Sharded<Shard> shards_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_SHARDED_PTR_H_
