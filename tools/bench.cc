#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "graph/base/status.h"
#include "nlohmann/json.hpp"
#include "tools/commands.h"
#include "tools/figures.h"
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
constexpr int kModelledCores[] = {8, 16, 64};

struct Timing {
  int64_t runs;
  double runs_per_s;
  double p50_us;
  double p99_us;
};

// Keeps some requests in flight for some time. Each belongs to a chain, in which the next follows
// at once. Every chain runs at least once.
class ClosedLoop {
 public:
  ClosedLoop(const Executor& executor, const std::vector<Tensor>& inputs, RunOptions options = {})
      : executor_(executor), options_(std::move(options)) {
    // Borrowed, so that cores do not contend for the inputs' reference counts.
    for (const Tensor& input : inputs)
      inputs_.push_back(IsGiven(input) ? Tensor::Wrap(input.dtype(), input.shape(), input.data())
                                       : input);
  }

  absl::StatusOr<Timing> Measure(int chains, Seconds length) && {
    const Clock::time_point start = Clock::now();
    end_ = start + std::chrono::duration_cast<Clock::duration>(length);
    TROUPE_RETURN_IF_ERROR(chains == 1 ? RunOnThisThread() : SubmitInChains(chains));
    const Seconds elapsed = Clock::now() - start;
    const int64_t runs = latencies_.count();
    return Timing{runs, runs / elapsed.count(), latencies_.PercentileMicroseconds(0.5),
                  latencies_.PercentileMicroseconds(0.99)};
  }

 private:
  // It hands its latencies to the shared histogram in bulk, so that measuring does not make the
  // cores contend.
  struct alignas(64) Chain {
    Clock::time_point start;
    size_t count = 0;
    std::array<Clock::duration, 256> latencies;
  };

  // Whether there is time for another.
  bool RecordRun(Chain& chain) {
    const Clock::time_point now = Clock::now();
    chain.latencies[chain.count++] = now - std::exchange(chain.start, now);
    if (chain.count == chain.latencies.size() || now >= end_) {
      const std::lock_guard lock(mutex_);
      for (; chain.count > 0; --chain.count) latencies_.Record(chain.latencies[chain.count - 1]);
      chain.start = Clock::now();
    }
    return now < end_;
  }

  absl::Status RunOnThisThread() {
    Chain chain = {.start = Clock::now()};
    do {
      TROUPE_RETURN_IF_ERROR(executor_.Run(AsInputs(inputs_), options_).status());
    } while (RecordRun(chain));
    return absl::OkStatus();
  }

  absl::Status SubmitInChains(int count) {
    std::vector<Chain> chains(count);
    for (Chain& chain : chains) {
      chain.start = Clock::now();
      SubmitNext(chain);
    }
    std::unique_lock lock(mutex_);
    chain_ended_.wait(lock, [&] { return ended_chains_ == count; });
    return status_;
  }

  void SubmitNext(Chain& chain) {
    const auto done = [this, &chain](const absl::StatusOr<Outputs>& outputs) {
      if (outputs.ok() && RecordRun(chain)) return SubmitNext(chain);
      const std::lock_guard lock(mutex_);
      status_.Update(outputs.status());
      ++ended_chains_;
      chain_ended_.notify_one();
    };
    executor_.Submit(AsInputs(inputs_), options_, done);
  }

  const Executor& executor_;
  std::vector<Tensor> inputs_;
  const RunOptions options_;
  Clock::time_point end_;

  alignas(64) std::mutex mutex_;  // Guards what follows.
  Latencies latencies_;
  std::condition_variable chain_ended_;
  int ended_chains_ = 0;
  absl::Status status_;
};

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

void PrintFigures(const Figures& figures, const std::optional<Trace>& profile) {
  figures.Print(absl::StrFormat("p50 %.1f us, p99 %.1f us, %.1f runs/s", figures.p50_us,
                                figures.p99_us, figures.runs_per_s));
  if (!profile) return;
  std::printf("modelled speed-up of one request, at most:");
  for (const int cores : kModelledCores)
    std::printf(" %.1f on %d cores", profile->SpeedupBound(cores), cores);
  std::puts("");
}

void PrintJson(const Figures& figures, const std::optional<Trace>& profile) {
  nlohmann::json json = figures.ToJson();
  if (profile) {
    for (const int cores : kModelledCores)
      json["speedup_bound"][std::to_string(cores)] = RoundedFigure(profile->SpeedupBound(cores));
  }
  std::puts(json.dump().c_str());
}

}  // namespace

absl::Status BenchCommand(const Arguments& arguments) {
  // All requests share one set of inputs, so their bytes need no bound.
  const PrepareOptions options = {.max_requests = arguments.in_flight,
                                  .max_input_bytes = INT64_MAX / 2,
                                  .precision = arguments.precision,
                                  .skip_padding = arguments.skip_padding};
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
  std::optional<Trace> totals;
  if (arguments.profile) {
    totals.emplace(/*max_slices=*/0);
    TROUPE_ASSIGN_OR_RETURN(const Timing traced,
                            measure(std::min(length, kLongestProfile), {.trace = totals}));
    std::fputs(FormatProfile(*totals, traced.runs).c_str(), arguments.json ? stderr : stdout);
  }
  const Figures figures = {.threads = engine.threads(),
                           .in_flight = arguments.in_flight,
                           .runs = timing.runs,
                           .runs_per_s = timing.runs_per_s,
                           .p50_us = timing.p50_us,
                           .p99_us = timing.p99_us,
                           .load_ms = (start_up + subject.load_time).count() * 1000};
  (arguments.json ? PrintJson : PrintFigures)(figures, totals);
  return absl::OkStatus();
}

}  // namespace troupe::tools
