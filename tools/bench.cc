#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <fstream>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "graph/base/status.h"
#include "nlohmann/json.hpp"
#include "tools/commands.h"
#include "tools/inputs.h"
#include "tools/job.h"
#include "tools/latencies.h"
#include "tools/profile.h"
#include "troupe/engine.h"

namespace troupe::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kLongestWarmUp{0.25};
constexpr Seconds kLongestProfile{1};

struct Timing {
  int64_t runs;
  double runs_per_s;
  double p50_us;
  double p99_us;
};

// Keeps some requests in flight for some time, each followed at once by the next. Every lane runs
// at least once.
class ClosedLoop {
 public:
  ClosedLoop(const Executor& executor, const std::vector<Tensor>& inputs, RunOptions options = {})
      : executor_(executor), inputs_(inputs), options_(std::move(options)) {}

  absl::StatusOr<Timing> Measure(int lanes, Seconds length) && {
    const Clock::time_point start = Clock::now();
    end_ = start + std::chrono::duration_cast<Clock::duration>(length);
    TROUPE_RETURN_IF_ERROR(lanes == 1 ? RunOnThisThread() : SubmitInLanes(lanes));
    const Seconds elapsed = Clock::now() - start;
    const int64_t runs = latencies_.count();
    return Timing{runs, runs / elapsed.count(), latencies_.PercentileMicroseconds(0.5),
                  latencies_.PercentileMicroseconds(0.99)};
  }

 private:
  // Whether there is time for another.
  bool RecordRunSince(Clock::time_point start) {
    const Clock::time_point now = Clock::now();
    latencies_.Record(now - start);
    return now < end_;
  }

  absl::Status RunOnThisThread() {
    for (;;) {
      const Clock::time_point start = Clock::now();
      TROUPE_RETURN_IF_ERROR(executor_.Run(AsInputs(inputs_), options_).status());
      if (!RecordRunSince(start)) return absl::OkStatus();
    }
  }

  absl::Status SubmitInLanes(int lanes) {
    for (int lane = 0; lane < lanes; ++lane) SubmitNext();
    std::unique_lock lock(mutex_);
    lane_ended_.wait(lock, [&] { return ended_lanes_ == lanes; });
    return status_;
  }

  void SubmitNext() {
    const auto done = [this, start = Clock::now()](const absl::StatusOr<Outputs>& outputs) {
      if (outputs.ok() && RecordRunSince(start)) return SubmitNext();
      const std::lock_guard lock(mutex_);
      status_.Update(outputs.status());
      ++ended_lanes_;
      lane_ended_.notify_one();
    };
    executor_.Submit(AsInputs(inputs_), options_, done);
  }

  const Executor& executor_;
  const std::vector<Tensor>& inputs_;
  const RunOptions options_;
  Clock::time_point end_;
  Latencies latencies_;

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable lane_ended_;
  int ended_lanes_ = 0;
  absl::Status status_;
};

// getrusage comes second because Linux lets it include the process that started this one.
double PeakResidentMegabytes() {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kilobytes) return kilobytes / 1024;
  }
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

struct Subject {
  Executor executor;
  std::vector<Tensor> inputs;
  Seconds load_time;
};

// The graph is dropped, as it would be in a service.
absl::StatusOr<Subject> LoadAndPrepare(Engine& engine, const Arguments& arguments,
                                       const PrepareOptions& options) {
  absl::StatusOr<Job> job = Job::From(arguments);  // A copy would keep the weights alive.
  TROUPE_RETURN_IF_ERROR(job.status());
  const Clock::time_point start = Clock::now();
  TROUPE_ASSIGN_OR_RETURN(Executor executor, engine.Prepare(std::move(job->graph), options));
  return Subject{executor, std::move(job->inputs), job->load_time + (Clock::now() - start)};
}

// Many models cannot run with their free dimensions at 1.
absl::Status WithFreeShapes(const absl::Status& status, absl::Span<const Port> ports,
                            const std::vector<Tensor>& inputs) {
  std::string shapes;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].type.shape() || !IsGiven(inputs[i])) continue;
    shapes += Cat("'", ports[i].name, "' ", inputs[i].shape(), " ");
  }
  return shapes.empty() ? status : Annotate(status, Cat("with ", shapes, "(see --shape)"));
}

void PrintFigures(const Arguments& arguments, int threads, const Timing& timing, Seconds load) {
  const double load_ms = load.count() * 1000;
  const double peak_rss_mb = PeakResidentMegabytes();
  if (!arguments.json) {
    std::printf("threads %d, in flight %d, runs %lld\n", threads, arguments.in_flight,
                static_cast<long long>(timing.runs));
    std::printf("p50 %.1f us, p99 %.1f us, %.1f runs/s\n", timing.p50_us, timing.p99_us,
                timing.runs_per_s);
    std::printf("load and prepare %.2f ms, peak RSS %.1f MB\n", load_ms, peak_rss_mb);
    return;
  }
  const auto rounded = [](double value) { return std::round(value * 1000) / 1000; };
  nlohmann::json figures;
  figures["threads"] = threads;
  figures["in_flight"] = arguments.in_flight;
  figures["runs"] = timing.runs;
  figures["p50_us"] = rounded(timing.p50_us);
  figures["p99_us"] = rounded(timing.p99_us);
  figures["runs_per_s"] = rounded(timing.runs_per_s);
  figures["load_ms"] = rounded(load_ms);
  figures["peak_rss_mb"] = rounded(peak_rss_mb);
  std::puts(figures.dump().c_str());
}

}  // namespace

absl::Status BenchCommand(const Arguments& arguments) {
  // All requests share one set of inputs, so their bytes need no bound.
  const PrepareOptions options = {.max_requests = arguments.in_flight,
                                  .max_input_bytes = INT64_MAX / 2};
  const Clock::time_point start = Clock::now();
  Engine engine({.threads = arguments.threads,
                 .max_requests = options.max_requests,
                 .max_input_bytes = options.max_input_bytes});
  const Seconds start_up = Clock::now() - start;
  TROUPE_ASSIGN_OR_RETURN(Subject subject, LoadAndPrepare(engine, arguments, options));
  const Executor& executor = subject.executor;
  std::vector<Tensor>& inputs = subject.inputs;

  TROUPE_RETURN_IF_ERROR(
      AddRandomInputs(executor.inputs(), arguments.shapes, arguments.load.limits, inputs));
  const auto measure = [&](Seconds length, const RunOptions& options = {}) {
    return ClosedLoop(executor, inputs, options).Measure(arguments.in_flight, length);
  };
  const Seconds length{arguments.seconds};
  const absl::Status warm_up = measure(std::min(length / 4, kLongestWarmUp)).status();
  TROUPE_RETURN_IF_ERROR(WithFreeShapes(warm_up, executor.inputs(), inputs));
  TROUPE_ASSIGN_OR_RETURN(const Timing timing, measure(length));

  // Tracing takes time, so it has runs of its own.
  if (arguments.profile) {
    const Trace totals(/*max_slices=*/0);
    TROUPE_ASSIGN_OR_RETURN(const Timing traced,
                            measure(std::min(length, kLongestProfile), {.trace = totals}));
    std::fputs(FormatProfile(totals, traced.runs).c_str(), arguments.json ? stderr : stdout);
  }
  PrintFigures(arguments, engine.threads(), timing, start_up + subject.load_time);
  return absl::OkStatus();
}

}  // namespace troupe::tools
