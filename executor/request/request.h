#ifndef TROUPE_EXECUTOR_REQUEST_REQUEST_H_
#define TROUPE_EXECUTOR_REQUEST_REQUEST_H_

#include <mutex>

#include "actor/threads/timer.h"
#include "executor/request/admission.h"
#include "executor/request/engine_job.h"
#include "executor/request/request_io.h"
#include "executor/request/stream_order.h"
#include "executor/run/suspended_firing.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "troupe/executor.h"

namespace troupe {

class EngineCore;
struct ExecutorCore;

// A base class of requests that own their options, which RequestCore needs first.
struct OwnedOptions {
  RunOptions owned_options;
};

// One request, from its checks and admission to its end.
//
// It ends exactly once, because only the holder of its last activation ends it: the collector of
// its run, or whoever has its first activation before that fires. Failure, cancellation and the
// deadline only *stop* it, which makes the rest of its actors skip their work.
//
// Locks are taken in this order: admission, a request, its children, a pending stage or batcher, a
// mailbox or sequence, the pool.
class RequestCore : public EngineJob,
                    public RequestIo,
                    private AdmissionControl::Ticket,
                    private actor::Timer::Alarm {
 public:
  // Closes admission, and cancels all that is in flight.
  static void CancelAll(AdmissionControl& admission);

  EngineCore& engine() const;
  const RunOptions& options() const { return options_; }
  absl::Time deadline() const { return deadline_; }
  // Whether it is a Run within a stage or callback.
  bool blocks_engine_thread() const { return blocks_engine_thread_; }

  // From one of its own firings. The first reason to stop is the one that the caller gets.
  void Fail(const absl::Status& status) { Stop(status); }
  template <class Work>
  void Attempt(Work work) {
    if (const absl::Status status = Guarded(work); !status.ok()) Fail(status);
  }
  // From any thread that keeps the object alive.
  void Cancel(const absl::Status& status);

  // A suspended firing is abandoned when the request stops. False if it has stopped already.
  bool Track(SuspendedFiring& firing);
  void Untrack(SuspendedFiring& firing);

  // A stream's stations (see Sequence). Outside a stream nobody waits, and a state is always empty.
  bool in_stream() const { return sequence_ != nullptr; }
  // False if the activation was parked, and will fire again.
  bool ArriveAt(size_t station, actor::Activation& activation);
  void Pass(size_t station);
  OpData TakeState(size_t station);
  // It passes the station too.
  void PutState(size_t station, OpData state);

 protected:
  // A shared request does work for several others, which outlast it. It is not opened or counted.
  enum class Kind { kAwaited, kSubmitted, kShared };

  // `executor` must last until OnEnd, and `options` as long as this.
  RequestCore(ExecutorCore& executor, const RunOptions& options, Kind kind);
  // A shared one, with the place of `oldest` in the queue.
  RequestCore(const RequestCore& oldest, const RunOptions& options);
  ~RequestCore() = default;

  // Makes this a run with any inputs, whose results TakeOutputs gives.
  absl::Status SetInputs(Inputs given);
  absl::StatusOr<Outputs> TakeOutputs();
  // Makes it one of a stream's. Through `self`, the stream can cancel it.
  void SetSequence(std::shared_ptr<Sequence> sequence, std::weak_ptr<RequestCore> self);
  // From OnEnd, once the next may end too.
  void LeaveSequence();

  // Checks and admits the request, unless `status` is an error already. On success the caller must
  // Publish or Await it; on an error the request is over, and OnEnd is not called.
  absl::Status Open(absl::Status status);
  // Leaves it to the pool.
  void Publish();
  // Returns after OnEnd, which must call Pool::Finish.
  void Await();
  // After an error from Open: has the timer call OnEnd in a moment. False if the engine cannot.
  bool RefuseLater(const absl::Status& status);
  bool was_refused() const { return was_refused_; }
  actor::Activation& first_activation() { return first_; }

  // Starts its run; by default one of the executor's program.
  virtual absl::Status StartRun(actor::Worker& worker);
  // Called once. The request touches nothing afterwards.
  virtual void OnEnd() = 0;
  const absl::Status& status() const { return status_; }

 private:
  class Starter;

  RequestCore(ExecutorCore& executor, const RunOptions& options, Kind kind, RequestCore* parent);

  absl::Status Enter();
  void JoinParent();
  void LeaveParent();
  bool Heed(const absl::StatusOr<bool>& may_go_on);
  void Start(actor::Worker& worker);
  // True if all that it had left was its first activation, so that the caller must End it.
  bool Stop(const absl::Status& status);
  void End();

  RequestCore* live_request() final { return ended_ ? nullptr : this; }
  void Ring() final;
  void OnRunEnd(actor::Worker& worker) final;

  ExecutorCore& executor_;
  const RunOptions& options_;
  const Kind kind_;
  RequestCore* const parent_;  // The request whose stage waits for this one.
  const bool blocks_engine_thread_;
  absl::Time deadline_;
  bool has_alarm_ = false;
  bool was_refused_ = false;
  int64_t opened_ns_ = 0;  // These two only if traced.
  int64_t started_ns_ = 0;
  actor::Activation first_;  // In a stream it also waits for the turn to end.
  std::shared_ptr<Sequence> sequence_;
  Sequence::Member member_;

  actor::BriefMutex mutex_;
  absl::Status status_;
  // Set when no firing is left, so that a firing may read it without the mutex.
  bool ended_ = false;
  actor::IntrusiveList<SuspendedFiring, &SuspendedFiring::links> suspended_;
  actor::ListLinks<RequestCore> siblings_;
  actor::IntrusiveList<RequestCore, &RequestCore::siblings_> children_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_REQUEST_H_
