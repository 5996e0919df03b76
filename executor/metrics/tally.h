// Histograms as they are recorded: of fixed size, and with no lock of their own.
#ifndef TROUPE_EXECUTOR_METRICS_TALLY_H_
#define TROUPE_EXECUTOR_METRICS_TALLY_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "troupe/metrics.h"

namespace troupe {

// `Scale` has the buckets' kBounds, and kPerUnit: how many recorded units make one that is shown.
template <class Scale>
class Tally {
 public:
  // A value and its bucket, so that several tallies can take it for one search.
  class Sample {
   public:
    Sample() = default;
    Sample(int64_t value) {
      value = std::max<int64_t>(value, 0);
      value_ = static_cast<double>(value);
      bucket_ = kFirstBuckets[std::bit_width(static_cast<uint64_t>(value))];
      while (bucket_ < kBounds.size() && value > kBounds[bucket_]) ++bucket_;
    }

   private:
    friend class Tally;

    double value_ = 0;
    size_t bucket_ = 0;
  };

  void Add(Sample sample, int64_t times = 1) {
    sum_ += sample.value_ * static_cast<double>(times);
    counts_[sample.bucket_] += times;
  }

  Tally& operator+=(const Tally& other) {
    sum_ += other.sum_;
    for (size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
    return *this;
  }

  Histogram Snapshot() const {
    Histogram histogram = {
        {kBounds.begin(), kBounds.end()}, {counts_.begin(), counts_.end()}, sum_ / Scale::kPerUnit};
    for (double& bound : histogram.bounds) bound /= Scale::kPerUnit;
    return histogram;
  }

 private:
  static constexpr auto kBounds = Scale::kBounds;
  // For each number of bits, the bucket of the least value that has so many.
  static constexpr auto kFirstBuckets = [] {
    std::array<uint8_t, 64> buckets = {};
    for (size_t bits = 1; bits < buckets.size(); ++bits) {
      for (const int64_t bound : kBounds) buckets[bits] += bound < int64_t{1} << (bits - 1) ? 1 : 0;
    }
    return buckets;
  }();

  // An int64_t of nanoseconds would overflow within a month of a full queue.
  double sum_ = 0;
  std::array<int64_t, kBounds.size() + 1> counts_ = {};
};

// Nanoseconds, from 1 µs to 750 s. The bounds are the round numbers that objectives are stated in,
// and include Prometheus's defaults.
struct TimeScale {
  static constexpr double kPerUnit = 1e9;
  static constexpr auto kBounds = [] {
    std::array<int64_t, 54> bounds = {1000, 1500, 2500, 3500, 5000, 7500};
    for (size_t i = 6; i < bounds.size(); ++i) bounds[i] = 10 * bounds[i - 6];
    return bounds;
  }();
};

// From 1 to 4,096, in two steps for each doubling.
struct SizeScale {
  static constexpr double kPerUnit = 1;
  static constexpr auto kBounds = [] {
    std::array<int64_t, 24> bounds = {1, 2, 3};
    for (size_t i = 3; i < bounds.size(); ++i) bounds[i] = 2 * bounds[i - 2];
    return bounds;
  }();
};

using TimeTally = Tally<TimeScale>;
using SizeTally = Tally<SizeScale>;

// The three that requests and flows both have.
struct Tallies {
  Tallies& operator+=(const Tallies& other) {
    latency += other.latency;
    queue_wait += other.queue_wait;
    batch_size += other.batch_size;
    return *this;
  }

  template <class AnyMetrics>
  void CopyTo(AnyMetrics& metrics) const {
    metrics.latency = latency.Snapshot();
    metrics.queue_wait = queue_wait.Snapshot();
    metrics.batch_size = batch_size.Snapshot();
  }

  TimeTally latency;
  TimeTally queue_wait;
  SizeTally batch_size;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_METRICS_TALLY_H_
