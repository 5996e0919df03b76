#ifndef TROUPE_EXECUTOR_PREPARE_BACKGROUND_WORK_H_
#define TROUPE_EXECUTOR_PREPARE_BACKGROUND_WORK_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "actor/worker.h"

namespace troupe {

class EngineCore;

// Does long work that is no request, such as preparing a graph: calls `step`, which may throw, for
// as long as it returns true.
//
// Steps are taken in turns of a few milliseconds, each of which holds a permit, on this thread if
// one is free. A turn goes before all queued requests, so that no load can starve it; but if any
// are waiting when it ends, the chore rests for several times as long. The engine waits for a turn
// that has begun, and refuses more, when it is destroyed.
using ChoreStep = absl::FunctionRef<absl::StatusOr<bool>(actor::Worker&)>;
absl::Status DoChore(EngineCore& engine, ChoreStep step);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_PREPARE_BACKGROUND_WORK_H_
