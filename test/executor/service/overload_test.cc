// Which work an engine does when it cannot do all. The figures are bench_service's.
#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>
#include <string>

#include "absl/time/clock.h"
#include "test/executor/helpers.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

// A stage that sleeps for as many milliseconds as its input says.
Graph Sleeping(std::atomic<int>& started) {
  return OneStage({}, [&started](int milliseconds) {
    ++started;
    absl::SleepFor(absl::Milliseconds(milliseconds));
    return 0;
  });
}

TEST_CASE("a request that has queued until it cannot finish is not started while others wait") {
  std::atomic<int> started = 0;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Sleeping(started)));
  REQUIRE_OK(executor.Run({200}));
  const absl::Time start = absl::Now();
  Ending late;
  Ending next;
  std::optional<Blocker> blocker(engine);
  executor.Submit({200}, {.deadline = start + absl::Milliseconds(400)}, late.callback());
  const Request last = executor.Submit({0}, next.callback());
  absl::SleepFor(start + absl::Milliseconds(250) - absl::Now());
  blocker.reset();
  last.Wait();
  REQUIRE(Eventually([&] { return late.calls == 1; }));
  CHECK_ERROR(late.result, "DEADLINE_EXCEEDED");
  CHECK_OK(next.result);
  CHECK(started == 2);
}

TEST_CASE("an estimate that is far too high refuses nothing on an engine with room") {
  std::atomic<int> started = 0;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Sleeping(started)));
  REQUIRE_OK(executor.Run({800}));
  std::deque<Ending> endings(20);
  for (Ending& ending : endings)
    executor.Submit({0}, {.deadline = absl::Now() + absl::Milliseconds(600)}, ending.callback());
  for (const Ending& ending : endings) {
    REQUIRE(Eventually([&] { return ending.calls == 1; }));
    CHECK_OK(ending.result);
  }
}

TEST_CASE("a quiet executor waits for no more than a few of a flooded one's requests") {
  Engine engine({.threads = 1});
  const Executor flooded = Must(engine.Prepare(Increment()));
  const Executor quiet = Must(engine.Prepare(Increment()));
  std::atomic<int> served = 0;
  int served_before = -1;
  std::optional<Blocker> blocker(engine);
  for (int i = 0; i < 200; ++i) flooded.Submit({0}, [&](const auto&) { ++served; });
  const Request request = quiet.Submit({0}, [&](const auto&) { served_before = served; });
  blocker.reset();
  request.Wait();
  CHECK(served_before <= 3);
  CHECK(Eventually([&] { return served == 200; }));
}

TEST_CASE("endless loops on every thread let newer requests by, of their own executor too") {
  GraphBuilder b;
  const Value limit = b.Input("limit", DType::kFloat32, {});
  b.Output("y",
           b.While(
               {b.Constant(0.0f)},
               [&](const Values& x) {
                 return b.Op("Less", {x[0], limit});
               },
               [&](const Values& x) { return std::vector{b.Add(x[0], b.Constant(1.0f))}; })[0]);
  Engine engine({.threads = GENERATE(1, 2)});
  const Executor loop = Must(engine.Prepare(Must(b.Finish())));
  const Executor nesting = Must(engine.Prepare(
      OneStage({}, [loop](int) { return loop.Run({Tensor::Scalar(1e30f)}).status(); })));
  const bool is_nested = GENERATE(false, true);
  const Executor other = Must(engine.Prepare(Increment()));
  for (int i = 0; i < engine.threads(); ++i)
    is_nested ? nesting.Submit({0}, nullptr) : loop.Submit({Tensor::Scalar(1e30f)}, nullptr);
  REQUIRE(Eventually([&] { return engine.counters().running == engine.threads(); }));
  const RunOptions options = {.deadline = absl::Now() + absl::Seconds(10)};
  CHECK_OK(other.Run({0}, options));
  CHECK_OK(loop.Run({Tensor::Scalar(3.0f)}, options));
  Ending ending;
  other.Submit({0}, options, ending.callback()).Wait();
  CHECK_OK(ending.result);
}

TEST_CASE("the newest queued request of the lowest priority makes way for an urgent one") {
  const bool engine_is_full = GENERATE(false, true);
  Ending endings[4];
  Engine engine({.threads = 1, .max_requests = engine_is_full ? 4 : 100});
  const Executor bulk = Must(engine.Prepare(Increment(), {.max_requests = 3}));
  const Executor urgent = engine_is_full ? Must(engine.Prepare(Increment())) : bulk;
  {
    const Blocker blocker(engine);
    bulk.Submit({0}, {.priority = -1}, endings[0].callback());
    bulk.Submit({0}, {.priority = -1}, endings[1].callback());
    bulk.Submit({0}, endings[2].callback());
    CHECK_ERROR(bulk.Run({0}, {.priority = -1}), "RESOURCE_EXHAUSTED", "is full");
    urgent.Submit({0}, {.priority = 1}, endings[3].callback());
    REQUIRE(Eventually([&] { return endings[1].calls + endings[3].calls > 0; }));
  }
  for (const Ending& ending : endings) REQUIRE(Eventually([&] { return ending.calls == 1; }));
  CHECK_ERROR(endings[1].result, "RESOURCE_EXHAUSTED", "higher priority");
  for (const int kept : {0, 2, 3}) CHECK_OK(endings[kept].result);
  CHECK(engine.counters().refused == 2);
}

TEST_CASE("nobody is evicted for a request that running ones leave no room for") {
  std::optional<Promise<>> held;
  GraphBuilder b;
  b.Stage(
      "hold", [&](const Tensor&, Promise<> promise) { held = std::move(promise); },
      b.Input("x", DType::kFloat32, {"n"}));
  Ending bulk;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Must(b.Finish()), {.max_input_bytes = 400}));
  executor.Submit({Random(1).Floats({60})}, nullptr);
  REQUIRE(Eventually([&] { return executor.counters().running == 1; }));
  const Blocker blocker(engine);
  executor.Submit({Random(1).Floats({10})}, bulk.callback());
  CHECK_ERROR(executor.Run({Random(1).Floats({60})}, {.priority = 1}), "is full");
  CHECK(executor.counters().refused == 1);
  CHECK(bulk.calls == 0);
}

TEST_CASE("an urgent request gets in beside queued ones whose callers must not lose them") {
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment(), {.max_requests = 2}));
  Ending urgent[3];
  {
    const Blocker blocker(engine);
    executor.Submit({0}, nullptr);
    executor.Submit({0}, {.when_full = WhenFull::kWait}, [](const auto&) {});
    for (Ending& ending : urgent) executor.Submit({0}, {.priority = 1}, ending.callback());
    CHECK_ERROR(urgent[2].result, "is full");  // That too is bounded.
  }
  CHECK(Eventually([&] { return executor.counters().succeeded == 4 && urgent[1].calls == 1; }));
}

TEST_CASE("on a full executor, streams that drop old frames all get their newest one through") {
  constexpr int kStreams = 100;
  constexpr int kFrames = 10;
  const bool interleaved = GENERATE(true, false);
  std::atomic<int> newest_served = 0;
  std::atomic<int> ended = 0;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment()));
  std::deque<Stream> streams;
  for (int i = 0; i < kStreams; ++i)
    streams.emplace_back(executor, StreamOptions{.drop_oldest = true});
  {
    const Blocker blocker(engine);
    for (int i = 0; i < kStreams * kFrames; ++i) {
      const int frame = interleaved ? i / kStreams : i % kFrames;
      streams[interleaved ? i % kStreams : i / kFrames].Submit(
          {frame}, [&](absl::StatusOr<Outputs> result) {
            newest_served += IntOf(std::move(result)) == kFrames ? 1 : 0;
            ++ended;
          });
    }
  }
  REQUIRE(Eventually([&] { return ended == kStreams * kFrames; }));
  CHECK(newest_served == kStreams);
}

TEST_CASE("a batched call does not wait for company on an idle engine") {
  GraphBuilder model;
  model.Output("y", model.Relu(model.Input("x", DType::kFloat32, {"n"})));
  GraphBuilder b;
  b.Output("y", b.Call(Must(model.Finish()), {b.Input("x", DType::kFloat32, {"n"})},
                       {.batching = Batching{.max_delay = absl::Seconds(20)}}));
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  const absl::Time start = absl::Now();
  CHECK_OK(executor.Run({Make({1}, {1})}));
  Request request;
  {
    const Blocker blocker(engine);  // The call waits for as long as the engine is busy.
    request = executor.Submit({Make({1}, {1})}, nullptr);
    REQUIRE(Eventually([&] { return executor.counters().running == 1; }));
  }
  request.Wait();
  CHECK(absl::Now() - start < absl::Seconds(20));
}

}  // namespace
}  // namespace troupe::test
