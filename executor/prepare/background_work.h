#ifndef TROUPE_EXECUTOR_PREPARE_BACKGROUND_WORK_H_
#define TROUPE_EXECUTOR_PREPARE_BACKGROUND_WORK_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "actor/worker.h"
#include "executor/admission/admission.h"
#include "executor/scope/resources.h"

namespace troupe {

// Does long work that is no request, such as preparing a graph, within the engine's budget.
//
// It works in slices of a few milliseconds, each under a permit and on the caller's thread. A slice
// goes before all queued requests, so that no load can starve it; but if any are waiting when it
// ends, the work rests for several times as long. When the engine is destroyed, it waits for a
// slice that has begun, and refuses more.
class BackgroundWork {
 public:
  // It may throw, and returns whether another step follows.
  using Step = absl::FunctionRef<absl::StatusOr<bool>(actor::Worker&)>;

  BackgroundWork(Resources& resources, AdmissionControl& admission)
      : resources_(resources), admission_(admission) {}

  absl::Status Do(Step step) const;

 private:
  Resources& resources_;
  AdmissionControl& admission_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PREPARE_BACKGROUND_WORK_H_
