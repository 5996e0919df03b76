#ifndef TROUPE_TOOLS_LATENCIES_H_
#define TROUPE_TOOLS_LATENCIES_H_

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <vector>

namespace troupe::tools {

// Percentiles of any number of durations, to within 0.1%, in fixed memory.
class Latencies {
 public:
  void Record(std::chrono::nanoseconds latency) {
    const auto nanoseconds =
        static_cast<uint64_t>(std::clamp<int64_t>(latency.count(), 0, kLongest));
    const int dropped = std::max(0, static_cast<int>(std::bit_width(nanoseconds)) - kKeptBits);
    ++counts_[dropped * kPerOctave + (nanoseconds >> dropped)];
  }

  int64_t count() const {
    int64_t sum = 0;
    for (const int64_t bucket : counts_) sum += bucket;
    return sum;
  }

  // The smallest latency that at least `fraction` of the recorded ones do not exceed. At least one
  // must have been recorded.
  double PercentileMicroseconds(double fraction) const {
    auto wanted = static_cast<int64_t>(std::ceil(fraction * count()));
    int bucket = 0;
    while ((wanted -= counts_[bucket]) > 0) ++bucket;
    const int dropped = std::max(0, bucket / kPerOctave - 1);
    return std::ldexp(bucket - dropped * kPerOctave + 0.5, dropped) / 1000;
  }

 private:
  // A bucket holds the durations that have the same leading bits.
  static constexpr int kKeptBits = 10;
  static constexpr int kPerOctave = 1 << (kKeptBits - 1);
  static constexpr int kOctaves = 34;
  static constexpr int64_t kLongest =
      (int64_t{1} << (kOctaves + kKeptBits - 2)) - 1;  // 73 minutes.

  std::vector<int64_t> counts_ = std::vector<int64_t>(kOctaves * kPerOctave);
};

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_LATENCIES_H_
