// Spreading shared state over the cores, so that each finds its part in its own cache.
#ifndef TROUPE_ACTOR_BASE_SHARDED_H_
#define TROUPE_ACTOR_BASE_SHARDED_H_

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "actor/base/spin.h"

namespace troupe::actor {

// A number that tells this thread from the others that are computing now. It is the permit that the
// thread holds or last held, so the threads that hold one pool's permits all have different homes.
class ThreadHome {
 public:
  static uint32_t Get() {
    if (home == kNone) [[unlikely]]
      home = next_newcomer.fetch_add(1, std::memory_order_relaxed) % kNone;
    return home;
  }
  static void Set(uint32_t permit) { home = permit; }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;
  static constinit inline thread_local uint32_t home = kNone;
  static constinit inline std::atomic<uint32_t> next_newcomer = 0;
};

// A `T` for each of a pool's permits, on cache lines of its own. The home only makes it likely that
// a thread is alone on its shard: any thread may use any shard, so `T` needs its own lock.
template <class T>
class Sharded {
 public:
  explicit Sharded(int permits) : shards_(std::bit_ceil(static_cast<size_t>(permits))) {}

  size_t size() const { return shards_.size(); }
  uint32_t home() const { return ThreadHome::Get() & (size() - 1); }
  T& local() { return shards_[home()]; }
  T& operator[](size_t index) { return shards_[index]; }
  auto begin() { return shards_.begin(); }
  auto end() { return shards_.end(); }

 private:
  struct alignas(kCacheLine) Padded : T {
    PrefetchGap gap;
  };
  std::vector<Padded> shards_;
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_SHARDED_H_
