#ifndef TROUPE_ACTOR_BASE_CLOCK_H_
#define TROUPE_ACTOR_BASE_CLOCK_H_

#include <chrono>
#include <cstdint>

namespace troupe::actor {

// Times and durations are nanoseconds in an int64_t, so that they fit in atomics.
inline constexpr int64_t kMicrosecond = 1'000;
inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kNever = INT64_MAX;

// The monotonic clock. A reading costs about 20 ns.
inline int64_t NowNs() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline std::chrono::steady_clock::time_point TimePointOf(int64_t ns) {
  return std::chrono::steady_clock::time_point(std::chrono::nanoseconds(ns));
}

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_BASE_CLOCK_H_
