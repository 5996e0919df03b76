#ifndef TROUPE_EXECUTOR_SCOPE_REQUEST_SCOPE_H_
#define TROUPE_EXECUTOR_SCOPE_REQUEST_SCOPE_H_

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "actor/base/intrusive_list.h"
#include "actor/base/spin.h"
#include "actor/job.h"
#include "executor/scope/resources.h"
#include "graph/base/guarded.h"
#include "troupe/executor.h"

namespace troupe {

class StreamMember;

// What a request is stopped with at its deadline.
absl::Status DeadlinePassed();

// A base class for a scope that owns its options, since they must exist before the scope does.
struct OwnedOptions {
  RunOptions owned_options;
};

// What actors see of the request that they work for: its options, its status, and a way to stop it.
// All the runs of a request, those of its subgraphs too, share one scope. A batch and a slice of
// background work each have one as well, so every job that fires in an engine's pool is one.
//
// Failure, cancellation and the deadline only *stop* a request. Its actors then skip their work but
// still pass their messages on, so the request ends in one place, exactly once. Any thread may call
// any public method while it keeps the object alive.
class RequestScope : public actor::Job {
 public:
  Resources& resources() const { return resources_; }
  const RunOptions& options() const { return options_; }
  absl::Time deadline() const { return deadline_; }
  // Null outside a stream.
  StreamMember* stream() const { return stream_; }
  // Tells it from the other requests in its trace.
  uint64_t trace_id() const { return trace_id_; }

  // The first reason to stop is the one that the caller gets.
  void Stop(const absl::Status& reason) { StopAndClaim(reason, nullptr); }
  // Stops the request if `work`, which returns a status, fails or throws.
  template <class Work>
  void Attempt(Work work) {
    if (const absl::Status status = Guarded(work); !status.ok()) Stop(status);
  }
  // If the deadline stopped the request, adds what it was doing to the error, unless that is known.
  void NoteInterrupted(absl::FunctionRef<std::string()> activity);

  // Whether it has begun to compute. Until then it holds no memory of the engine's.
  bool has_started() const { return phase_.load(std::memory_order_relaxed) == Phase::kStarted; }
  // Stops the request, unless it has started; the result is then false. `claimed`, if given, is as
  // the result of StopAndClaim.
  bool StopUnlessStarted(const absl::Status& reason, const actor::Activation* wanted = nullptr,
                         bool* claimed = nullptr);

 protected:
  struct Identity {
    int priority;
    int64_t arrival_ns;
    actor::JobGroup* group = nullptr;
    absl::Time deadline = absl::InfiniteFuture();
  };

  // `options` must last as long as this.
  RequestScope(Resources& resources, const RunOptions& options, const Identity& identity)
      : Job(resources.pool, identity.priority, identity.arrival_ns, identity.group),
        resources_(resources),
        options_(options),
        deadline_(identity.deadline) {}
  ~RequestScope() = default;

  // Stops the request. If `wanted` was queued or parked, and is all that the request had left, it
  // is not published but left to the caller, and the result is true.
  bool StopAndClaim(const absl::Status& reason, const actor::Activation* wanted);
  // False if StopUnlessStarted came first.
  bool TryStart();
  // For when no firing is left. Nothing stops the request afterwards, so its status is final.
  void MarkEnded();
  const absl::Status& status() const { return status_; }

  // For a Run within one of `parent`'s stages. Between these two, it stops when its parent does.
  void JoinParent(RequestScope& parent);
  void LeaveParent(RequestScope& parent);

  // Set these before the first activation is published.
  StreamMember* stream_ = nullptr;
  uint64_t trace_id_ = 0;

 private:
  enum class Phase : uint8_t { kQueued, kStarted, kNeverToStart };

  bool StopLocked(const absl::Status& reason, const actor::Activation* wanted);

  Resources& resources_;
  const RunOptions& options_;
  const absl::Time deadline_;
  std::atomic<Phase> phase_ = Phase::kQueued;

  // MarkEnded takes it too, so the request and its engine last for as long as Stop holds it.
  actor::SpinThenBlockMutex status_mutex_;
  absl::Status status_;
  bool has_ended_ = false;
  actor::ListLinks<RequestScope> siblings_;
  actor::IntrusiveList<RequestScope, &RequestScope::siblings_> children_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SCOPE_REQUEST_SCOPE_H_
