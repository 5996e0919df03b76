// The engine as a service sees it: open-loop load, overload, fairness, priorities, deadlines and
// idleness. Latencies count from when a request was meant to arrive, so a late generator hides
// nothing.
#include <atomic>
#include <cstdio>
#include <mutex>
#include <random>
#include <thread>

#include "absl/time/clock.h"
#include "bench/support/measure.h"
#include "bench/support/model.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

namespace troupe::bench {
namespace {

using std::chrono::milliseconds;

class Samples {
 public:
  void Add(double sample) {
    std::lock_guard lock(mutex_);
    samples_.push_back(sample);
  }
  double At(double percent) {
    std::lock_guard lock(mutex_);
    return Percentile(samples_, percent);
  }

 private:
  std::mutex mutex_;
  std::vector<double> samples_;
};

struct Served {
  double per_second;
  double refused_share;
  double p50_ms;
  double p99_ms;
  double half_way_mb;
  double end_mb;
};

// Poisson arrivals.
Served Offer(const Model& model, double rate, double seconds, int priority = 0) {
  std::minstd_rand random(1);
  std::exponential_distribution<double> gap(rate);
  Samples latencies;
  Served served{};
  const Counters before = model.counters();
  const Clock::time_point start = Clock::now();
  double offered = 0;
  for (double at = 0; at < seconds; at += gap(random), ++offered) {
    const Clock::time_point due =
        start + std::chrono::round<Clock::duration>(std::chrono::duration<double>(at));
    std::this_thread::sleep_until(due);
    model.Submit({.priority = priority}, [&latencies, due](const absl::StatusOr<Outputs>& result) {
      if (result.ok()) latencies.Add(SecondsSince(due) * 1e3);
    });
    if (at > seconds / 2 && served.half_way_mb == 0) served.half_way_mb = ResidentMegabytes();
  }
  served.per_second =
      static_cast<double>(model.counters().succeeded - before.succeeded) / SecondsSince(start);
  served.refused_share = static_cast<double>(model.counters().refused - before.refused) / offered;
  served.end_mb = ResidentMegabytes();
  model.AwaitIdle();
  served.p50_ms = latencies.At(50);
  served.p99_ms = latencies.At(99);
  return served;
}

struct Capacity {
  double per_second;
  double cores_busy;
};

Capacity MeasureCapacity(const Model& model, int threads, double duration = 2) {
  const Flood flood(model, 2 * threads);
  std::this_thread::sleep_for(milliseconds(200));
  const int64_t before = model.counters().succeeded;
  const double cpu_before = CpuSeconds();
  const Clock::time_point start = Clock::now();
  std::this_thread::sleep_for(std::chrono::duration<double>(duration));
  const double seconds = SecondsSince(start);
  return {static_cast<double>(model.counters().succeeded - before) / seconds,
          (CpuSeconds() - cpu_before) / seconds};
}

void ShowLoad(const Model& model, int threads) {
  const Capacity capacity = MeasureCapacity(model, threads);
  std::printf("Capacity: %.0f requests/s, with %.2f cores busy under Submit alone.\n",
              capacity.per_second, capacity.cores_busy);
  PrintHeader({"Offered / capacity", "Served / capacity", "Refused", "p50 (ms)", "p99 (ms)",
               "Resident MB, half way", "at the end"});
  for (const double load : {0.25, 0.75, 5.0}) {
    const Served served = Offer(model, load * capacity.per_second, 3);
    PrintRow({Fixed(load, 2), Fixed(served.per_second / capacity.per_second, 2),
              Fixed(served.refused_share, 2), Fixed(served.p50_ms, 2), Fixed(served.p99_ms, 2),
              Fixed(served.half_way_mb, 1), Fixed(served.end_mb, 1)});
  }
}

// Requests arrive at `rate`, each with a deadline of eight times a request's work.
// Returns how many a second are answered in time. They come a millisecond's worth at once, so that
// the generator takes little from the cores under test.
double Goodput(const Model& model, double rate, absl::Duration work) {
  constexpr double kSeconds = 1;
  std::atomic<int64_t> in_time = 0;
  const Clock::time_point start = Clock::now();
  for (int64_t offered = 0; SecondsSince(start) < kSeconds;
       std::this_thread::sleep_for(milliseconds(1))) {
    for (; static_cast<double>(offered) < rate * SecondsSince(start); ++offered) {
      const absl::Time deadline = absl::Now() + 8 * work;
      model.Submit({.deadline = deadline},
                   [&in_time, deadline](const absl::StatusOr<Outputs>& result) {
                     if (result.ok() && absl::Now() <= deadline) ++in_time;
                   });
    }
  }
  const double per_second = static_cast<double>(in_time) / SecondsSince(start);
  model.AwaitIdle();
  return per_second;
}

// The machine's speed drifts, so each sample has its own measurement of the capacity.
void ShowGoodput(const Model& model, int threads) {
  PrintHeader({"Offered / capacity", "Answered in time / capacity"});
  for (const double load : {2.0, 10.0}) {
    std::vector<double> shares;
    for (int round = 0; round < 3; ++round) {
      const double capacity = MeasureCapacity(model, threads, 0.5).per_second;
      shares.push_back(Goodput(model, load * capacity, absl::Seconds(threads / capacity)) /
                       capacity);
    }
    PrintRow({Fixed(load, 0), Fixed(Median(shares), 2)});
  }
}

void ShowFairness(const Model& quiet, const Model& flooded, int threads) {
  const double quiet_capacity = MeasureCapacity(quiet, threads, 0.5).per_second;
  const double flooded_capacity = MeasureCapacity(flooded, threads, 0.5).per_second;
  PrintHeader({"A quiet model, 200/s", "p50 (ms)", "p99 (ms)"});
  const auto show = [&](const std::string& name) {
    const Served served = Offer(quiet, 200, 2);
    PrintRow({name, Fixed(served.p50_ms, 2), Fixed(served.p99_ms, 2)});
  };
  show("alone");
  const Flood flood(flooded, static_cast<int>(PrepareOptions().max_requests));
  show("beside a flood of " + Fixed(1e3 * threads / flooded_capacity, 1) + " ms requests");

  const Flood rival(quiet, static_cast<int>(PrepareOptions().max_requests));
  const int64_t before[] = {quiet.counters().succeeded, flooded.counters().succeeded};
  std::this_thread::sleep_for(milliseconds(1000));
  std::printf("\nBoth flooded, they get %.2f and %.2f of the cores.\n",
              static_cast<double>(quiet.counters().succeeded - before[0]) / quiet_capacity,
              static_cast<double>(flooded.counters().succeeded - before[1]) / flooded_capacity);
}

void ShowPriorities(const Model& urgent, const Model& background) {
  PrintHeader({"Urgent requests, 200/s", "Refused", "p50 (ms)", "p99 (ms)"});
  const auto show = [&](const char* name) {
    const Served served = Offer(urgent, 200, 4, /*priority=*/1);
    PrintRow(
        {name, Fixed(served.refused_share, 2), Fixed(served.p50_ms, 2), Fixed(served.p99_ms, 2)});
  };
  show("alone");
  const Flood flood(background, static_cast<int>(PrepareOptions().max_requests));
  show("with the other model's admission full");
}

void ShowDeadlines(Engine& engine) {
  GraphBuilder b;
  b.Stage("hog", [] {
    for (const Clock::time_point start = Clock::now(); SecondsSince(start) < 2;) {
    }
  });
  const Executor hog = Require(engine.Prepare(Require(b.Finish())));
  std::vector<Request> hogs;
  hogs.reserve(engine.threads());
  for (int i = 0; i < engine.threads(); ++i) hogs.push_back(hog.Submit({}, nullptr));

  constexpr int kSamples = 150;
  Samples reported;
  Samples bare;
  for (int i = 0; i < kSamples; ++i) {
    const absl::Time deadline = absl::Now() + absl::Milliseconds(20);
    hog.Submit({}, {.deadline = deadline},
               [&reported, deadline](const absl::StatusOr<Outputs>& result) {
                 if (!absl::IsDeadlineExceeded(result.status()))
                   Require(absl::InternalError("a request did not expire"));
                 reported.Add(absl::ToDoubleMilliseconds(absl::Now() - deadline));
               });
    const Clock::time_point due = Clock::now() + milliseconds(9);
    std::this_thread::sleep_until(due);
    bare.Add(SecondsSince(due) * 1e3);
  }
  for (const Request& request : hogs) request.Wait();
  PrintHeader({"Lateness behind 2 s stages", "p50 (ms)", "p99 (ms)"});
  PrintRow({"a queued 20 ms deadline", Fixed(reported.At(50), 3), Fixed(reported.At(99), 3)});
  PrintRow({"a bare timer", Fixed(bare.At(50), 3), Fixed(bare.At(99), 3)});
}

void ShowIdleness() {
  const double before = CpuSeconds();
  std::this_thread::sleep_for(milliseconds(1000));
  std::printf("\nIdle: %.3f%% of a core.\n", (CpuSeconds() - before) * 100);
}

}  // namespace
}  // namespace troupe::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: bench_service SMALL_MODEL LARGE_MODEL\n", stderr);
    return 2;
  }
  troupe::Engine engine;
  const troupe::bench::Model small(engine, argv[1]);
  const troupe::bench::Model large(engine, argv[2]);
  troupe::bench::ShowLoad(large, engine.threads());
  troupe::bench::ShowGoodput(large, engine.threads());
  troupe::bench::ShowFairness(small, large, engine.threads());
  troupe::bench::ShowPriorities(small, large);
  troupe::bench::ShowDeadlines(engine);
  troupe::bench::ShowIdleness();
}
