#ifndef TROUPE_EXECUTOR_ADMISSION_SHARING_TRIAL_H_
#define TROUPE_EXECUTOR_ADMISSION_SHARING_TRIAL_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace troupe {

// Finds out by experiment whether an executor's small requests are faster on one thread.
//
// Handing over a few microseconds of work pays between cores that share a cache, and costs several
// times the work between cores that do not. A virtual machine may move from one case to the other
// at any time. So now and then a short series of requests is timed each way, and the faster way is
// used until the next trial. Any thread may use it; a race can spoil only one trial.
class SharingTrial {
 public:
  // Requests that take longer than this gain from other cores on any machine.
  static constexpr int64_t kLongestRequestNs = 150'000;

  struct Choice {
    bool works_alone = false;
    bool is_timed = false;  // The request should call Record when it has run.
  };

  // For a request that is about to start.
  Choice Next() {
    const uint32_t position = position_.load(kRelaxed);
    position_.store((position + 1) % kPeriod, kRelaxed);
    if (position < 2 * kSeries) return {position >= kSeries, position % kSeries >= kWarmUp};
    if (position == 2 * kSeries) Decide();
    return {.works_alone = works_alone_.load(kRelaxed)};
  }

  void Record(Choice choice, int64_t duration_ns) {
    (choice.works_alone ? alone_ : shared_).Add(static_cast<float>(duration_ns));
  }

 private:
  static constexpr std::memory_order kRelaxed = std::memory_order_relaxed;
  // The start of a series wakes the helpers and moves the data, and is not timed. Well under 1% of
  // requests take the slower way, so trials do not show in the 99th percentile.
  static constexpr uint32_t kWarmUp = 14;
  static constexpr uint32_t kSeries = 24;
  static constexpr uint32_t kPeriod = 4096;

  class Times {
   public:
    void Add(float ns) {
      count_.store(count_.load(kRelaxed) + 1, kRelaxed);
      sum_.store(sum_.load(kRelaxed) + ns, kRelaxed);
      longest_.store(std::max(longest_.load(kRelaxed), ns), kRelaxed);
    }
    // Leaves out the longest, which may have been interrupted. It is 0 if there are too few.
    float TakeMean() {
      const float count = count_.exchange(0, kRelaxed);
      const float sum = sum_.exchange(0, kRelaxed) - longest_.exchange(0, kRelaxed);
      return count > 1 ? sum / (count - 1) : 0;
    }

   private:
    std::atomic<float> count_ = 0;
    std::atomic<float> sum_ = 0;
    std::atomic<float> longest_ = 0;
  };

  // The way changes only for a clear gain.
  void Decide() {
    const float shared = shared_.TakeMean();
    const float alone = alone_.TakeMean();
    if (shared == 0 || alone == 0) return;
    if (alone < 0.95f * shared) works_alone_.store(true, kRelaxed);
    if (shared < 0.95f * alone) works_alone_.store(false, kRelaxed);
  }

  std::atomic<uint32_t> position_ = 0;
  std::atomic<bool> works_alone_ = false;
  Times shared_;
  Times alone_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ADMISSION_SHARING_TRIAL_H_
