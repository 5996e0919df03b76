#include "executor/metrics/flow_meter.h"

#include "graph/base/guarded.h"

namespace troupe {

FlowTotals& FlowTotals::operator+=(const FlowTotals& other) {
  items_in += other.items_in;
  items_out += other.items_out;
  items_failed += other.items_failed;
  tallies += other.tallies;
  return *this;
}

FlowMetrics FlowTotals::Snapshot() const {
  FlowMetrics metrics;
  metrics.items_in = items_in;
  metrics.items_out = items_out;
  metrics.items_failed = items_failed;
  tallies.CopyTo(metrics);
  return metrics;
}

bool FlowMeter::MakeSheet(Shard& shard) const {
  const auto make = [&] {
    shard.sheet = std::make_unique<Sheet>(Sheet{{}, std::vector<StepTotals>(step_names_.size())});
  };
  return Guarded(make).ok();
}

void FlowMeter::AddTo(FlowTotals& totals) {
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    if (shard.sheet) totals += shard.sheet->flow;
  }
}

FlowMetrics FlowMeter::Read() {
  FlowTotals totals;
  AddTo(totals);
  FlowMetrics metrics = totals.Snapshot();
  for (const std::string& name : step_names_) metrics.steps.push_back({name});
  for (Shard& shard : shards_) {
    const std::lock_guard lock(shard.mutex);
    for (size_t i = 0; shard.sheet && i < metrics.steps.size(); ++i) {
      const StepTotals& part = shard.sheet->steps[i];
      StepMetrics& step = metrics.steps[i];
      step.items_in += part.items_in;
      step.items_out += part.items_out;
      step.items_failed += part.items_failed;
      step.busy_seconds += static_cast<double>(part.busy_ns) / TimeScale::kPerUnit;
    }
  }
  return metrics;
}

}  // namespace troupe
