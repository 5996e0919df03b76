#include "graph/base/random_seed.h"

#include <sys/random.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

namespace troupe {

// No generator is kept in memory, because the children of a fork would all continue the same one.
uint64_t FreshSeed() {
  uint64_t seed;
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed) return seed;
  // Early in a boot, or in a sandbox that forbids the call.
  static std::atomic<uint64_t> calls = 0;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return RandomBits(RandomBits(now, getpid()), calls.fetch_add(1, std::memory_order_relaxed));
}

}  // namespace troupe
