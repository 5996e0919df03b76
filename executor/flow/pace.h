#ifndef TROUPE_EXECUTOR_FLOW_PACE_H_
#define TROUPE_EXECUTOR_FLOW_PACE_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "actor/base/clock.h"

namespace troupe::flow_internal {

// Chooses a step's *grain*, the most items in one firing, from what its recent firings have cost.
// A step never waits for that many, so items travel singly through an idle flow.
class Pace {
 public:
  // Taking a chunk through several steps costs 2 or 3 µs, mostly to fetch the flow's state from the
  // core that last had it. This keeps that under 1%, and still lets urgent work in soon.
  static constexpr int64_t kFiringNs = 400 * actor::kMicrosecond;
  // A chunk of plain items stays in the core's own cache.
  static constexpr size_t kMaxGrain = 1024;

  size_t grain() const { return grain_; }
  // Until it has been measured, an item counts as a whole firing's work.
  double item_ns() const { return items_ > 0 ? ns_ / items_ : kFiringNs; }

  void Limit(size_t most) {
    most_ = std::clamp<size_t>(most, 1, most_);
    grain_ = least_ = std::min(least_, most_);
  }
  // For a step whose results own memory, of which nothing can be seen here. Writing memory takes
  // time, so short firings keep large results in the cache, and spare the allocator bursts that it
  // would return to the system and fault in again.
  void Shorten() {
    target_ns_ = longest_ns_ = 25 * actor::kMicrosecond;
    owns_memory_ = true;
  }
  // If a firing takes longer than this, it is worth asking whether page faults were the cause.
  double suspect_ns() const {
    return owns_memory_ && grain_ > least_ ? 1.5 * target_ns_ : INFINITY;
  }
  // They were, so even these firings make too much at once. They get back to their length over a
  // few thousand firings.
  void BackOff() { target_ns_ = std::max(target_ns_ / 2, kShortestFiringNs); }
  // For a step whose firings are shared by `threads`, which all wait for the last item.
  void Widen(size_t threads) {
    target_ns_ = longest_ns_ = 2 * kFiringNs;
    grain_ = least_ = std::min(4 * threads, most_);
  }

  // `next_grain` is that of the step that gets the results. This one makes no more at once, so that
  // few items queue ahead of a slow step.
  void Record(size_t items, size_t results, int64_t elapsed_ns, size_t next_grain) {
    results_ += static_cast<double>(results);
    if (items == 0) return;
    items_ += static_cast<double>(items);
    ns_ += static_cast<double>(std::max<int64_t>(elapsed_ns, 1));
    target_ns_ = std::min(target_ns_ * kRecovery, longest_ns_);
    // It grows by steps, in case the first items were unusually cheap.
    double grain = std::min(target_ns_ * items_ / ns_, 2.0 * static_cast<double>(grain_));
    if (results_ * grain > static_cast<double>(next_grain) * items_)
      grain = static_cast<double>(next_grain) * items_ / results_;
    grain_ = std::clamp(static_cast<size_t>(std::lround(grain)), least_, most_);
    for (double* sum : {&items_, &results_, &ns_}) *sum *= kDecay;
    if (results_ < 1e-9) results_ = 0;  // Before it becomes a denormal, which is slow.
  }

 private:
  static constexpr double kDecay = 0.8;
  static constexpr double kShortestFiringNs = 4 * actor::kMicrosecond;
  static constexpr double kRecovery = 1 + 1.0 / 4096;

  size_t grain_ = 1;
  // Sums over the firings, in which older ones count for less.
  double items_ = 0;
  double results_ = 0;
  double ns_ = 0;

  double target_ns_ = kFiringNs;
  double longest_ns_ = kFiringNs;
  bool owns_memory_ = false;
  size_t least_ = 1;
  size_t most_ = kMaxGrain;
};

}  // namespace troupe::flow_internal

#endif  // TROUPE_EXECUTOR_FLOW_PACE_H_
