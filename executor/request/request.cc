#include "executor/request/request.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "executor/engine/executor_version.h"
#include "executor/io/io_access.h"
#include "executor/request/submitted_request.h"
#include "executor/trace/tracer.h"
#include "graph/base/guarded.h"

namespace troupe {
namespace {

absl::Status DeadlinePassed() { return absl::DeadlineExceededError("the deadline passed"); }

// A stage that cancels a queued request runs its callback, which is no part of the stage's request.
RequestCore* RequestOfThisFiring(const EngineCore& engine) {
  const actor::Worker* const worker = actor::Worker::Current(engine.pool);
  if (worker == nullptr || IsDirectlyInCallback(engine)) return nullptr;
  return static_cast<EngineJob&>(worker->job()).live_request();
}

}  // namespace

// The actor of every request's first activation. Until it fires, a request holds no context or
// arena.
class RequestCore::Starter final : public actor::Actor {
 public:
  static const Starter kInstance;

  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    static_cast<RequestCore*>(activation.job)->Start(worker);
  }
};

constinit const RequestCore::Starter RequestCore::Starter::kInstance;

RequestCore::RequestCore(ExecutorCore& executor, const RunOptions& options, Kind kind)
    : RequestCore(executor, options, kind,
                  kind == Kind::kAwaited ? RequestOfThisFiring(*executor.engine) : nullptr) {}

RequestCore::RequestCore(ExecutorCore& executor, const RunOptions& options, Kind kind,
                         RequestCore* parent)
    : EngineJob(executor.engine->pool, parent != nullptr ? parent->priority() : options.priority,
                parent != nullptr ? parent->age() : 0),
      executor_(executor),
      options_(options),
      kind_(kind),
      parent_(parent),
      blocks_engine_thread_(kind == Kind::kAwaited && executor.engine->IsCurrent()),
      deadline_(parent != nullptr ? std::min(options.deadline, parent->deadline_)
                                  : options.deadline),
      first_{.actor = &Starter::kInstance, .job = this, .cost_ns = 0} {}

RequestCore::RequestCore(const RequestCore& oldest, const RunOptions& options)
    : RequestCore(oldest.executor_, options, Kind::kShared, nullptr) {
  set_age(oldest.age());
}

EngineCore& RequestCore::engine() const { return *executor_.engine; }

absl::Status RequestCore::SetInputs(Inputs given) {
  return Arrange(executor_.program->graph(), std::move(given), options_.outputs);
}

absl::StatusOr<Outputs> RequestCore::TakeOutputs() {
  std::vector<OpData> results = TakeResults();
  if (!status_.ok()) return status_;
  return IoAccess::MakeOutputs(executor_.output_ports, std::move(results));
}

absl::Status RequestCore::Open(absl::Status status) {
  const bool has_deadline = options_.deadline != absl::InfiniteFuture();
  if (options_.trace) opened_ns_ = Tracer::NowNs();
  if (status.ok()) status = Guarded([&] { return CheckPorts(executor_.program->graph()); });
  if (status.ok() && has_deadline && deadline_ <= absl::Now()) status = DeadlinePassed();
  if (!status.ok()) {
    if (parent_ == nullptr) engine().admission.CountUnadmitted(*executor_.account, status);
    return status;
  }
  TROUPE_RETURN_IF_ERROR(Enter());
  if (has_deadline) {
    Attempt([&] {
      // Far enough for any purpose, and near enough that the clock's count cannot overflow.
      const absl::Duration left = std::min(deadline_ - absl::Now(), absl::Hours(100'000));
      engine().timer.Arm(*this, actor::Timer::Clock::now() + absl::ToChronoNanoseconds(left));
      has_alarm_ = true;
    });
  }
  return absl::OkStatus();
}

absl::Status RequestCore::Enter() {
  AdmissionControl& admission = engine().admission;
  const bool may_wait = options_.when_full == WhenFull::kWait && !engine().IsCurrent();
  if (parent_ == nullptr) {
    account = executor_.account.get();
    job = this;
    bytes = InputBytes();
    TROUPE_RETURN_IF_ERROR(Guarded([&] {
      return admission.Enter(*this, may_wait ? WhenFull::kWait : WhenFull::kRefuse, deadline_);
    }));
  }
  // After admission, so that no request of a stream waits for an earlier one that is not admitted.
  if (sequence_) {
    auto patience = may_wait ? Sequence::Patience::kWait : Sequence::Patience::kRefuse;
    if (blocks_engine_thread_) patience = Sequence::Patience::kOnlyIfIdle;
    if (absl::Status joined =
            Guarded([&] { return sequence_->Join(member_, patience, deadline_); });
        !joined.ok()) {
      if (parent_ == nullptr) admission.Withdraw(*this, joined);
      return joined;
    }
  }
  if (parent_ != nullptr) JoinParent();
  return absl::OkStatus();
}

// A stop that came since Open found nothing in the queue to withdraw. Such a request ends here, and
// does not wait for a thread.
void RequestCore::Publish() {
  const bool has_thread = pool().Publish(actor::ActivationList(first_));
  if (stopped() && pool().Stop(first_)) return End();
  if (!has_thread) Cancel(absl::ResourceExhaustedError("no thread could be started"));
}

void RequestCore::Await() {
  if (!pool().Run(first_)) End();
  LeaveParent();
}

void RequestCore::JoinParent() {
  std::lock_guard lock(parent_->mutex_);
  parent_->children_.PushBack(*this);
  if (parent_->stopped()) Stop(parent_->status_);
}

void RequestCore::LeaveParent() {
  if (parent_ == nullptr) return;
  std::lock_guard lock(parent_->mutex_);
  parent_->children_.Remove(*this);
}

void RequestCore::Start(actor::Worker& worker) {
  if (started.load(std::memory_order_relaxed)) return OnRunEnd(worker);
  if (sequence_ && !Heed(sequence_->Start(member_, first_))) return;
  started.store(true, std::memory_order_relaxed);
  if (options_.trace) started_ns_ = Tracer::NowNs();
  if (!stopped()) {
    const absl::Status status = Guarded([&] { return StartRun(worker); });
    if (status.ok()) return;
    Fail(status);
  }
  End();
}

absl::Status RequestCore::StartRun(actor::Worker& worker) {
  return executor_.program->contexts().Start(*this, *this, worker);
}

void RequestCore::OnRunEnd(actor::Worker&) {
  if (!sequence_ || ArriveAt(sequence_->last_station(), first_)) End();
}

void RequestCore::SetSequence(std::shared_ptr<Sequence> sequence, std::weak_ptr<RequestCore> self) {
  sequence_ = std::move(sequence);
  member_.request = std::move(self);
}

void RequestCore::LeaveSequence() {
  if (sequence_) std::exchange(sequence_, nullptr)->Leave(member_);
}

bool RequestCore::Heed(const absl::StatusOr<bool>& may_go_on) {
  if (!may_go_on.ok()) Fail(may_go_on.status());
  return may_go_on.value_or(true);
}

bool RequestCore::ArriveAt(size_t station, actor::Activation& activation) {
  return !sequence_ || Heed(sequence_->Arrive(member_, station, activation));
}

void RequestCore::Pass(size_t station) {
  if (sequence_ && !stopped()) sequence_->Pass(member_, station);
}

OpData RequestCore::TakeState(size_t station) {
  return sequence_ ? sequence_->TakeState(member_, station, *this) : OpData();
}

void RequestCore::PutState(size_t station, OpData state) {
  if (stopped()) return;  // It may not even have had its turn.
  sequence_->PutState(station, std::move(state));
  sequence_->Pass(member_, station);
}

bool RequestCore::Track(SuspendedFiring& firing) {
  std::lock_guard lock(mutex_);
  if (!stopped()) suspended_.PushBack(firing);
  return !stopped();
}

void RequestCore::Untrack(SuspendedFiring& firing) {
  std::lock_guard lock(mutex_);
  suspended_.Remove(firing);
}

bool RequestCore::Stop(const absl::Status& status) {
  std::lock_guard lock(mutex_);
  if (ended_ || stopped()) return false;
  status_ = status;
  const bool withdrawn = pool().Stop(first_);
  if (sequence_) {
    actor::ActivationList parked = sequence_->Interrupt(member_, status);
    if (!parked.empty() && &parked.front() == &first_) return true;
    if (!parked.empty()) pool().Publish(std::move(parked));
  }
  if (withdrawn) return true;
  for (actor::QueueMailbox* mailbox : executor_.program->mailboxes()) mailbox->Release(*this);
  suspended_.ForEach([](SuspendedFiring& firing) { firing.Abandon(); });
  // A child's first activation is never queued or parked: its caller has a permit, and its stream
  // is idle.
  children_.ForEach([&](RequestCore& child) { child.Stop(status); });
  return false;
}

void RequestCore::Cancel(const absl::Status& status) {
  if (Stop(status)) End();
}

bool RequestCore::RefuseLater(const absl::Status& status) {
  constexpr std::chrono::microseconds kPause(200);
  if (!engine().admission.ExpectCallback()) return false;
  status_ = status;
  was_refused_ = ended_ = true;
  const bool armed =
      Guarded([&] { engine().timer.Arm(*this, actor::Timer::Clock::now() + kPause); }).ok();
  if (!armed) engine().admission.CallbackReturned();
  return armed;
}

void RequestCore::Ring() {
  if (was_refused_) return OnEnd();
  Cancel(DeadlinePassed());
}

void RequestCore::CancelAll(AdmissionControl& admission) {
  const absl::Status cancelled = absl::CancelledError("the engine was destroyed");
  actor::ActivationList unstarted;
  admission.Close([&](Ticket& ticket) {
    auto& request = static_cast<RequestCore&>(ticket);
    if (request.Stop(cancelled)) unstarted.PushBack(request.first_);
  });
  while (!unstarted.empty()) static_cast<RequestCore*>(unstarted.PopFront().job)->End();
}

void RequestCore::End() {
  {
    std::lock_guard lock(mutex_);
    ended_ = true;
  }
  if (kind_ == Kind::kShared) return OnEnd();
  if (has_alarm_) engine().timer.Disarm(*this);
  if (sequence_) sequence_->FreePlace(member_);
  if (options_.trace) {
    Guarded([&] {
      Tracer(*options_.trace).AddRequest(age(), opened_ns_, started_ns_, status_);
    }).IgnoreError();
  }
  if (parent_ == nullptr) engine().admission.Leave(*this, status_, kind_ == Kind::kSubmitted);
  OnEnd();
}

}  // namespace troupe
