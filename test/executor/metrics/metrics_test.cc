#include "troupe/metrics.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <thread>
#include <tuple>
#include <vector>

#include "absl/time/clock.h"
#include "executor/metrics/request_timing.h"
#include "executor/metrics/tally.h"
#include "test/executor/engines.h"

namespace troupe::test {
namespace {

template <class Scale>
void CheckBuckets() {
  Tally<Scale> tally;
  for (const int64_t bound : Scale::kBounds) {
    tally.Add(bound);
    tally.Add(bound + 1, 2);
  }
  tally.Add(-5);
  tally.Add(0);
  const Histogram histogram = tally.Snapshot();
  std::vector<int64_t> expected(Scale::kBounds.size() + 1, 3);
  expected.back() = 2;
  CHECK(histogram.counts == expected);
  tally.Add(INT64_MAX);
  CHECK(tally.Snapshot().Since(histogram).counts.back() == 1);
}

TEST_CASE("a bucket takes the values above the bound before it, up to its own") {
  CheckBuckets<TimeScale>();
  CheckBuckets<SizeScale>();
  const std::vector<double> seconds = TimeTally().Snapshot().bounds;
  for (const double usual : {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0})
    CHECK(std::count(seconds.begin(), seconds.end(), usual) == 1);
}

TEST_CASE("quantiles interpolate within buckets") {
  const Histogram histogram = {.bounds = {1, 2, 4, 8}, .counts = {0, 2, 0, 4, 2}, .sum = 50};
  CHECK(histogram.count() == 8);
  CHECK(histogram.Quantile(0) == 1);
  CHECK(histogram.Quantile(0.125) == 1.5);
  CHECK(histogram.Quantile(0.5) == 6);
  CHECK(histogram.Quantile(0.99) == 8);
  CHECK(histogram.Quantile(7) == 8);
  CHECK(std::isnan(Histogram().Quantile(0.5)));
  CHECK(std::isnan(histogram.Since(histogram).Quantile(0.5)));
  CHECK(histogram.Since({}).counts == histogram.counts);
}

TEST_CASE("only small requests that arrive close together go untimed") {
  const auto skipped = [](int64_t gap_ns, int64_t typical_ns) {
    TimingSampler sampler;
    int count = 0;
    for (int i = 1; i <= 170; ++i)
      count += sampler.Next(i * gap_ns, typical_ns) == Timing::kSkipped ? 1 : 0;
    return count;
  };
  CHECK(skipped(300, 300) == 160);
  CHECK(skipped(50'000, 300) == 0);
  CHECK(skipped(300, 50'000) == 0);
  CHECK(skipped(300, 0) == 0);
}

TEST_CASE("histograms tell the time in the queue from the whole") {
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(OneStage({},
                                                         [](int x) {
                                                           absl::SleepFor(absl::Milliseconds(4));
                                                           return x;
                                                         }),
                                                {.max_requests = 2}));
  const absl::Time start = absl::Now();
  Request served;
  {
    const Blocker blocker(engine);
    served = executor.Submit({1}, nullptr);
    const Request cancelled = executor.Submit({1}, nullptr);
    CHECK(absl::IsResourceExhausted(executor.Run({1}).status()));
    absl::SleepFor(absl::Milliseconds(8));
    cancelled.Cancel();
  }
  served.Wait();
  const Metrics metrics = executor.metrics();
  CHECK(std::tuple(metrics.succeeded, metrics.cancelled, metrics.refused) == std::tuple(1, 1, 1));
  CHECK(metrics.latency.count() == 2);
  CHECK(metrics.queue_wait.count() == 2);
  CHECK(metrics.queue_wait.Quantile(0) >= 0.0075);
  CHECK(metrics.latency.sum >= metrics.queue_wait.sum + 0.004);
  CHECK(metrics.latency.sum <= 2 * absl::ToDoubleSeconds(absl::Now() - start));
  CHECK(metrics.batch_size.count() == 0);
  CHECK(engine.metrics().latency.count() == 3);
}

TEST_CASE("every request is counted once, and totals only grow, across replacements too") {
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(Increment()));
  constexpr int kEach = 2000;
  {
    const auto call = [&] {
      for (int i = 0; i < kEach; ++i) executor.Run({i}).IgnoreError();
    };
    const std::array<std::jthread, 2> callers = {std::jthread(call), std::jthread(call)};
    for (Metrics before = executor.metrics(); before.succeeded < 2 * kEach;) {
      REQUIRE_OK(executor.Replace(Increment()));
      const Metrics now = executor.metrics();
      const Histogram recent = now.latency.Since(before.latency);
      REQUIRE(now.latency.count() == now.succeeded);
      REQUIRE(now.failed + now.refused == 0);
      REQUIRE(recent.sum >= 0);
      REQUIRE(*std::min_element(recent.counts.begin(), recent.counts.end()) >= 0);
      before = now;
    }
  }
  CHECK(engine.metrics().latency.counts == executor.metrics().latency.counts);
  CHECK(engine.metrics().queue_wait.count() == 2 * kEach);
  CHECK(engine.metrics().bytes_held == engine.counters().bytes_held);
}

}  // namespace
}  // namespace troupe::test
