#ifndef TROUPE_EXECUTOR_ENGINE_RUNNING_FLOWS_H_
#define TROUPE_EXECUTOR_ENGINE_RUNNING_FLOWS_H_

#include <mutex>

#include "actor/base/intrusive_list.h"
#include "executor/metrics/flow_meter.h"
#include "executor/metrics/outcome.h"
#include "executor/scope/request_scope.h"

namespace troupe {

// An engine's books of its flows, which are outside admission: which are running, and what those
// that have ended add up to. Any thread may use it.
class RunningFlows {
 public:
  struct Entry {
    RequestScope& job;
    FlowMeter& meter;
    actor::ListLinks<Entry> links = {};
  };

  void Add(Entry& flow);
  void Remove(Entry& flow, Outcome outcome);
  // Cancels each flow, and any that is added later.
  void Close();

  FlowMetrics metrics();

 private:
  std::mutex mutex_;
  actor::IntrusiveList<Entry, &Entry::links> running_;
  bool is_closed_ = false;
  FlowTotals ended_;
  OutcomeCounts outcomes_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ENGINE_RUNNING_FLOWS_H_
