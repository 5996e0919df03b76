#ifndef TROUPE_EXAMPLES_SERVE_CORE_SEQUENCES_H_
#define TROUPE_EXAMPLES_SERVE_CORE_SEQUENCES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "examples/serve/core/parameters.h"
#include "troupe/executor.h"
#include "troupe/stream.h"

namespace example {

// A request's place in a sequence.
struct SequenceMark {
  // Takes the parameters sequence_id, sequence_start and sequence_end. It gives nothing for a
  // request that is in no sequence.
  static absl::StatusOr<std::optional<SequenceMark>> Take(Parameters& parameters);

  std::string id;  // A string is in quotes, so that 7 and "7" differ.
  bool starts = false;
  bool ends = false;
};

struct SequenceLimits {
  int64_t max_open = 1024;
  int max_requests = 256;  // Of one sequence, waiting or running.
  absl::Duration max_idle = absl::Minutes(1);
};

// Triton's sequence extension for one model: a Stream for each sequence that is open. Any thread
// may call any method, and requests in flight keep it alive.
class Sequences : public std::enable_shared_from_this<Sequences> {
 public:
  Sequences(const troupe::Executor& executor, const SequenceLimits& limits)
      : executor_(executor), limits_(limits) {}

  // As Stream::Submit. After an error, `done` is not called.
  absl::StatusOr<troupe::Request> Submit(const SequenceMark& mark, troupe::Inputs inputs,
                                         troupe::RunOptions options,
                                         troupe::Executor::Callback done);

  // Closes those that have had no request for too long, as when a client has died.
  void CloseIdle();

  int64_t open() const;

 private:
  struct Sequence {
    troupe::Stream stream;
    int requests = 0;  // In flight.
    bool is_ending = false;
    absl::Time last_used = absl::Now();
  };

  absl::StatusOr<std::shared_ptr<Sequence>> Enter(const SequenceMark& mark);
  void Leave(const SequenceMark& mark, Sequence& sequence, const absl::Status& outcome);

  const troupe::Executor executor_;
  const SequenceLimits limits_;
  mutable std::mutex mutex_;  // Guards the map, and each sequence's fields.
  std::map<std::string, std::shared_ptr<Sequence>> open_;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_SEQUENCES_H_
