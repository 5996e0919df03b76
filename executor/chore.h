#ifndef TROUPE_EXECUTOR_CHORE_H_
#define TROUPE_EXECUTOR_CHORE_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "actor/worker.h"

namespace troupe {

class EngineCore;

// Long work that is no request, such as preparing a graph, is done in short turns, each of which
// holds a permit. A turn goes before all queued requests, so that no load can starve it; but if any
// are waiting when it ends, this call rests for several times as long before it returns.
//
// `work` runs on this thread if a permit is free, and may throw. The engine waits for a turn that
// has begun, and refuses more, when it is destroyed.
absl::Status TakeTurn(EngineCore& engine, absl::FunctionRef<absl::Status(actor::Worker&)> work);

// Whether this thread is in the turn that `job` stands for.
bool IsTurn(const actor::Job& job);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_CHORE_H_
