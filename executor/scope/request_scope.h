#ifndef TROUPE_EXECUTOR_SCOPE_REQUEST_SCOPE_H_
#define TROUPE_EXECUTOR_SCOPE_REQUEST_SCOPE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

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

class Outbox;
class StreamMember;

// What a request is stopped with at its deadline.
absl::Status DeadlinePassed();
// And what it is stopped with if it needs a worker or the timer, and the system has no thread.
absl::Status NoThread();
// The same when its caller is interrupted: see actor::InterruptCheck.
absl::Status Interrupted();
// Why this thread has left a WaitingRoom without `what`: an interrupt, or else the deadline.
absl::Status GaveUpWaitingFor(std::string_view what);

// The time on the engine's clock after `duration`, which may be negative or infinite.
int64_t NsAfter(absl::Duration duration);

// A base class for a scope that owns its options, since they must exist before the scope does.
struct OwnedOptions {
  RunOptions owned_options;
};

// What actors see of the request that they work for: its options, its status, and a way to stop it.
// All the runs of a request, those of its subgraphs too, share one scope; only an attempt of a Try
// has its own, as a *part* of the scope around it. A batch and a slice of background work each have
// one as well, so every job that fires in an engine's pool is one.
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
  // The request that this is a part of, however deeply; or else itself.
  RequestScope& whole() { return enclosing_ != nullptr ? enclosing_->whole() : *this; }
  const RequestScope& whole() const { return enclosing_ != nullptr ? enclosing_->whole() : *this; }
  // Null unless its graph emits.
  Outbox* outbox() const { return whole().outbox_.get(); }
  // Tells it from the other requests in its trace.
  uint64_t trace_id() const { return trace_id_; }

  // The first reason to stop is the one that the caller gets.
  void Stop(const absl::Status& reason) { StopAndClaim(reason, nullptr); }
  // OK unless it has stopped.
  absl::Status StopReason();
  // Stops the request if `work`, which returns a status, fails or throws.
  template <class Work>
  void Attempt(Work work) {
    if (const absl::Status status = Guarded(work); !status.ok()) Stop(status);
  }
  // If the deadline stopped the request, adds what it was doing to the error, unless that is known.
  void NoteInterrupted(absl::FunctionRef<std::string()> activity);

  // For its executor's metrics, if it has an executor: a batched call runs with so many rows.
  virtual void CountBatch(int64_t /*rows*/) {}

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
  // A part of `enclosing`.
  RequestScope(RequestScope& enclosing, absl::Time deadline)
      : Job(PartOf{enclosing}),
        stream_(enclosing.stream_),
        trace_id_(enclosing.trace_id_),
        resources_(enclosing.resources_),
        options_(enclosing.options_),
        deadline_(deadline),
        enclosing_(&enclosing) {}
  ~RequestScope() = default;

  // Stops the request. If `wanted` was queued or parked, and is all that the request had left, it
  // is not published but left to the caller, and the result is true.
  bool StopAndClaim(const absl::Status& reason, const actor::Activation* wanted);
  // False if StopUnlessStarted came first.
  bool TryStart();
  // For when no firing is left. Nothing stops the request afterwards, so its status is final.
  void MarkEnded();
  const absl::Status& status() const { return status_; }

  // For a part of `parent`, or a Run within one of its stages. Between these two, it stops when its
  // parent does.
  void JoinParent(RequestScope& parent);
  void LeaveParent(RequestScope& parent);

  // Set these before the first activation is published.
  StreamMember* stream_ = nullptr;
  uint64_t trace_id_ = 0;
  std::shared_ptr<Outbox> outbox_;

 private:
  enum class Phase : uint8_t { kQueued, kStarted, kNeverToStart };

  bool StopLocked(const absl::Status& reason, const actor::Activation* wanted);

  Resources& resources_;
  const RunOptions& options_;
  const absl::Time deadline_;
  RequestScope* const enclosing_ = nullptr;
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
