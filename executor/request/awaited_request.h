#ifndef TROUPE_EXECUTOR_REQUEST_AWAITED_REQUEST_H_
#define TROUPE_EXECUTOR_REQUEST_AWAITED_REQUEST_H_

#include <utility>

#include "actor/pool.h"
#include "executor/request/request.h"

namespace troupe {

// A request whose caller waits for it.
class AwaitedRequest final : public RequestCore {
 public:
  AwaitedRequest(ExecutorCore& executor, const RunOptions& options)
      : RequestCore(executor, options, Kind::kAwaited) {}

  using RequestCore::SetInputs;
  using RequestCore::SetSequence;

  // `so_far` is the outcome of setting it up.
  absl::Status Run(absl::Status so_far) {
    TROUPE_RETURN_IF_ERROR(Open(std::move(so_far)));
    Await();
    return status();
  }
  absl::StatusOr<Outputs> RunForOutputs(absl::Status so_far) {
    TROUPE_RETURN_IF_ERROR(Run(std::move(so_far)));
    return TakeOutputs();
  }

 private:
  void OnEnd() override {
    LeaveSequence();
    pool().Finish(*this);
  }
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_AWAITED_REQUEST_H_
