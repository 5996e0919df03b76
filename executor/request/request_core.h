#ifndef TROUPE_EXECUTOR_REQUEST_REQUEST_CORE_H_
#define TROUPE_EXECUTOR_REQUEST_REQUEST_CORE_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "actor/threads/timer.h"
#include "actor/waiting/wait_queue.h"
#include "executor/admission/admission.h"
#include "executor/engine/executor_version.h"
#include "executor/request/request_io.h"
#include "executor/scope/request_scope.h"
#include "executor/scope/stream_order.h"
#include "troupe/executor.h"

namespace troupe {

// Takes one request through its life:
//
//   Open     checks it, and has its stream and admission take it in.
//   Resume   fires when a thread comes to it. It passes the gates that hold new work back, and
//            starts a run of the executor's program.
//   End      follows that run, once the earlier requests of its stream have ended.
//
// A request that is stopped or refused goes the same way, with each step skipped. So whoever holds
// its last activation ends it, and that happens exactly once.
class RequestCore : public RequestScope, public RequestIo, private actor::Timer::Alarm {
 public:
  // From any thread that keeps the object alive. A request that has not started ends here.
  void Cancel(const absl::Status& reason);
  bool is_submitted() const { return reply_ != Reply::kByReturning; }

 protected:
  // How the caller will hear of the end.
  enum class Reply { kByReturning, kByCallback, kNever };

  // `version` must last until OnEnd, and `options` as long as this.
  RequestCore(ExecutorVersion& version, const RunOptions& options, Reply reply);
  ~RequestCore() = default;

  // Makes this a run with any inputs, whose results TakeOutputs gives.
  absl::Status SetInputs(Inputs given);
  absl::StatusOr<Outputs> TakeOutputs();
  // Makes it one of a stream's. It may throw.
  void SetStream(std::shared_ptr<StreamOrder> order);

  // `so_far` is the outcome of setting it up. If that or anything here fails, the request is
  // stopped with the reason, and the result is false. In either case one of the next three must
  // follow. `keeps_partials` says that somebody will take them from the outbox.
  bool Open(absl::Status so_far, bool keeps_partials = false);
  // Leaves an open request to the pool.
  void Publish();
  // Fires it on this thread, and returns after OnEnd, which must call Pool::Finish.
  void Await();
  // Ends a stopped request whose first activation this thread holds.
  void EndEarly();

  // Called once. `worker` is null unless this follows one of the request's firings. The engine's
  // destructor waits while `hold` lives, and the request touches nothing afterwards.
  virtual void OnEnd(actor::Worker* worker, AdmissionControl::Hold hold) = 0;
  // From OnEnd, once the next request of its stream may end too.
  void LeaveStream();

  EngineCore& engine() const { return engine_; }

 private:
  class Starter;

  RequestCore(ExecutorVersion& version, const RunOptions& options, Reply reply,
              RequestScope* firing);

  absl::Status Enter();
  Patience PatienceWhenFull() const;
  bool DropForNewer(RequestCore& older, bool ends_it);

  void Resume(actor::Worker* worker);
  bool PassGates();
  bool IsTooLate(int64_t now_ns) const;
  absl::Status StartRun(actor::Worker& worker);
  void OnRunEnd(actor::Worker& worker) final;
  // `now_ns` is 0 unless the clock has just been read.
  void EndInTurn(actor::Worker* worker, int64_t now_ns = 0);
  void End(actor::Worker* worker, int64_t now_ns = 0);
  RequestTimes TimesUntil(int64_t now_ns) const;
  void CountBatch(int64_t rows) final;

  void OnExpiry() final;

  ExecutorVersion& version_;
  EngineCore& engine_;
  const Reply reply_;
  RequestScope* const parent_;  // The request whose stage waits for this one in Run.
  // A stage has made it, and may be holding what the gates wait for.
  const bool comes_from_stage_;
  const int64_t opened_ns_;
  std::shared_ptr<const PortNames> output_names_;

  // The activation that starts the request. It is used again after the run, to wait for partial
  // results to be delivered, and for the earlier requests of a stream to end.
  actor::Activation first_;
  bool was_refused_ = false;
  bool is_open_ = false;
  bool is_running_ = false;

  AdmissionControl::Ticket ticket_;
  bool has_ticket_ = false;
  AdmissionControl::Hold hold_;
  std::optional<StreamMember> member_;
  RequestCore* dropped_ = nullptr;  // An older request of its stream, which this one must end.

  Program::BacklogProgress at_gate_;

  int64_t deadline_ns_ = actor::kNever;
  bool is_deferred_ = false;  // The alarm is for EndEarly, and not for the deadline.
  CostModel::Estimate* estimate_ = nullptr;
  SharingTrial::Choice sharing_;
  Timing timing_ = Timing::kOwn;
  bool teaches_estimate_ = false;
  int64_t started_ns_ = 0;  // Only if it is timed.
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_REQUEST_CORE_H_
