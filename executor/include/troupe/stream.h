#ifndef TROUPE_STREAM_H_
#define TROUPE_STREAM_H_

#include <memory>
#include <utility>

#include "troupe/executor.h"

namespace troupe {

// The settings of a Stream. A plain value.
struct StreamOptions {
  // Makes `max_requests` 16 and `max_running` 2, or 128 and 32 for requests of a few microseconds,
  // which cost less than handing one to another thread does. The higher bounds are only for a
  // producer that waits for room, and not for requests that await promises or are dropped when old.
  static constexpr int kAutomatic = -1;

  // Bounds the requests that are waiting or running, on top of the executor's admission.
  int max_requests = kAutomatic;
  // How many may overlap, each in other parts of the graph. The rest wait, and hold no arena.
  int max_running = kAutomatic;

  // For live sources: a request that finds the stream full takes the place of the oldest that is
  // waiting, which ends with kAborted. If the executor is full, it takes the place of the oldest in
  // any such stream that has a newer one behind it. Otherwise RunOptions::when_full decides.
  bool drop_oldest = false;
};

// One sequence of requests that carries a graph's state (GraphBuilder::State, and a model's
// variables) from each to the next. Streams of one executor run in parallel and share its weights.
//
// Requests pass through each state and each serial stage in the order in which they were made, and
// those that succeed end in that order too. One that ends before a stage has been given a value
// from a state, and before a state has been updated, leaves the stream intact. If one fails, is
// cancelled or expires later than that, all after it fail with kFailedPrecondition until Reset.
//
// Any thread may call any method. Copies share one stream, which keeps its executor alive. Dropping
// the last lets its requests finish, and then frees the state.
class Stream {
 public:
  explicit Stream(const Executor& executor, const StreamOptions& options = {});
  Stream(const Stream&) = default;  // There is no move, and so no empty state.
  Stream& operator=(const Stream&) = default;

  // As in Executor. If a callback waits for a later request of its stream, that request may end
  // before the callback has returned.
  absl::StatusOr<Outputs> Run(Inputs inputs,
                              const RunOptions& options = RunOptions::Defaults()) const;
  Request Submit(Inputs inputs, RunOptions options, Executor::AnyCallback done) const;
  Request Submit(Inputs inputs, Executor::AnyCallback done) const {
    return Submit(std::move(inputs), {}, std::move(done));
  }
  Future RunAsync(Inputs inputs, RunOptions options) const;
  Future RunAsync(Inputs inputs) const { return RunAsync(std::move(inputs), {}); }

  // Begins a new sequence, from fresh state and on the same version. Requests made before finish on
  // the old one.
  void Reset() const;
  // Cancels the requests of the current sequence, and refuses more (kFailedPrecondition) until
  // Reset. It returns after the callbacks of those that had not started.
  void Close() const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace troupe

#endif  // TROUPE_STREAM_H_
