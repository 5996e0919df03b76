// Callbacks are users' code, and whatever they do holds up nothing else.
#include <atomic>
#include <deque>

#include "absl/time/clock.h"
#include "test/executor/helpers.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

RunOptions Within(int milliseconds) {
  return {.deadline = absl::Now() + absl::Milliseconds(milliseconds)};
}

TEST_CASE(
    "the callback of an expired request may run a fallback, which has a deadline of its own") {
  Device device;
  Engine engine({.threads = 1});
  const Executor never = Must(engine.Prepare(device.MakeGraph()));
  const Blocker blocker(engine);
  absl::Status fallback;
  never.Submit({0}, Within(2), [&](const auto&) { fallback = never.Run({0}, Within(2)).status(); })
      .Wait();
  CHECK_ERROR(fallback, "DEADLINE_EXCEEDED");
}

TEST_CASE("callbacks that block delay neither deadlines nor other callbacks") {
  const bool expires = GENERATE(true, false);
  constexpr int kBlocked = 8;
  std::atomic<int> inside = 0;
  std::atomic<int> met = 0;
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(OneStage({}, [&](Context& context, int) {
    return !expires || Eventually([&] { return context.stopped(); });
  })));
  std::deque<Request> requests;
  // Each returns only when all have begun.
  for (int i = 0; i < kBlocked; ++i) {
    requests.push_back(
        executor.Submit({0}, expires ? Within(20 + i) : RunOptions(), [&](const auto&) {
          ++inside;
          for (int naps = 0; inside < kBlocked && naps < 1000; ++naps)
            absl::SleepFor(absl::Milliseconds(5));
          met += inside == kBlocked ? 1 : 0;
        }));
  }
  for (const Request& request : requests) request.Wait();
  CHECK(met == kBlocked);
}

TEST_CASE(
    "a request that waits for a promise or a limited stage expires while every worker is busy") {
  Device device;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(device.MakeGraph(/*limit=*/1)));
  Ending endings[2];
  const Request holder = executor.Submit({0}, Within(300), endings[0].callback());
  const Request waiter = executor.Submit({0}, Within(300), endings[1].callback());
  // It goes last, so both have been parked by then.
  REQUIRE_OK(Must(engine.Prepare(Increment())).Run({0}, {.priority = -1}));
  const Blocker blocker(engine);
  holder.Wait();
  waiter.Wait();
  CHECK(blocker.is_blocking());
  CHECK_ERROR(endings[0].result, "DEADLINE_EXCEEDED", "in stage 'device'");
  CHECK_ERROR(endings[1].result, "DEADLINE_EXCEEDED", "while waiting for stage 'device'");
}

TEST_CASE("the callback of a dropped frame may submit it again, without nesting") {
  std::atomic<int> retries = 0;
  std::atomic<int> deepest = 0;
  Executor::Callback retry;
  Engine engine({.threads = 1});
  const Stream stream(Must(engine.Prepare(Increment())), {.max_requests = 2, .drop_oldest = true});
  retry = [&](const absl::StatusOr<Outputs>& result) {
    static thread_local int depth = 0;
    deepest = std::max(deepest.load(), ++depth);
    if (absl::IsAborted(result.status()) && ++retries < 200) stream.Submit({0}, retry);
    --depth;
  };
  {
    const Blocker blocker(engine);
    for (int i = 0; i < 3; ++i) stream.Submit({0}, retry);
    CHECK(Eventually([&] { return retries >= 200; }));
  }
  CHECK_OK(stream.Run({0}, {.when_full = WhenFull::kWait}));
  CHECK(deepest <= 2);
}

TEST_CASE("a chain of callbacks that each cancel the next request does not nest") {
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment()));
  const Blocker blocker(engine);
  std::deque<Request> requests(200);
  std::atomic<int> deepest = 0;
  for (int i = 0; i < 200; ++i) {
    requests[i] = executor.Submit({0}, [&, i](const auto&) {
      static thread_local int depth = 0;
      deepest = std::max(deepest.load(), ++depth);
      if (i + 1 < 200) requests[i + 1].Cancel();
      --depth;
    });
  }
  requests.front().Cancel();
  for (const Request& request : requests) request.Wait();
  CHECK(deepest <= 2);
}

}  // namespace
}  // namespace troupe::test
