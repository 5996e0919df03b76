#ifndef TROUPE_ACTOR_SHARING_RECORD_H_
#define TROUPE_ACTOR_SHARING_RECORD_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "actor/base/clock.h"
#include "actor/base/spin.h"

namespace troupe::actor {

// Whether sharing loops has lately saved time or lost it.
//
// When the host keeps every core busy, a helper often loses its core in the middle of a claim, and
// the loop's owner then waits for a whole time slice of the system's scheduler. That costs far more
// than the helper gave. So gains and losses are added up, and sharing pauses when the sum is
// negative. It is only a hint, so updates that race may be lost.
class SharingRecord {
 public:
  bool Pays() {
    const int64_t resume_ns = resume_ns_.load(std::memory_order_relaxed);
    if (resume_ns == 0) return true;
    if (NowNs() < resume_ns) return false;
    resume_ns_.store(0, std::memory_order_relaxed);
    return true;
  }

  // `gain_ns` is what helpers saved the owner of a loop, less the time that it waited for them.
  void Add(int64_t gain_ns) {
    const int64_t before = balance_ns_.load(std::memory_order_relaxed);
    const int64_t balance = std::min(before + gain_ns, kMostCredit);
    // While all goes well this writes nothing, so owners on different cores do not contend.
    if (balance == before || (gain_ns < 0 && gain_ns > -kNegligible)) return;
    balance_ns_.store(std::max<int64_t>(balance, 0), std::memory_order_relaxed);
    if (balance < 0) {
      const int64_t pause = std::min(-gain_ns * kPausePerLoss, kLongestPause);
      resume_ns_.store(NowNs() + pause, std::memory_order_relaxed);
    }
  }

 private:
  // Enough to ride out the odd interruption on a machine that is otherwise free.
  static constexpr int64_t kMostCredit = 10 * kMillisecond;
  static constexpr int64_t kNegligible = 100 * kMicrosecond;
  // Trying again risks another such loss, which then costs about a fiftieth of the time.
  static constexpr int64_t kPausePerLoss = 50;
  static constexpr int64_t kLongestPause = 250 * kMillisecond;

  alignas(kCacheLine) std::atomic<int64_t> balance_ns_ = kMostCredit;
  std::atomic<int64_t> resume_ns_ = 0;  // 0 unless sharing is paused.
};

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_SHARING_RECORD_H_
