// What the Fire of every OpActor is made of: Perform its work, and then Complete.
#ifndef TROUPE_EXECUTOR_RUN_FIRING_H_
#define TROUPE_EXECUTOR_RUN_FIRING_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "executor/plan/op_actor.h"
#include "executor/run/op_context.h"
#include "graph/base/guarded.h"

namespace troupe {

// Stops the request, and names the firing's node as the cause.
void Fail(const Firing& firing, const absl::Status& status);

// For a firing that was under way when its request stopped. If the deadline did that, the error
// comes to say so: "the deadline passed `when` stage 'fetch'".
void NoteInterrupted(const Firing& firing, const char* when = "in");

// For a stage, or a node with stages in it, that is about to work, and for a scatter in place: if
// an input came from a state, a failure from now on breaks the stream.
void NoteStateConsumed(const Firing& firing);

// Checks the tensors that the actor has brought against their planned types.
absl::Status CheckGiven(const Firing& firing);

// Gives the firing a `State`, unless it has one. False if it could not; the request has then
// stopped.
template <class State>
bool MakeState(Firing& firing) {
  if (firing.state) return true;
  firing.context.request().Attempt([&] { firing.state = std::make_unique<State>(); });
  return firing.state != nullptr;
}

// The slow parts of the two functions below, for a run that has hooks, or is traced or sampled.
void PerformWatched(Firing& firing, absl::FunctionRef<absl::Status()> work);
void CallHook(const Firing& firing, bool after);

// Calls `work`, which returns a Status and may throw, unless the request has stopped.
template <class Work>
void Perform(Firing& firing, Work work) {
  if (firing.job->stopped()) return;
  if (firing.context.watched()) [[unlikely]] {
    PerformWatched(firing, work);
  } else if (const absl::Status status = Guarded(work); !status.ok()) [[unlikely]] {
    Fail(firing, status);
  }
  if (firing.job->stopped()) [[unlikely]]
    NoteInterrupted(firing);
}

// For the parts of a firing that come after a wait or a child run. It is like Perform, but traces
// and hooks do not see it. False if the request has stopped, before or through `work`.
template <class Work>
bool Continue(Firing& firing, Work work) {
  if (firing.job->stopped()) return false;
  const absl::Status status = Guarded(work);
  if (!status.ok()) Fail(firing, status);
  return status.ok();
}

// A hook is to see the firing's inputs once it has run, so it may neither overwrite them nor hand
// them to a request that will.
inline bool MustKeepInputs(const Firing& firing) {
  return static_cast<bool>(firing.context.request().options().after_kernel);
}

// The outputs are final. The firing may be gone afterwards.
[[gnu::always_inline]] inline void Complete(Firing& firing, actor::Worker& worker) {
  if (firing.context.watched()) [[unlikely]]
    CallHook(firing, /*after=*/true);
  firing.context.Forward(firing, worker);
}

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_RUN_FIRING_H_
