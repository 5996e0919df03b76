// Reading the clock at a request's start and end would cost the smallest requests a tenth of their
// time. So of small requests that arrive close together, only a sample is timed, and the metrics
// count each of the others with the times of the latest sample.
#ifndef TROUPE_EXECUTOR_METRICS_REQUEST_TIMING_H_
#define TROUPE_EXECUTOR_METRICS_REQUEST_TIMING_H_

#include <atomic>
#include <cstdint>

#include "actor/base/clock.h"
#include "executor/metrics/tally.h"

namespace troupe {

enum class Timing : uint8_t {
  kSkipped,
  kOwn,     // Its times stand for itself alone.
  kSample,  // They also stand for the skipped ones that follow.
};

struct RequestTimes {
  Timing timing = Timing::kSkipped;
  TimeTally::Sample queue_wait = {};
  TimeTally::Sample latency = {};
};

// Chooses which requests of one kind to time. Any thread may use it; a race only shifts the choice.
class TimingSampler {
 public:
  // `typical_ns` is how long such requests take, or 0 if that is not known yet.
  Timing Next(int64_t arrival_ns, int64_t typical_ns) {
    const int64_t gap_ns = arrival_ns - last_arrival_ns_.load(std::memory_order_relaxed);
    last_arrival_ns_.store(arrival_ns, std::memory_order_relaxed);
    if (typical_ns == 0 || typical_ns > kWorthTimingNs || gap_ns > kWorthTimingNs)
      return Timing::kOwn;
    const uint32_t count = count_.load(std::memory_order_relaxed);
    count_.store(count + 1, std::memory_order_relaxed);
    return count % kPeriod == 0 ? Timing::kSample : Timing::kSkipped;
  }

 private:
  // Two readings are 0.2% of this.
  static constexpr int64_t kWorthTimingNs = 20 * actor::kMicrosecond;
  // A prime, so that it does not keep step with callers who submit in bursts.
  static constexpr uint32_t kPeriod = 17;

  std::atomic<int64_t> last_arrival_ns_ = 0;
  std::atomic<uint32_t> count_ = 0;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_METRICS_REQUEST_TIMING_H_
