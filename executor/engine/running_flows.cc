#include "executor/engine/running_flows.h"

#include "executor/admission/admission.h"

namespace troupe {

void RunningFlows::Add(Entry& flow) {
  const std::lock_guard lock(mutex_);
  running_.PushBack(flow);
  if (is_closed_) flow.job.Stop(CancelledByEngine());
}

void RunningFlows::Remove(Entry& flow, Outcome outcome) {
  const std::lock_guard lock(mutex_);
  running_.Remove(flow);
  flow.meter.AddTo(ended_);
  outcomes_.Add(outcome);
}

void RunningFlows::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  running_.ForEach([](Entry& flow) { flow.job.Stop(CancelledByEngine()); });
}

FlowMetrics RunningFlows::metrics() {
  const std::lock_guard lock(mutex_);
  FlowTotals totals = ended_;
  int64_t running = 0;
  running_.ForEach([&](Entry& flow) {
    flow.meter.AddTo(totals);
    ++running;
  });
  FlowMetrics metrics = totals.Snapshot();
  metrics.running = running;
  outcomes_.AddTo(metrics);
  return metrics;
}

}  // namespace troupe
