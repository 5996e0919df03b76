#ifndef TROUPE_EXECUTOR_TRACE_TRACER_H_
#define TROUPE_EXECUTOR_TRACE_TRACER_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "troupe/trace.h"

namespace troupe {

// Writes into a Trace. Actors are known by their serial numbers, and times are actor::NowNs.
class Tracer {
 public:
  struct FiringRecord {
    uint64_t actor;
    uint64_t request;
    int64_t ready_ns;
    int64_t start_ns;
    int64_t end_ns;
    double operations;
  };
  // What is asked for at a node's first firing.
  struct NodeFacts {
    const void* graph;  // Equal for the nodes of one graph or subgraph.
    Trace::NodeTotal total = {};
    std::vector<uint64_t> successors = {};
  };

  explicit Tracer(const Trace& trace) : log_(*trace.log_) {}

  // A trace for work that several requests share. It passes firings and loops on to each of
  // `traces`, once, as those of a new request.
  static Trace Tee(absl::Span<const Trace> traces);

  uint64_t NewRequestId();
  void AddFiring(const FiringRecord& firing, absl::FunctionRef<NodeFacts()> describe);
  // A loop within a firing of `actor`. `work_ns` is the sum of its ranges' times, on all threads.
  void AddLoop(uint64_t actor, int64_t items, int64_t elapsed_ns, int64_t work_ns);
  // It ends now. `started_ns` is 0 if it never started.
  void AddRequest(uint64_t request, int64_t opened_ns, int64_t started_ns,
                  const absl::Status& outcome);

 private:
  Trace::Log& log_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_TRACE_TRACER_H_
