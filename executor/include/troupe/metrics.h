// Snapshots of what an engine, an executor or a flow is doing, and has done since it was made. See
// docs/serving.md. They are plain values. Totals and histograms only grow, also across Replace.
#ifndef TROUPE_METRICS_H_
#define TROUPE_METRICS_H_

#include <cstdint>
#include <string>
#include <vector>

namespace troupe {

// How often values have fallen into each of some fixed buckets. Times are in seconds.
struct Histogram {
  // The number of values.
  int64_t count() const;
  // Estimates the value that a share `q` of all do not exceed, by interpolating within its bucket,
  // as Prometheus does. It is at most the last bound, and NaN if there are no values.
  double Quantile(double q) const;
  // The values that have come since an earlier snapshot of the same histogram.
  Histogram Since(const Histogram& earlier) const;

  // The highest value of each bucket, in rising order.
  std::vector<double> bounds;
  // The values in each bucket, and last those above all bounds. Prometheus wants the running sum.
  std::vector<int64_t> counts;
  double sum = 0;  // Of the values.
};

// The requests of an engine or an executor. A Run within a stage or step is part of the work that
// makes it, and is not counted.
struct Counters {
  // Admitted requests now.
  int64_t queued = 0;
  int64_t running = 0;
  // Ended requests so far.
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t cancelled = 0;
  int64_t expired = 0;
  int64_t refused = 0;
  // Of admitted requests' input tensors, which is what admission counts.
  int64_t input_bytes = 0;
  // For an engine, all memory from its allocator, pooled or in use. For an executor, the weights
  // and arenas of its current version.
  int64_t bytes_held = 0;
};

// The counters, and the histograms of the same moment. Each admitted request that has ended is in
// the first two, whatever its outcome.
struct Metrics : Counters {
  Histogram latency;     // From the call until the request ended, before its callback.
  Histogram queue_wait;  // From the call until it started, or ended without starting.
  Histogram batch_size;  // The rows in each run of a batched call, also where it ran alone.
};

// One step of a flow.
struct StepMetrics {
  std::string name;
  int64_t items_in = 0;
  int64_t items_out = 0;     // Over all its branches.
  int64_t items_failed = 0;  // Whether or not a handler took the error.
  int64_t items_queued = 0;  // Waiting for it now.
  double busy_seconds = 0;   // In its firings, on all threads together.
};

// One flow, or all that an engine has started.
struct FlowMetrics {
  // Flows now, and those that have ended. For one flow, one of these is 1.
  int64_t running = 0;
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t cancelled = 0;
  int64_t expired = 0;

  int64_t items_in = 0;   // From sources.
  int64_t items_out = 0;  // Into sinks.
  int64_t items_failed = 0;

  // For each item that a sink took, the time since a source gave it. A batch, window or pair counts
  // from the last item that went into it.
  Histogram latency;
  Histogram queue_wait;  // For each item and step, how long it waited for that step.
  Histogram batch_size;  // The items that a step took in each firing.

  // Each comes after those that feed it. An engine's metrics have none.
  std::vector<StepMetrics> steps;
};

// An engine's requests, over all its executors and generators, and its flows.
struct EngineMetrics : Metrics {
  FlowMetrics flows;
};

}  // namespace troupe

#endif  // TROUPE_METRICS_H_
