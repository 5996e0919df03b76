#ifndef TROUPE_EXECUTOR_REQUEST_SUBMITTED_REQUEST_H_
#define TROUPE_EXECUTOR_REQUEST_SUBMITTED_REQUEST_H_

#include <condition_variable>
#include <memory>
#include <mutex>

#include "executor/request/request.h"

namespace troupe {

// A request that ends in a callback. It keeps itself and its executor alive until then.
class SubmittedRequest final : private OwnedOptions, public RequestCore {
 public:
  // Null if it ended at once. `find_sequence` gives null outside a stream, and may throw.
  static std::shared_ptr<SubmittedRequest> Submit(
      const std::shared_ptr<ExecutorCore>& executor, Inputs inputs, RunOptions options,
      Executor::Callback done, absl::FunctionRef<std::shared_ptr<Sequence>()> find_sequence);

  SubmittedRequest(std::shared_ptr<ExecutorCore> executor, RunOptions options);

  void Wait();
  bool done();

 private:
  void OnEnd() override;

  std::shared_ptr<ExecutorCore> executor_;
  std::shared_ptr<SubmittedRequest> self_;
  Executor::Callback callback_;

  std::mutex done_mutex_;
  std::condition_variable became_done_;
  bool done_ = false;
};

// Whether this thread is in a callback of the engine's.
bool IsInCallback(const EngineCore& engine);
// The same, unless it is in a firing of a Run that the callback has made.
bool IsDirectlyInCallback(const EngineCore& engine);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_SUBMITTED_REQUEST_H_
