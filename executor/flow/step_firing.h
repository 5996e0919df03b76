#ifndef TROUPE_EXECUTOR_FLOW_STEP_FIRING_H_
#define TROUPE_EXECUTOR_FLOW_STEP_FIRING_H_

#include <mutex>

#include "actor/worker.h"
#include "executor/flow/network.h"
#include "executor/metrics/flow_meter.h"
#include "executor/scope/request_scope.h"

namespace troupe::flow_internal {

// What a firing needs of its flow.
class FiringSupport {
 public:
  virtual RequestScope& scope() = 0;
  virtual FlowMeter& meter() = 0;
  // Only the step's own firings call these two, one at a time.
  virtual void SetAlarm(const Node& node, int64_t time_ns) = 0;
  virtual int64_t alarm_ns(const Node& node) const = 0;

  ErrorHandler on_error;
  std::mutex handler_mutex;

 protected:
  ~FiringSupport() = default;
};

// Calls a step, without the flow's mutex, on what the network has assigned to it.
class StepFiring final : public Firing {
 public:
  StepFiring(FiringSupport& flow, actor::Worker& worker)
      : Firing(flow.scope().stopped_flag()), flow_(flow), worker_(worker) {}

  void Perform();

  bool Fail(int64_t item, const absl::Status& error) override;
  absl::Status CurrentException() const override;
  void SetAlarm(absl::Duration delay) override;
  bool IsAlarmDue() const override;
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t, int64_t)> body) override;

  Assignment assignment;

 private:
  Node& node() const { return *assignment.node; }
  void CallStep(absl::FunctionRef<void()> call) const;
  void Handle(const ErrorHandler& handler, const absl::Status& error);
  void AddToMetrics(FlowTotals& flow, FlowMeter::StepTotals& step) const;
  void AddToTrace(const Trace& trace) const;

  FiringSupport& flow_;
  actor::Worker& worker_;
  bool has_failed_ = false;
};

}  // namespace troupe::flow_internal

#endif  // TROUPE_EXECUTOR_FLOW_STEP_FIRING_H_
