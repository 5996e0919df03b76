#include "executor/request/request_core.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "actor/base/clock.h"
#include "executor/io/io_access.h"
#include "executor/scope/blocked_wait.h"
#include "executor/scope/outbox.h"
#include "executor/scope/user_code_frame.h"
#include "executor/trace/tracer.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// A stage that waits for room might be what the requests inside are waiting for.
constexpr int64_t kLongestWaitInEngine = 100 * actor::kMillisecond;

// How long an end is put off if it cannot be reported at once. Without a pause, a callback that
// retries would spin, and take a core from the very requests that it waits for.
constexpr int64_t kRetryPause = 200 * actor::kMicrosecond;

// The clock, made to differ between one thread's requests, so that it orders them.
int64_t NextArrivalNs() {
  static thread_local int64_t last = 0;
  return last = std::max(last + 1, actor::NowNs());
}

RequestScope* FiringRequestOf(const actor::Pool& pool) {
  RequestScope* const request = UserCodeFrame::FiringRequest();
  return request != nullptr && &request->pool() == &pool ? request : nullptr;
}

}  // namespace

// The actor of every request's first activation.
class RequestCore::Starter final : public actor::Actor {
 public:
  static const Starter kInstance;
  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    static_cast<RequestCore*>(activation.job)->Resume(&worker);
  }
};

constinit const RequestCore::Starter RequestCore::Starter::kInstance;

RequestCore::RequestCore(ExecutorVersion& version, const RunOptions& options, Reply reply)
    : RequestCore(version, options, reply, FiringRequestOf(version.engine.pool())) {}

// A Run within a stage is part of that stage's request. One that a stage submits stands by itself.
RequestCore::RequestCore(ExecutorVersion& version, const RunOptions& options, Reply reply,
                         RequestScope* firing)
    : RequestScope(
          version.engine.resources, options,
          firing != nullptr && reply == Reply::kByReturning
              ? Identity{firing->priority(), firing->arrival_ns(), &version.executor->group,
                         std::min(options.deadline, firing->deadline())}
              : Identity{options.priority, NextArrivalNs(), &version.executor->group,
                         options.deadline}),
      version_(version),
      engine_(version.engine),
      reply_(reply),
      parent_(reply == Reply::kByReturning ? firing : nullptr),
      comes_from_stage_(firing != nullptr),
      opened_ns_(parent_ != nullptr ? actor::NowNs() : arrival_ns()),
      first_{.actor = &Starter::kInstance, .job = this, .cost_ns = 0},
      ticket_{*this, version.executor->account} {}

absl::Status RequestCore::SetInputs(Inputs given) {
  TROUPE_RETURN_IF_ERROR(ArrangeInputs(version_.input_names, std::move(given)));
  output_names_ = version_.output_names.Load();
  return ArrangeOutputs(*output_names_, options().outputs);
}

absl::StatusOr<Outputs> RequestCore::TakeOutputs() {
  std::vector<OpData> results = TakeResults();
  if (!status().ok()) return status();
  return IoAccess::MakeOutputs(std::move(output_names_), std::move(results));
}

void RequestCore::SetStream(std::shared_ptr<StreamOrder> order) {
  stream_ = &member_.emplace(*this, std::move(order));
}

bool RequestCore::Open(absl::Status so_far, bool keeps_partials) {
  absl::Status status = std::move(so_far);
  if (status.ok()) status = Guarded([&] { return CheckPorts(version_.program->graph()); });
  if (status.ok() && version_.program->emits) {
    status = Guarded([&] {
      if (options().max_partials < 1) return Invalid("max_partials must be at least 1");
      outbox_ = std::make_shared<Outbox>(*this, keeps_partials);
      return absl::OkStatus();
    });
  }
  if (status.ok() && deadline() != absl::InfiniteFuture()) {
    const absl::Duration left = deadline() - absl::Now();
    deadline_ns_ = NsAfter(left);
    if (left <= absl::ZeroDuration()) status = DeadlinePassed();
  }
  const bool is_valid = status.ok();
  if (is_valid) status = Guarded([&] { return Enter(); });
  if (!status.ok()) {
    was_refused_ = is_valid && !absl::IsDeadlineExceeded(status) && status != Interrupted();
    Stop(status);
    return false;
  }
  is_open_ = true;
  if (options().trace) trace_id_ = Tracer(*options().trace).NewRequestId();
  if (options().deadline != absl::InfiniteFuture() && !pool().timer().Arm(*this, deadline_ns_))
    Stop(NoThread());
  return true;
}

// A request takes its stream's place first, so that the frame that it drops frees room in
// admission. It takes its turn last, so that no request of a stream waits for one that is not
// admitted.
absl::Status RequestCore::Enter() {
  ticket_.bytes = InputBytes();
  estimate_ = &version_.costs.For(ticket_.bytes);
  set_expected_ns(estimate_->busy_ns());
  const Patience patience = PatienceWhenFull();
  if (member_) {
    if (patience.waits || !is_submitted()) BlockedWait::LetStreamGoOn(member_->order());
    const int64_t busy_ns = estimate_->busy_ns();
    const bool is_tiny = busy_ns > 0 && busy_ns < actor::kWakeNs && !version_.program->has_promises;
    TROUPE_RETURN_IF_ERROR(member_->Reserve(patience, is_tiny, [&](RequestScope& older) {
      return DropForNewer(static_cast<RequestCore&>(older),
                          /*ends_it=*/is_submitted() && !patience.waits);
    }));
  }
  if (parent_ == nullptr) {
    ticket_.may_be_evicted = !patience.waits && options().when_full != WhenFull::kWait;
    TROUPE_RETURN_IF_ERROR(engine().admission.Enter(ticket_, patience, hold_));
    has_ticket_ = true;
  }
  return member_ ? member_->Join() : absl::OkStatus();
}

Patience RequestCore::PatienceWhenFull() const {
  if (BoundedCaller::IsThisThread()) return {.waits = true, .until_ns = 0, .then_overfills = true};
  const WhenFull asked = options().when_full;
  // Nobody would hear of a refusal. A live source, though, has asked for losses rather than delay.
  const bool must_not_refuse =
      reply_ == Reply::kNever && asked != WhenFull::kRefuse &&
      !(asked == WhenFull::kDefault && member_ && member_->order()->options().drop_oldest);
  if (!must_not_refuse && asked != WhenFull::kWait) return {};
  if (!engine().WaitsForThisThread()) return {.waits = true, .until_ns = deadline_ns_};
  if (!must_not_refuse) return {};
  const int64_t until_ns = std::min(deadline_ns_, opened_ns_ + kLongestWaitInEngine);
  return {.waits = true, .until_ns = until_ns, .then_overfills = until_ns != deadline_ns_};
}

// The older request is in the stream, whose lock is held, so it cannot be gone. This thread ends it
// only if it is not going to wait: the callback might need this request to go on.
bool RequestCore::DropForNewer(RequestCore& older, bool ends_it) {
  bool claimed = false;
  if (!older.StopUnlessStarted(DroppedForNewer(), ends_it ? &older.first_ : nullptr, &claimed))
    return false;
  if (older.has_ticket_) engine().admission.Revoke(older.ticket_);
  if (claimed) dropped_ = &older;
  return true;
}

void RequestCore::Publish() {
  const AdmissionControl::Hold publishing = hold_.Another();
  RequestCore* const dropped = std::exchange(dropped_, nullptr);
  const bool may_start = !member_ || member_->ArriveAtStart(first_);
  if (may_start && !pool().Publish(actor::ActivationList(first_))) Cancel(NoThread());
  if (dropped != nullptr) dropped->EndEarly();
}

void RequestCore::Await() {
  if (!is_open_) return Resume(nullptr);
  if (parent_ != nullptr) JoinParent(*parent_);
  {
    BlockedWait wait(*this);
    pool().Run(
        first_, [&] { wait.Check(); }, [&] { Stop(Interrupted()); });
  }
  if (parent_ != nullptr) LeaveParent(*parent_);
}

void RequestCore::Cancel(const absl::Status& reason) {
  if (StopAndClaim(reason, &first_)) EndEarly();
}

// The callback normally runs here. If this thread is in such a callback already, which may submit
// or cancel without end, the stack would overflow; so a cleaner ends the request a moment later.
void RequestCore::EndEarly() {
  if (dropped_ != nullptr) std::exchange(dropped_, nullptr)->EndEarly();
  const auto is_inline = [](const UserCodeFrame& frame) {
    return frame.kind == UserCodeFrame::Kind::kInlineCallback ||
           frame.kind == UserCodeFrame::Kind::kRefusal;
  };
  if (reply_ == Reply::kByCallback && UserCodeFrame::Any(is_inline)) {
    // Once the alarm is armed, the request may end and the engine go at any moment.
    const std::shared_ptr<EngineCore> kept = engine().shared_from_this();
    if (!hold_) hold_ = engine().admission.TryHold();
    pool().timer().Disarm(*this);
    is_deferred_ = true;
    if (hold_ && pool().timer().Arm(*this, actor::NowNs() + kRetryPause)) return;
  }
  Resume(nullptr);
}

void RequestCore::OnExpiry() {
  if (!is_deferred_) return Stop(DeadlinePassed());
  pool().Publish(actor::ActivationList(first_));
}

// `worker` is null only if the request has stopped.
void RequestCore::Resume(actor::Worker* worker) {
  if (is_running_) return EndInTurn(worker);
  if (is_open_ && !PassGates()) return;
  if (!stopped() && TryStart()) {
    const absl::Status status = Guarded([&] { return StartRun(*worker); });
    if (status.ok()) return;
    Stop(status);
  }
  End(worker);
}

// New work waits for its stream to have room to run it, for the limited stages ahead of it to catch
// up, and for memory. A parked request comes back to the gate that it was parked at.
bool RequestCore::PassGates() {
  if (member_ && !is_submitted() && !member_->ArriveAtStart(first_)) return false;
  if (comes_from_stage_) return true;
  return version_.program->AwaitBacklogs(at_gate_, first_) &&
         engine().memory_gate.Pass(at_gate_.waiter, first_);
}

// Under overload the oldest request has waited until it can no longer finish, and starting it makes
// the next one late too. The estimate alone proves nothing, since it may be wrong. So a request is
// given up only if it has spent a good part of its time in the queue, and other work is waiting.
bool RequestCore::IsTooLate(int64_t now_ns) const {
  const int64_t needed = estimate_->safe_duration_ns();
  const int64_t waited = now_ns - opened_ns_;
  return deadline_ns_ - now_ns < needed &&
         waited >= std::min((deadline_ns_ - opened_ns_) / 2, needed / 4) && parent_ == nullptr &&
         pool().has_waiting_work();
}

absl::Status RequestCore::StartRun(actor::Worker& worker) {
  if (options().single_threaded) {
    set_sharing(Sharing::kNone);
  } else {
    sharing_ = estimate_->ChooseSharing();
    set_sharing(sharing_.works_alone ? Sharing::kOnlyLong : Sharing::kAll);
  }
  timing_ = estimate_->ChooseTiming(opened_ns_);
  // A trace must not make its slower requests count for more in the estimate than the others.
  teaches_estimate_ =
      timing_ != Timing::kSkipped || deadline_ns_ != actor::kNever || sharing_.is_timed;
  if (teaches_estimate_ || options().trace) {
    if (timing_ == Timing::kSkipped) timing_ = Timing::kOwn;
    const int64_t now_ns = actor::NowNs();
    if (deadline_ns_ != actor::kNever && IsTooLate(now_ns)) {
      return absl::DeadlineExceededError(
          "the request had queued for too long to finish before its deadline");
    }
    started_ns_ = now_ns;
    StartTimingWaits();
  }
  is_running_ = true;
  return version_.program->contexts.Start(*this, *this, worker);
}

void RequestCore::OnRunEnd(actor::Worker& worker) {
  const int64_t now_ns = timing_ != Timing::kSkipped ? actor::NowNs() : 0;
  if (teaches_estimate_) {
    const int64_t duration_ns = now_ns - started_ns_;
    // A run that was cut short says only that requests can take at least that long.
    if (!stopped() || duration_ns > estimate_->mean_duration_ns())
      estimate_->Record(duration_ns, parked_ns());
    if (sharing_.is_timed && !stopped()) estimate_->sharing().Record(sharing_, duration_ns);
  }
  EndInTurn(&worker, now_ns);
}

void RequestCore::EndInTurn(actor::Worker* worker, int64_t now_ns) {
  if (outbox_ && !outbox_->AwaitDelivery(first_)) return;
  if (!member_ || member_->ArriveAtEnd(first_)) End(worker, now_ns);
}

void RequestCore::End(actor::Worker* worker, int64_t now_ns) {
  MarkEnded();
  pool().timer().Disarm(*this);
  if (member_) member_->End(status());
  if (options().trace && is_open_) {
    Guarded([&] {
      Tracer(*options().trace).AddRequest(trace_id(), opened_ns_, started_ns_, status());
    }).IgnoreError();
  }
  const Outcome outcome = was_refused_ ? Outcome::kRefused : OutcomeOf(status());
  if (has_ticket_) {
    engine().admission.Leave(ticket_, outcome, TimesUntil(now_ns));
  } else if (parent_ == nullptr) {
    engine().admission.Count(ticket_.account, outcome);
  }
  OnEnd(worker, std::move(hold_));
}

RequestTimes RequestCore::TimesUntil(int64_t now_ns) const {
  if (timing_ == Timing::kSkipped) return {};
  if (now_ns == 0) now_ns = actor::NowNs();
  return {.timing = timing_,
          .queue_wait = (started_ns_ != 0 ? started_ns_ : now_ns) - opened_ns_,
          .latency = now_ns - opened_ns_};
}

void RequestCore::CountBatch(int64_t rows) { engine().admission.CountBatch(ticket_.account, rows); }

void RequestCore::LeaveStream() {
  if (member_) member_->Detach();
}

}  // namespace troupe
