#include "executor/flow/flow_core.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "actor/base/clock.h"
#include "executor/flow/resume.h"
#include "executor/scope/blocked_wait.h"
#include "executor/scope/user_code_frame.h"
#include "executor/trace/tracer.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe::flow_internal {
namespace {

// A flow's *grace* is the time for which it keeps its threads although other work seems to wait. It
// counts in the time of firings, from when the flow was last idle or has called a runner that is
// yet to start. MayYield has the reasons.
constexpr int64_t kGraceNs = 500 * actor::kMicrosecond;

// Closes the steps of a flow that will not run, so that nobody waits for its channels.
absl::Status Refuse(const std::vector<WiredStep>& steps, absl::Status reason) {
  for (const WiredStep& step : steps) Guarded([&] { step.spec.step->Close(reason); }).IgnoreError();
  return reason;
}

std::vector<std::string> NamesOf(const std::vector<WiredStep>& steps) {
  std::vector<std::string> names(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) names[i] = steps[i].spec.options.name;
  return names;
}

}  // namespace

class FlowCore::StepHost final : public Host, public actor::Timer::Alarm {
 public:
  StepHost(FlowCore& flow, Node& node) : flow_(flow), node_(node) {}

  EngineCore& engine() const override { return *flow_.engine; }
  RequestScope& scope() const override { return flow_; }
  const StepOptions& options() const override { return node_.options(); }
  void LimitGrain(size_t items) override { node_.pace.Limit(items); }
  void Wake() override { flow_.Wake(node_); }

  int64_t alarm_ns = actor::kNever;

 private:
  void OnExpiry() override { Wake(); }

  FlowCore& flow_;
  Node& node_;
};

FlowHandle FlowCore::Start(const Outlet& sink, EngineCore& engine, FlowOptions options) {
  const auto made = Guarded([&] { return Make(sink, engine, std::move(options), nullptr); });
  if (!made.ok()) return FlowHandle(made.status());
  FlowCore& flow = **made;
  const AdmissionControl::Hold publishing = flow.hold_.Another();
  if (!flow.pool().Publish(actor::ActivationList(flow.runners_.back()))) flow.Stop(NoThread());
  return FlowHandle(*made);
}

absl::Status FlowCore::Run(const Outlet& sink, EngineCore& engine, FlowOptions options) {
  RequestScope* const parent = UserCodeFrame::StageRequest();
  if (parent != nullptr) {
    options.priority = parent->priority();
    options.deadline = std::min(options.deadline, parent->deadline());
  }
  TROUPE_ASSIGN_OR_RETURN(const std::shared_ptr<FlowCore> flow,
                          Guarded([&] { return Make(sink, engine, std::move(options), parent); }));
  BlockedWait wait(*flow);
  flow->pool().Run(
      flow->runners_.back(), [&] { wait.Check(); }, [&] { flow->Stop(Interrupted()); });
  return flow->status();
}

absl::StatusOr<std::shared_ptr<FlowCore>> FlowCore::Make(const Outlet& sink, EngineCore& engine,
                                                         FlowOptions options,
                                                         RequestScope* parent) {
  std::vector<WiredStep> steps;
  const absl::Status mistake = Guarded([&] { return Blueprint::Finish(sink, steps); });
  if (engine.is_inherited()) return Refuse(steps, EngineCore::InheritedError());
  if (!mistake.ok()) return Refuse(steps, mistake);
  AdmissionControl::Hold hold = engine.admission.TryHold();
  if (!hold) return Refuse(steps, EngineIsGone());
  std::shared_ptr<FlowCore> flow;
  const absl::Status made = Guarded(
      [&] { flow = std::make_shared<FlowCore>(steps, engine, std::move(options), parent); });
  if (!made.ok()) return Refuse(steps, made);
  flow->steps_ = std::move(steps);
  flow->hold_ = std::move(hold);
  flow->self_ = flow;
  flow->Open();
  return flow;
}

FlowCore::FlowCore(const std::vector<WiredStep>& steps, EngineCore& engine, FlowOptions options,
                   RequestScope* parent)
    : FlowResources{{{.deadline = options.deadline,
                      .priority = options.priority,
                      .trace = options.trace}},
                    engine.shared_from_this(),
                    actor::JobGroup(engine.pool())},
      RequestScope(engine.resources, owned_options,
                   {options.priority, actor::NowNs(), &own_group, options.deadline}),
      parent_(parent),
      meter_(pool().permits(), NamesOf(steps)),
      runners_(pool().permits(), {{.actor = this, .job = this, .may_block = true}}),
      closer_{.actor = this, .job = this},
      network_(std::in_place, steps, pool().permits(), options.max_queued) {
  on_error = std::move(options.on_error);
  for (Node& node : network_->nodes()) hosts_.push_back(std::make_unique<StepHost>(*this, node));
  for (Runner& runner : runners_) retired_.push_back(&runner);
  retired_.pop_back();
  called_ = &runners_.back();
  if (options.trace) trace_id_ = Tracer(*options.trace).NewRequestId();
}

FlowCore::~FlowCore() = default;

// The first runner counts as called, so nothing fires before all steps are open.
void FlowCore::Open() {
  engine->flows.Add(entry_);
  if (parent_ != nullptr) JoinParent(*parent_);
  if (deadline() != absl::InfiniteFuture()) {
    const absl::Duration left = deadline() - absl::Now();
    if (left <= absl::ZeroDuration()) Stop(DeadlinePassed());
    if (!pool().timer().Arm(*this, NsAfter(left))) Stop(NoThread());
  }
  for (Node& node : network_->nodes()) Attempt([&] { node.step().Open(*hosts_[node.index]); });
}

void FlowCore::Fire(actor::Activation& activation, actor::Worker& worker) const {
  auto& flow = static_cast<FlowCore&>(*activation.job);
  if (&activation != &closer_) return flow.Work(static_cast<Runner&>(activation), worker);
  Lock lock(flow.mutex_);
  flow.is_closing_ = true;
  flow.Leave(std::move(lock), worker);
}

void FlowCore::Work(Runner& runner, actor::Worker& worker) {
  Lock lock(mutex_);
  if (called_ == &runner) called_ = nullptr;
  if (!std::exchange(has_begun_, true) && !closer_waiter_.Park(closer_))
    pool().Publish(actor::ActivationList(closer_));
  const uint64_t fired = ++runner.fired;
  Node* node = stopped() ? nullptr : network_->FindReady();
  if (node == nullptr) {
    retired_.push_back(&runner);
    return Leave(std::move(lock), worker);
  }
  // The runner is made ready before a step is called. If that waits in the engine, the worker
  // publishes the runner, and the flow goes on without this thread.
  worker.Ready(runner);
  if (MayYield() && worker.YieldIfSliceIsOver()) return;
  ++parties_;
  // Unless other work waits, the thread takes its results on to the next step before another can.
  // They are in its cache, and what they own is best freed by the thread that allocated it.
  do {
    FireStep(*node, lock, worker);
    node = network_->ReadyReceiverOf(*node);
  } while (node != nullptr && runner.fired == fired && !stopped() && !pool().has_waiting_work());
  if (runner.fired != fired) {  // It has gone, so another must find what this thread has readied.
    CallRunner(std::move(lock));
    lock = Lock(mutex_);
  }
  Leave(std::move(lock), worker);
}

void FlowCore::FireStep(Node& node, Lock& lock, actor::Worker& worker) {
  StepFiring firing(*this, worker);
  Attempt([&] { network_->Begin(node, firing.assignment, firing); });
  if (firing.assignment.node == nullptr) return;
  firing.is_draining = is_draining_;
  CallRunner(std::move(lock));
  firing.Perform();

  lock = Lock(mutex_);
  if (const absl::Status error = network_->Complete(firing.assignment, firing); !error.ok())
    Stop(error);
  busy_ns_ += firing.assignment.end_ns - firing.assignment.start_ns;
  if (network_->is_finished()) closer_waiter_.Wake();
}

// A lone item should not queue between its steps. And a runner that is on its way to an idle thread
// looks like other work that waits, to which the flow would give its threads up for nothing.
bool FlowCore::MayYield() const {
  return busy_ns_ - (called_ != nullptr ? called_at_busy_ns_ : 0) > kGraceNs;
}

// One runner at a time is called, and calls the next if there is work for that too.
void FlowCore::CallRunner(Lock lock) {
  if (called_ != nullptr || retired_.empty() || is_closing_ || stopped() ||
      network_->FindReady() == nullptr)
    return;
  Runner& runner = *retired_.back();
  retired_.pop_back();
  called_ = &runner;
  called_at_busy_ns_ = busy_ns_;
  ++parties_;
  lock.unlock();
  if (!pool().Publish(actor::ActivationList(runner))) Stop(NoThread());
}

void FlowCore::Leave(Lock lock, actor::Worker& worker) {
  if (--parties_ == 1) busy_ns_ = 0;
  if (parties_ > 0) return;
  lock.unlock();
  End(worker);
}

void FlowCore::Wake(Node& node) {
  Lock lock(mutex_);
  node.is_woken = true;
  CallRunner(std::move(lock));
}

void FlowCore::SetAlarm(const Node& node, int64_t time_ns) {
  StepHost& host = *hosts_[node.index];
  pool().timer().Disarm(host);
  host.alarm_ns = time_ns;
  if (!pool().timer().Arm(host, time_ns)) Stop(NoThread());
}

int64_t FlowCore::alarm_ns(const Node& node) const { return hosts_[node.index]->alarm_ns; }

void FlowCore::End(actor::Worker& worker) {
  const AdmissionControl::Hold hold = std::move(hold_);
  const std::shared_ptr<FlowCore> self = std::move(self_);
  MarkEnded();
  if (parent_ != nullptr) LeaveParent(*parent_);
  engine->flows.Remove(entry_, OutcomeOf(status()));
  pool().timer().Disarm(*this);
  for (const std::unique_ptr<StepHost>& host : hosts_) pool().timer().Disarm(*host);
  worker.RunCallback([&] {
    const UserCodeFrame frame(*this, UserCodeFrame::Kind::kCallback);
    DestroySteps();
    if (const std::optional<Trace>& trace = options().trace) {
      Guarded([&] {
        Tracer(*trace).AddRequest(trace_id(), arrival_ns(), arrival_ns(), status());
      }).IgnoreError();
    }
    owned_options.trace.reset();
    {
      const std::lock_guard lock(waiting_mutex_);
      done_.store(true, std::memory_order_release);
      sleepers_.WakeAll();
    }
    for (const std::coroutine_handle<> coroutine : std::exchange(coroutines_, {}))
      Resume(coroutine, engine.get(), priority());
  });
  actor::Pool::Finish(*this);
}

// All are closed first, since a destructor may wait for a thread or a request to end.
void FlowCore::DestroySteps() {
  for (Node& node : network_->nodes()) {
    if (!node.is_closed) Guarded([&] { node.step().Close(status()); }).IgnoreError();
  }
  network_.reset();
  steps_.clear();
  on_error = nullptr;
}

void FlowCore::Cancel() {
  if (!done()) Stop(Guarded([] { return absl::CancelledError("the flow was cancelled"); }));
}

void FlowCore::Drain() {
  if (done()) return;
  const std::lock_guard stays_alive(waiting_mutex_);
  Lock lock(mutex_);
  if (is_closing_) return;
  is_draining_ = true;
  for (Node& node : network_->nodes()) node.is_woken |= node.inputs.empty();
  CallRunner(std::move(lock));
}

// Without a timeout, it gives up only if the flow is waiting for this very thread.
bool FlowCore::WaitFor(absl::Duration timeout) {
  const auto is_this = [&](const UserCodeFrame& frame) { return &frame.request == this; };
  if (done() || UserCodeFrame::Any(is_this)) return done();
  actor::Sleeper sleeper;
  {
    const std::lock_guard lock(waiting_mutex_);
    if (done()) return true;
    sleepers_.PushBack(sleeper);
  }
  BlockedWait wait(*this);
  const actor::BlockingScope blocking;
  if (timeout == absl::InfiniteDuration()) {
    pool().SleepWhile(sleeper.event, [&] { return wait.Check(); });
  } else {
    pool().Sleep(sleeper.event, NsAfter(timeout));
  }
  const std::lock_guard lock(waiting_mutex_);
  sleepers_.Remove(sleeper);
  return done();
}

bool FlowCore::Suspend(std::coroutine_handle<> coroutine) {
  if (done()) return false;
  const std::lock_guard lock(waiting_mutex_);
  if (done()) return false;
  coroutines_.push_back(coroutine);
  return true;
}

FlowMetrics FlowCore::metrics() {
  if (engine->is_inherited()) return {};
  const bool is_done = done();  // If so, the meter has everything.
  FlowMetrics metrics = meter_.Read();
  if (is_done) {
    OutcomeCounts outcomes;
    outcomes.Add(OutcomeOf(status()));
    outcomes.AddTo(metrics);
    return metrics;
  }
  metrics.running = 1;
  const Lock lock(mutex_);
  if (is_closing_) return metrics;
  for (const Node& node : network_->nodes()) {
    for (const Edge* edge : node.inputs)
      metrics.steps[node.index].items_queued += static_cast<int64_t>(edge->mailbox.queued_items());
  }
  return metrics;
}

absl::Status FlowCore::outcome() const {
  if (done_.load(std::memory_order_acquire)) return status();
  return engine->is_inherited() ? EngineCore::InheritedError() : absl::OkStatus();
}

}  // namespace troupe::flow_internal
