#ifndef TROUPE_EXECUTOR_ADMISSION_ACCOUNT_H_
#define TROUPE_EXECUTOR_ADMISSION_ACCOUNT_H_

#include <atomic>
#include <climits>
#include <cstdint>

#include "actor/base/sharded.h"
#include "executor/metrics/outcome.h"
#include "executor/metrics/request_timing.h"
#include "executor/metrics/tally.h"

namespace troupe {

// What admission bounds.
struct Usage {
  Usage& operator+=(Usage other) {
    return *this = {requests + other.requests, bytes + other.bytes};
  }
  Usage& operator-=(Usage other) {
    return *this = {requests - other.requests, bytes - other.bytes};
  }

  // As a limit: whether one more request of `added_bytes` fits beside `used`. A request that is
  // larger than the limit fits when it is alone.
  bool Fits(Usage used, int64_t added_bytes) const {
    return used.requests < requests && (used.requests == 0 || added_bytes <= bytes - used.bytes);
  }

  int64_t requests = 0;
  int64_t bytes = 0;  // Of input tensors.
};

// The bounds and the record of an executor, or of a whole engine. Only AdmissionControl touches it.
//
// Room is handed to the shards as *credits*. A request that leaves gives its room to its shard,
// where the next one finds it. When the account seems full, the credits are collected from all
// shards, so a request is refused only if it really is. The account is then *scarce*: no shard
// keeps credits, and `granted` is exact, until it is half empty again.
class Account {
 public:
  Account(int permits, Usage limits) : limits_(limits), ledgers_(permits) {}

 private:
  friend class AdmissionControl;

  struct Ledger {
    bool Covers(int64_t bytes) const { return credit.requests > 0 && credit.bytes >= bytes; }
    void Record(Outcome outcome, const RequestTimes& times) {
      outcomes.Add(outcome);
      tallies.queue_wait.Add(times.queue_wait);
      tallies.latency.Add(times.latency);
    }

    Usage credit;
    bool is_scarce = false;
    OutcomeCounts outcomes;
    RequestTimes latest_sample;  // Only an executor's has one.
    Tallies tallies;
  };

  bool IsHalfEmpty() const {
    return granted_.requests <= limits_.requests / 2 && granted_.bytes <= limits_.bytes / 2;
  }

  const Usage limits_;
  actor::Sharded<Ledger> ledgers_;
  // No request that is queued has a lower priority, so that a refusal seldom needs a search.
  std::atomic<int> lowest_priority_ = INT_MAX;

  // Admission's main lock guards these.
  alignas(actor::kCacheLine) Usage granted_;  // In use, or waiting as credit.
  // Requests that were let in beside less urgent ones that could not be evicted. The same limits
  // bound them.
  Usage overdraft_;
  bool is_scarce_ = false;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ADMISSION_ACCOUNT_H_
