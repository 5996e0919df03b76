#ifndef TROUPE_EXECUTOR_METRICS_OUTCOME_H_
#define TROUPE_EXECUTOR_METRICS_OUTCOME_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"

namespace troupe {

// How a request or a flow has ended, as metrics tell them apart.
enum class Outcome : uint8_t { kSucceeded, kFailed, kCancelled, kExpired, kRefused };

inline Outcome OutcomeOf(const absl::Status& status) {
  if (status.ok()) return Outcome::kSucceeded;
  if (absl::IsCancelled(status)) return Outcome::kCancelled;
  return absl::IsDeadlineExceeded(status) ? Outcome::kExpired : Outcome::kFailed;
}

class OutcomeCounts {
 public:
  void Add(Outcome outcome) { ++counts_[static_cast<size_t>(outcome)]; }

  template <class AnyMetrics>
  void AddTo(AnyMetrics& metrics) const {
    metrics.succeeded += Of(Outcome::kSucceeded);
    metrics.failed += Of(Outcome::kFailed);
    metrics.cancelled += Of(Outcome::kCancelled);
    metrics.expired += Of(Outcome::kExpired);
    if constexpr (requires { metrics.refused; }) metrics.refused += Of(Outcome::kRefused);
  }

 private:
  int64_t Of(Outcome outcome) const { return counts_[static_cast<size_t>(outcome)]; }

  std::array<int64_t, 5> counts_ = {};
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_METRICS_OUTCOME_H_
