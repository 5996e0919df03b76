#ifndef TROUPE_EXECUTOR_METRICS_FLOW_METER_H_
#define TROUPE_EXECUTOR_METRICS_FLOW_METER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "actor/base/sharded.h"
#include "actor/base/spin.h"
#include "executor/metrics/tally.h"

namespace troupe {

// What the firings of some flows add up to.
struct FlowTotals {
  FlowTotals& operator+=(const FlowTotals& other);
  FlowMetrics Snapshot() const;

  int64_t items_in = 0;
  int64_t items_out = 0;
  int64_t items_failed = 0;
  Tallies tallies;
};

// The metrics of one flow. Any thread may use it. A firing writes only to its permit's shard, and
// not under the flow's mutex.
class FlowMeter {
 public:
  struct StepTotals {
    int64_t items_in = 0;
    int64_t items_out = 0;
    int64_t items_failed = 0;
    int64_t busy_ns = 0;
  };

  FlowMeter(int permits, std::vector<std::string> step_names)
      : step_names_(std::move(step_names)), shards_(permits) {}

  // Calls `record(FlowTotals&, StepTotals&)`. If there is no memory for this thread's shard, the
  // record is lost, and the flow goes on.
  template <class Record>
  void Update(size_t step, Record record) {
    Shard& shard = shards_.local();
    const std::lock_guard lock(shard.mutex);
    if (shard.sheet || MakeSheet(shard)) record(shard.sheet->flow, shard.sheet->steps[step]);
  }

  void AddTo(FlowTotals& totals);
  // All but the outcome, and the items that are queued.
  FlowMetrics Read();

 private:
  struct Sheet {
    FlowTotals flow;
    std::vector<StepTotals> steps;
  };
  struct Shard {
    actor::SpinThenBlockMutex mutex;
    std::unique_ptr<Sheet> sheet;  // Made when first needed, since a short flow uses few threads.
  };

  bool MakeSheet(Shard& shard) const;

  const std::vector<std::string> step_names_;
  actor::Sharded<Shard> shards_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_METRICS_FLOW_METER_H_
