#include <cstdint>
#include <numeric>
#include <tuple>
#include <vector>

#include "absl/time/clock.h"
#include "test/executor/engines.h"
#include "troupe/flow.h"

namespace troupe::test {
namespace {

TEST_CASE("a flow's metrics count its items step by step, and the engine's add up its flows") {
  Engine engine({.threads = 2});
  std::vector<int> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto check = [](int number) -> absl::StatusOr<int> {
    if (number % 10 == 0) return absl::DataLossError("round");
    return number;
  };
  const FlowHandle flow = From(numbers)
                              .Map("check", check)
                              .Batch(9)
                              .Into([](const std::vector<int>&) {})
                              .Start(engine, {.on_error = [](const absl::Status&) {}});
  REQUIRE_OK(flow.Wait());
  const FlowMetrics metrics = flow.metrics();
  CHECK(std::tuple(metrics.running, metrics.succeeded) == std::tuple(0, 1));
  CHECK(std::tuple(metrics.items_in, metrics.items_failed, metrics.items_out) ==
        std::tuple(1000, 100, 100));
  REQUIRE(metrics.steps.size() == 4);
  const StepMetrics& step = metrics.steps[1];
  CHECK(step.name == "check");
  CHECK(std::tuple(step.items_in, step.items_failed, step.items_out) == std::tuple(1000, 100, 900));
  CHECK(step.busy_seconds > 0);
  CHECK(metrics.latency.count() == 100);
  CHECK(metrics.queue_wait.count() == 1000 + 900 + 100);
  CHECK(metrics.batch_size.sum == 1000 + 900 + 100);

  CHECK(absl::IsDataLoss(From({0}).Map(check).Collect(engine).status()));
  const FlowMetrics all = engine.metrics().flows;
  CHECK(std::tuple(all.running, all.succeeded, all.failed) == std::tuple(0, 1, 1));
  CHECK(std::tuple(all.items_in, all.items_failed) == std::tuple(1001, 101));
  CHECK(all.latency.counts == metrics.latency.counts);
  CHECK(FlowHandle().metrics().steps.empty());
}

TEST_CASE("a flow's latency spans promises, and its metrics show where items wait") {
  SeededEngine engine(1);
  const Channel<int> numbers;
  std::vector<Promise<int>> promises;
  const auto ask = [&](int, Promise<int> promise) { promises.push_back(std::move(promise)); };
  const FlowHandle flow =
      From(numbers).MapAsync({.max_concurrency = 2}, ask).Into([](int) {}).Start(*engine);
  engine.RunUntilIdle();
  absl::SleepFor(absl::Milliseconds(2));  // No item waits for this.
  const absl::Time start = absl::Now();
  numbers.Push(0);
  engine.RunUntilIdle();
  absl::SleepFor(absl::Milliseconds(8));
  for (int i = 1; i < 5; ++i) numbers.Push(i);
  engine.RunUntilIdle();
  CHECK(flow.metrics().steps[1].items_queued == 3);
  CHECK(flow.metrics().running == 1);
  CHECK(engine->metrics().flows.running == 1);
  CHECK(engine->metrics().flows.items_in == 5);

  promises[0].Set(0);
  engine.RunUntilIdle();
  const Histogram latency = flow.metrics().latency;
  CHECK(latency.count() == 1);
  CHECK(latency.sum >= 0.008);
  CHECK(latency.sum <= absl::ToDoubleSeconds(absl::Now() - start));
  flow.Cancel();
  engine.RunUntilIdle();
  CHECK(flow.metrics().cancelled == 1);
  CHECK(engine->metrics().flows.cancelled == 1);
}

}  // namespace
}  // namespace troupe::test
