#ifndef TROUPE_EXECUTOR_FLOW_FLOW_CORE_H_
#define TROUPE_EXECUTOR_FLOW_FLOW_CORE_H_

#include <atomic>
#include <coroutine>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actor/threads/timer.h"
#include "actor/waiting/sleepers.h"
#include "executor/engine/engine_core.h"
#include "executor/flow/host.h"
#include "executor/flow/network.h"
#include "executor/flow/step_firing.h"
#include "troupe/flow_handle.h"

namespace troupe::flow_internal {

// A base class for what must exist before a flow's scope does.
struct FlowResources : OwnedOptions {
  const std::shared_ptr<EngineCore> engine;
  actor::JobGroup own_group;  // So that it shares the cores with executors as one more of them.
};

// Runs a flow on an engine's pool, as one job.
//
// Its activations are *runners*, at most one for each permit. A runner is tied to no step: when it
// fires, it does whichever firing the network finds best then, and follows the results downstream.
// So a runner that waits in a run queue holds nothing back. A runner that leaves more work behind
// calls another, and one that finds none retires.
//
// One more activation, the *closer*, is parked all the while. It fires when the job is stopped, or
// the last step has closed. The flow ends when that has happened, and no runner or firing is left.
class FlowCore final : private FlowResources,
                       public RequestScope,
                       private FiringSupport,
                       private actor::Actor,
                       private actor::Timer::Alarm {
 public:
  // As in Pipeline.
  static FlowHandle Start(const Outlet& sink, EngineCore& engine, FlowOptions options);
  static absl::Status Run(const Outlet& sink, EngineCore& engine, FlowOptions options);

  // `parent` is the request or flow whose firing will wait for this flow, if any. The steps stay
  // with the caller, who can still close them if this throws, and otherwise moves them to `steps_`.
  FlowCore(const std::vector<WiredStep>& steps, EngineCore& engine, FlowOptions options,
           RequestScope* parent);
  ~FlowCore() override;

  // As in FlowHandle.
  void Cancel();
  void Drain();
  bool WaitFor(absl::Duration timeout);
  bool Suspend(std::coroutine_handle<> coroutine);
  bool done() const { return done_.load(std::memory_order_acquire) || engine->is_inherited(); }
  absl::Status outcome() const;
  FlowMetrics metrics();

 private:
  class StepHost;
  struct Runner : actor::Activation {
    uint64_t fired = 0;  // How many times.
  };
  using Lock = std::unique_lock<actor::SpinThenBlockMutex>;

  // The caller must then have the first runner fired.
  static absl::StatusOr<std::shared_ptr<FlowCore>> Make(const Outlet& sink, EngineCore& engine,
                                                        FlowOptions options, RequestScope* parent);
  void Open();
  void Fire(actor::Activation& activation, actor::Worker& worker) const override;
  void Work(Runner& runner, actor::Worker& worker);
  void Wake(Node& node);
  void End(actor::Worker& worker);
  void DestroySteps();

  bool MayYield() const;  // Needs the mutex.
  // Needs the mutex, and releases it while the step is called.
  void FireStep(Node& node, Lock& lock, actor::Worker& worker);
  // These need the mutex, and release it.
  void CallRunner(Lock lock);
  void Leave(Lock lock, actor::Worker& worker);

  RequestScope& scope() override { return *this; }
  FlowMeter& meter() override { return meter_; }
  void SetAlarm(const Node& node, int64_t time_ns) override;
  int64_t alarm_ns(const Node& node) const override;
  void OnExpiry() override { Stop(DeadlinePassed()); }

  RequestScope* const parent_;
  std::shared_ptr<FlowCore> self_;  // Until it has ended.
  AdmissionControl::Hold hold_;
  std::vector<WiredStep> steps_;
  FlowMeter meter_;
  RunningFlows::Entry entry_{*this, meter_};
  std::vector<std::unique_ptr<StepHost>> hosts_;
  std::vector<Runner> runners_;
  actor::Activation closer_;
  actor::Waiter closer_waiter_;

  alignas(actor::kCacheLine) actor::SpinThenBlockMutex mutex_;  // Guards this paragraph.
  // The closer until it fires, runners that have not retired, and firings that are under way.
  int parties_ = 2;
  const Runner* called_ = nullptr;  // One that has been published, and has yet to fire.
  int64_t busy_ns_ = 0;             // The time of all firings since the flow was last idle.
  int64_t called_at_busy_ns_ = 0;
  bool has_begun_ = false;
  bool is_draining_ = false;
  bool is_closing_ = false;
  std::vector<Runner*> retired_;
  std::optional<Network> network_;

  // Guards the lists, and setting `done_`. While it is held, a flow that is not done stays so.
  alignas(actor::kCacheLine) std::mutex waiting_mutex_;
  std::atomic<bool> done_ = false;
  actor::Sleepers sleepers_;
  std::vector<std::coroutine_handle<>> coroutines_;
};

}  // namespace troupe::flow_internal

#endif  // TROUPE_EXECUTOR_FLOW_FLOW_CORE_H_
