#ifndef TROUPE_EXECUTOR_ADMISSION_COST_MODEL_H_
#define TROUPE_EXECUTOR_ADMISSION_COST_MODEL_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>

#include "actor/base/sharded.h"
#include "executor/admission/sharing_trial.h"
#include "executor/metrics/request_timing.h"

namespace troupe {

// What an executor's requests have lately cost, by the size of their inputs. Each shard learns by
// itself, so that no request writes what another core reads. Any thread may use it; an update that
// races with another may be lost, which does no harm to an estimate.
class CostModel {
 public:
  // Running averages, as TCP keeps them for round trips. All are 0 until the first sample.
  class Estimate {
   public:
    // The time that a request keeps a thread, which is what executors share.
    int64_t busy_ns() const { return static_cast<int64_t>(busy_.load(kRelaxed)); }
    // The time from its start within which nearly every request ends.
    int64_t safe_duration_ns() const {
      return static_cast<int64_t>(1.25f * mean_.load(kRelaxed) + 3 * deviation_.load(kRelaxed));
    }
    int64_t mean_duration_ns() const { return static_cast<int64_t>(mean_.load(kRelaxed)); }

    Timing ChooseTiming(int64_t arrival_ns) {
      return sampler_.Next(arrival_ns, mean_duration_ns());
    }

    // Whether a request that is about to start should keep its short pieces of work to itself.
    SharingTrial::Choice ChooseSharing() {
      return mean_duration_ns() < SharingTrial::kLongestRequestNs ? sharing_.Next()
                                                                  : SharingTrial::Choice();
    }
    SharingTrial& sharing() { return sharing_; }

    void Record(int64_t duration_ns, int64_t parked_ns) {
      const auto duration = static_cast<float>(duration_ns);
      const float mean = mean_.load(kRelaxed);
      if (mean > 0) Blend(deviation_, std::min(std::abs(duration - mean), mean), 0.125f);
      Learn(mean_, duration);
      Learn(busy_, static_cast<float>(std::max<int64_t>(duration_ns - parked_ns, 1)));
    }

   private:
    static constexpr std::memory_order kRelaxed = std::memory_order_relaxed;

    static void Blend(std::atomic<float>& average, float sample, float weight) {
      const float before = average.load(kRelaxed);
      average.store(before + weight * (sample - before), kRelaxed);
    }

    // A first run, or one that lost its core, can take many times too long. So a high sample counts
    // for no more than a few times the average, and a far lower one is believed quickly.
    static void Learn(std::atomic<float>& average, float sample) {
      const float before = average.load(kRelaxed);
      if (before == 0) return average.store(sample, kRelaxed);
      Blend(average, std::min(sample, 4 * before), sample < before / 2 ? 0.5f : 0.125f);
    }

    std::atomic<float> mean_ = 0;
    std::atomic<float> deviation_ = 0;
    std::atomic<float> busy_ = 0;
    TimingSampler sampler_;
    SharingTrial sharing_;
  };

  explicit CostModel(int permits) : shards_(permits) {}

  Estimate& For(int64_t input_bytes) {
    return shards_.local()[std::bit_width(static_cast<uint64_t>(input_bytes)) % kSizeClasses];
  }

 private:
  // Powers of two. Sizes that are 65,536 times apart share one, which hardly happens in one model.
  static constexpr size_t kSizeClasses = 16;
  actor::Sharded<std::array<Estimate, kSizeClasses>> shards_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ADMISSION_COST_MODEL_H_
