// How requests are admitted and how they end.
#include <deque>
#include <optional>
#include <stdexcept>
#include <string>

#include "absl/time/clock.h"
#include "test/executor/engines.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

TEST_CASE("a one-thread engine whose submitter never waits serves every request") {
  std::atomic<int> sum = 0;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment()));
  for (int i = 0; i < 100; ++i)
    executor.Submit({i}, [&](absl::StatusOr<Outputs> result) { sum += IntOf(std::move(result)); });
  CHECK(Eventually([&] { return sum == 5050; }));
}

TEST_CASE(
    "a queued request holds no arena, expires while every worker is busy, and can be cancelled") {
  GraphBuilder b;
  b.Output("y", b.Mean(b.Op("Exp", {b.Input("x", DType::kFloat32, {1000})}), 0));
  Ending expired;
  Ending cancelled;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  const Tensor x = Random(1).Floats({1000});
  const Blocker blocker(engine);
  const int64_t bytes_before = engine.counters().bytes_held;

  const Request request = executor.Submit({x}, cancelled.callback());
  CHECK(executor.counters().queued == 1);
  CHECK(executor.counters().input_bytes == 4000);
  CHECK(engine.counters().running == 1);
  CHECK(engine.counters().bytes_held == bytes_before);
  CHECK_FALSE(request.done());
  request.Cancel();
  CHECK(request.done());
  CHECK_ERROR(cancelled.result, "CANCELLED");
  CHECK(cancelled.thread == std::this_thread::get_id());

  const absl::Time deadline = absl::Now() + absl::Milliseconds(5);
  executor.Submit({x}, {.deadline = deadline}, expired.callback()).Wait();
  CHECK(absl::Now() >= deadline);
  CHECK_ERROR(expired.result, "DEADLINE_EXCEEDED");
  CHECK_ERROR(executor.Run({x}, {.deadline = absl::Now() + absl::Milliseconds(1)}),
              "DEADLINE_EXCEEDED");
  CHECK_ERROR(executor.Run({x}, {.deadline = absl::InfinitePast()}), "DEADLINE_EXCEEDED");
  const Counters counters = executor.counters();
  CHECK(std::tuple(counters.expired, counters.cancelled, counters.queued, counters.input_bytes) ==
        std::tuple(3, 1, 0, 0));
}

TEST_CASE("a running request stops at its next firing") {
  bool second_fired = false;
  GraphBuilder b;
  const Value first = b.Stage(
      "first", [](Context& context) { return Eventually([&] { return context.stopped(); }); });
  b.Stage(
      "second", [&](bool) { second_fired = true; }, first);
  Engine engine;
  CHECK_ERROR(Must(engine.Prepare(Must(b.Finish())))
                  .Run({}, {.deadline = absl::Now() + absl::Milliseconds(5)}),
              "DEADLINE_EXCEEDED");
  CHECK_FALSE(second_fired);
}

TEST_CASE("requests finish by priority, and then by age") {
  std::string order;
  std::vector<Request> requests;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment()));
  {
    const Blocker blocker(engine);
    for (const auto& [name, priority] :
         {std::pair('c', 0), {'e', -1}, {'a', 2}, {'d', 0}, {'b', 2}}) {
      requests.push_back(executor.Submit({0}, {.priority = priority},
                                         [&order, name = name](const auto&) { order += name; }));
    }
  }
  for (const Request& request : requests) request.Wait();
  CHECK(order == "abcde");
}

TEST_CASE("admission is bounded by count and bytes, for each executor and for the engine") {
  GraphBuilder b;
  b.Output("y", b.Relu(b.Input("x", DType::kFloat32, {"n"})));
  const Graph graph = Must(b.Finish());
  std::deque<Ending> endings;
  SeededEngine engine(1, {.max_requests = 4, .max_input_bytes = 1000});
  const Executor flooded =
      Must(engine->Prepare(graph, {.max_requests = 2, .max_input_bytes = 100}));
  const Executor other = Must(engine->Prepare(graph));
  const auto submit = [&](const Executor& executor, int64_t floats) {
    executor.Submit({Random(1).Floats({floats})}, endings.emplace_back().callback());
    return endings.back().calls == 0 ? absl::OkStatus() : endings.back().result.status();
  };
  CHECK_OK(submit(flooded, 20));
  CHECK_ERROR(submit(flooded, 6), "RESOURCE_EXHAUSTED", "executor is full");
  CHECK(endings.back().thread == std::this_thread::get_id());
  CHECK_OK(submit(flooded, 5));
  CHECK_ERROR(submit(flooded, 0), "executor is full");
  CHECK_ERROR(submit(other, 226), "engine is full");
  CHECK_OK(submit(other, 1));
  CHECK_OK(submit(other, 1));
  CHECK_ERROR(submit(other, 1), "engine is full");
  engine.RunUntilIdle();
  CHECK_OK(submit(flooded, 10'000));  // Past the bounds, but alone.
  engine.RunUntilIdle();
  CHECK(engine->counters().succeeded == 5);
  CHECK(engine->counters().refused == 4);
}

TEST_CASE("nobody waits for admission where there can never be room") {
  const bool is_engine = GENERATE(false, true);
  Engine engine({.threads = 1, .max_requests = is_engine ? 0 : 1});
  const Executor executor = Must(engine.Prepare(Increment(), {.max_requests = is_engine ? 1 : 0}));
  CHECK_ERROR(executor.Run({0}, {.when_full = WhenFull::kWait}), "RESOURCE_EXHAUSTED");
}

TEST_CASE("a caller may wait for admission, until its deadline; an engine's thread may not") {
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment(), {.max_requests = 1}));
  Ending from_stage;
  const Executor submitter = Must(engine.Prepare(OneStage({}, [&](int) {
    executor.Submit({0}, {.when_full = WhenFull::kWait}, from_stage.callback());
  })));
  std::optional<Blocker> blocker(engine);
  executor.Submit({0}, nullptr);
  CHECK_ERROR(executor.Run({0}, {.deadline = absl::Now() + absl::Milliseconds(2),
                                 .when_full = WhenFull::kWait}),
              "DEADLINE_EXCEEDED");

  const Request inner = submitter.Submit({0}, {.priority = 1}, nullptr);
  std::atomic<int> sum = 0;
  OnThreads(5, [&](int thread) {
    if (thread == 0) return blocker.reset();
    sum += IntOf(executor.Run({thread}, {.priority = -1, .when_full = WhenFull::kWait}));
  });
  inner.Wait();
  CHECK(sum == 14);
  CHECK_ERROR(from_stage.result, "RESOURCE_EXHAUSTED");
}

TEST_CASE("a callback may submit again, run and throw") {
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment(), {.max_requests = 1}));
  std::atomic<int> reached = 0;
  Executor::Callback again = [&](absl::StatusOr<Outputs> result) {
    const int next = IntOf(executor.Run({IntOf(std::move(result))}));
    if (next < 200) executor.Submit({next}, again);
    reached = next;
    throw std::runtime_error("dropped");
  };
  executor.Submit({0}, again);
  CHECK(Eventually([&] { return reached == 200; }));
}

TEST_CASE(
    "a callback that retries each refusal leaves the thread to the requests that it waits for") {
  std::atomic<int> refusals = 0;
  std::atomic<bool> succeeded = false;
  Executor::Callback retry;
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment(), {.max_requests = 1}));
  retry = [&](const absl::StatusOr<Outputs>& result) {
    if (result.ok()) {
      succeeded = true;
    } else {
      ++refusals;
      executor.Submit({0}, retry);
    }
  };
  executor.Submit({0}, [&](const auto&) {
    executor.Submit({0}, nullptr);
    executor.Submit({0}, retry);
  });
  CHECK(Eventually([&] { return succeeded.load(); }));
  CHECK(refusals > 0);
}

TEST_CASE("small requests do not pass a large one that waits for admission") {
  GraphBuilder b;
  b.Output("y", b.Relu(b.Input("x", DType::kFloat32, {"n"})));
  Engine engine({.threads = 1});
  const Executor executor =
      Must(engine.Prepare(Must(b.Finish()), {.max_requests = 1 << 20, .max_input_bytes = 100}));
  std::optional<Blocker> blocker(engine);
  executor.Submit({Make({1}, {0})}, nullptr);
  const Tensor large = Random(1).Floats({25});
  const Tensor empty = Make({0}, {});
  bool served = false;
  std::thread waiter([&] { served = executor.Run({large}, {.when_full = WhenFull::kWait}).ok(); });
  CHECK(Eventually(
      [&] { return executor.Submit({empty}, {.when_full = WhenFull::kRefuse}, nullptr).done(); }));
  CHECK_FALSE(executor.Submit({empty}, {.priority = 1}, nullptr).done());
  blocker.reset();
  waiter.join();
  CHECK(served);
}

TEST_CASE("a stage may drop the executor that runs it") {
  Engine engine;
  std::optional<Executor> executor;
  executor = Must(engine.Prepare(OneStage({}, [&](int x) {
    executor.reset();
    return x;
  })));
  CHECK(IntOf(executor->Run({4})) == 4);
}

TEST_CASE("owned inputs live as long as the request needs them, and no longer") {
  using Shared = std::shared_ptr<int>;
  GraphBuilder b;
  b.Output("y", b.Stage(
                    "read", [](const Shared& x) { return *x; }, b.Input<Shared>("x")));
  SeededEngine engine(1);
  const Executor executor = Must(engine->Prepare(Must(b.Finish())));
  auto input = std::make_shared<int>(4);
  const std::weak_ptr<int> watch = input;
  int result = 0;
  const Request request = executor.Submit({std::move(input)}, [&](absl::StatusOr<Outputs> outputs) {
    result = watch.expired() ? IntOf(std::move(outputs)) : 0;
  });
  CHECK_FALSE(watch.expired());
  engine.RunUntilIdle();
  CHECK(result == 4);
}

TEST_CASE("dropping an executor lets its requests finish, and then frees it") {
  auto captured = std::make_shared<int>(1);
  const std::weak_ptr<int> watch = captured;
  Ending ending;
  SeededEngine engine(1);
  const Request request =
      Must(engine->Prepare(OneStage({}, [captured = std::move(captured)](int x) {
        return x + *captured;
      }))).Submit({1}, ending.callback());
  CHECK_FALSE(watch.expired());
  engine.RunUntilIdle();
  CHECK(IntOf(std::move(ending.result)) == 2);
  CHECK(watch.expired());
}

TEST_CASE("destroying an engine cancels what is in flight, and its executors then refuse") {
  Ending endings[5];
  std::optional<Engine> engine(std::in_place, EngineOptions{.threads = 2});
  const Executor executor = Must(engine->Prepare(
      OneStage({},
               [](Context& context, int) { return Eventually([&] { return context.stopped(); }); }),
      {.max_requests = 5}));
  std::vector<Request> requests;
  for (Ending& ending : endings) requests.push_back(executor.Submit({0}, ending.callback()));
  absl::Status waiter;
  std::thread waiting([&] { waiter = executor.Run({0}, {.when_full = WhenFull::kWait}).status(); });
  REQUIRE(Eventually([&] { return executor.counters().running == 2; }));
  engine.reset();
  waiting.join();
  for (const Ending& ending : endings) {
    CHECK(ending.calls == 1);
    CHECK_ERROR(ending.result, "CANCELLED");
  }
  requests[0].Cancel();
  CHECK_ERROR(waiter, "UNAVAILABLE");
  CHECK_ERROR(executor.Run({0}), "UNAVAILABLE");
}

TEST_CASE("a callback may destroy the executor and the engine") {
  // In some rounds it does so before Submit has returned, which the sanitizers then judge.
  INFO("round " << GENERATE(range(0, 100)));
  auto engine = std::make_unique<Engine>();
  std::optional<Executor> executor = Must(engine->Prepare(Increment()));
  const std::weak_ptr<Allocator> memory = EngineAccess::Core(*engine).resources.allocator;
  std::atomic<bool> has_destroyed = false;
  executor->Submit({0}, [&](const auto&) {
    executor.reset();
    engine.reset();
    has_destroyed = true;
  });
  CHECK(Eventually([&] { return has_destroyed && memory.expired(); }));
}

TEST_CASE("retries after the engine has gone do not nest") {
  const Executor orphan = Must(Engine().Prepare(Increment()));
  Occupancy depth;
  int retries = 0;
  const Executor::Callback retry = [&](const auto&) {
    depth.Enter();
    if (++retries < 100) orphan.Submit({0}, retry);
    depth.Leave();
  };
  orphan.Submit({0}, retry);
  CHECK(retries == 100);
  CHECK(depth.peak() == 1);
}

TEST_CASE("the input of a request that never starts may hold the last reference to the engine") {
  std::optional<Promise<>> held;
  auto engine = std::make_shared<Engine>(EngineOptions{.threads = 1});
  GraphBuilder b;
  b.Stage(
      "hold", [&](const std::shared_ptr<Engine>&, Promise<> promise) { held = std::move(promise); },
      b.Input<std::shared_ptr<Engine>>("engine"));
  const Stream stream(Must(engine->Prepare(Must(b.Finish()))), {.max_running = 1});
  const Request first = stream.Submit({std::shared_ptr<Engine>()}, nullptr);
  const Request second = stream.Submit({std::move(engine)},
                                       {.deadline = absl::Now() + absl::Milliseconds(50)}, nullptr);
  CHECK(Eventually([&] { return first.done() && second.done(); }));
}

TEST_CASE("a limited stage wakes a run that is nested in another that waits for it") {
  std::optional<Promise<int>> held;
  std::atomic<int> steps = 0;
  const Graph limited = OneStage({.max_concurrency = 1}, [&](int x, Promise<int> promise) {
    if (x != 0) return promise.Set(x);
    held = std::move(promise);
    ++steps;
  });
  SeededEngine engine(GENERATE(1, 2, 3), {.threads = 1});
  const Executor inner = Must(engine->Prepare(limited));
  GraphBuilder b;
  const Value x = b.Input<int>("x");
  b.Call(limited, {x});
  b.Stage(
      "nest", [&](int y) { return ++steps, inner.Run({y}).status(); }, x);
  const Executor middle = Must(engine->Prepare(Must(b.Finish())));
  const Executor outer =
      Must(engine->Prepare(OneStage({}, [&](int y) { return middle.Run({y}).status(); })));
  inner.Submit({0}, nullptr);
  engine.RunUntilIdle();
  const Request request = outer.Submit({1}, nullptr);
  engine.RunUntilIdle();
  REQUIRE(steps == 2);
  REQUIRE_FALSE(request.done());
  held->Set(0);
  engine.RunUntilIdle();
  CHECK(request.done());
}

TEST_CASE("a Run in the callback of a request that a stage cancels is no part of that stage") {
  Engine engine({.threads = 1});
  const Executor increment = Must(engine.Prepare(Increment()));
  const Executor deadline_of = Must(engine.Prepare(OneStage({}, [](Context& context, int) {
    return int{context.deadline() != absl::InfiniteFuture()};
  })));
  int has_deadline = -1;
  const Executor canceller = Must(engine.Prepare(OneStage({}, [&](int x) {
    increment.Submit({0}, [&](const auto&) { has_deadline = IntOf(deadline_of.Run({0})); })
        .Cancel();
    return x;
  })));
  CHECK_OK(canceller.Run({0}, {.deadline = absl::Now() + absl::Hours(1)}));
  CHECK(has_deadline == 0);
}

TEST_CASE("requests that expire as they are made do not wait for a thread") {
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Increment()));
  const Blocker blocker(engine);
  for (int i = 0; i < 1000; ++i) {
    const auto soon = [&] {
      return RunOptions{.deadline = absl::Now() + absl::Nanoseconds(20 * i)};
    };
    executor.Submit({0}, soon(), nullptr).Wait();
    executor.Run({0}, soon()).IgnoreError();
  }
  CHECK(executor.counters().expired == 2000);
}

}  // namespace
}  // namespace troupe::test
