// The clients' own account of their requests, to which the engine's is held.
#ifndef TROUPE_TEST_SOAK_LEDGER_H_
#define TROUPE_TEST_SOAK_LEDGER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "test/soak/model.h"

namespace troupe::soak {

// Any thread may use it.
class Ledger {
 public:
  int64_t requests() const { return requests_; }
  int64_t ended_with(absl::StatusCode code) const { return by_code_[static_cast<int>(code)]; }

  // For a request that has ended, and that its client has judged without an Entry.
  void Count(absl::StatusCode code) {
    ++requests_;
    ++by_code_[static_cast<int>(code)];
  }

  // Once no more requests are made: waits for all to end, and fails unless the engine agrees.
  void Audit(const Engine& engine) const;

 private:
  friend class Entry;

  std::atomic<int64_t> requests_ = 0;
  std::atomic<int64_t> open_ = 0;
  std::array<std::atomic<int64_t>, static_cast<int>(absl::StatusCode::kUnauthenticated) + 1>
      by_code_ = {};
};

// What is known of one of a stream's sequences.
struct SequenceRecord {
  SequenceRecord(int64_t oldest_generation, bool drops_oldest)
      : oldest_generation(oldest_generation), drops_oldest(drops_oldest) {}

  const int64_t oldest_generation;
  const bool drops_oldest;
  int requests = 0;
  std::atomic<bool> closed = false;
  std::atomic<bool> may_be_broken = false;  // Some request has a deadline, or was cancelled.
  std::atomic<int> successes = 0;
  std::atomic<int> latest_success = -1;  // Its position.
};

// One request, from before it is made. It fails the soak unless the request ends exactly once, with
// the right answer or an error for which its client gave cause.
class Entry {
 public:
  // `sequence` is null outside a stream.
  Entry(Ledger& ledger, const Model& model, size_t sample, const RunOptions& options,
        std::shared_ptr<SequenceRecord> sequence);
  Entry(const Entry&) = delete;
  ~Entry();

  void WillCancel();
  void End(const Answer& answer);

 private:
  void CheckSuccess(const Tensors& given) const;
  bool HasCause(const absl::Status& error) const;
  std::string Describe() const;

  Ledger& ledger_;
  const Model& model_;
  const size_t sample_;
  const bool has_deadline_;
  const bool waits_for_room_;
  const std::shared_ptr<SequenceRecord> sequence_;
  const int64_t oldest_generation_;
  const int position_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> ended_ = false;
};

}  // namespace troupe::soak

#endif  // TROUPE_TEST_SOAK_LEDGER_H_
