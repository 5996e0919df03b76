#ifndef TROUPE_EXECUTOR_REQUEST_AWAITED_REQUEST_H_
#define TROUPE_EXECUTOR_REQUEST_AWAITED_REQUEST_H_

#include <utility>

#include "executor/request/request_core.h"

namespace troupe {

// A request whose caller waits for it in Run.
class AwaitedRequest final : public RequestCore {
 public:
  AwaitedRequest(ExecutorVersion& version, const RunOptions& options)
      : RequestCore(version, options, Reply::kByReturning) {}

  using RequestCore::SetInputs;
  using RequestCore::SetStream;

  // `so_far` is the outcome of setting it up.
  absl::Status Run(absl::Status so_far) {
    Open(std::move(so_far));
    Await();
    return status();
  }

  absl::StatusOr<Outputs> RunForOutputs(absl::Status so_far) {
    Run(std::move(so_far)).IgnoreError();
    return TakeOutputs();
  }

 private:
  void OnEnd(actor::Worker*, AdmissionControl::Hold) override {
    LeaveStream();
    actor::Pool::Finish(*this);
  }
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_AWAITED_REQUEST_H_
