// No way of waiting that the API offers may hang, on any budget.
#include <atomic>
#include <memory>
#include <optional>

#include "oneapi/tbb/parallel_for.h"
#include "oneapi/tbb/task_arena.h"
#include "test/executor/helpers.h"
#include "troupe/interpreter.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

template <class Target>
absl::StatusOr<int> SubmitAndWait(const Target& target, int x) {
  Ending ending;
  target.Submit({x}, ending.callback()).Wait();
  if (!ending.result.ok()) return ending.result.status();
  return IntOf(std::move(ending.result));
}

// An asynchronous stage whose promise is set by a request that it submits to `service`.
Graph Delegating(const Executor& service) {
  return OneStage({}, [service](int x, Promise<int> promise) {
    service.Submit({x},
                   [shared = std::make_shared<Promise<int>>(std::move(promise))](
                       absl::StatusOr<Outputs> result) { shared->Set(IntOf(std::move(result))); });
  });
}

TEST_CASE("stages may wait for requests, to any depth, and the budget still holds") {
  Engine engine({.threads = GENERATE(1, 2)});
  Occupancy computing;
  const auto compute = [&] {
    computing.Enter();
    std::this_thread::yield();
    computing.Leave();
  };
  std::optional<Executor> countdown;
  countdown = Must(engine.Prepare(OneStage({}, [&](int x) {
    compute();
    const int depth = x == 0 ? 0 : SubmitAndWait(*countdown, x - 1).value_or(-100) + 1;
    compute();
    return depth;
  })));
  std::atomic<int> right = 0;
  OnThreads(4, [&](int) { right += SubmitAndWait(*countdown, 10).value_or(-1) == 10 ? 1 : 0; });
  CHECK(right == 4);
  CHECK(computing.peak() <= engine.threads());
}

TEST_CASE("a callback may wait for a request") {
  Engine engine({.threads = 1});
  const Executor increment = Must(engine.Prepare(Increment()));
  int result = 0;
  increment.Submit({0}, [&](const auto&) { result = SubmitAndWait(increment, 4).value_or(-1); })
      .Wait();
  CHECK(result == 5);
}

TEST_CASE("the ranges of a shared loop may wait for requests") {
  Engine engine({.threads = GENERATE(1, 2, 3)});
  const Executor increment = Must(engine.Prepare(Increment()));
  const Executor sum = Must(engine.Prepare(OneStage({}, [&](Context& context, int count) {
    std::atomic<int> total = 0;
    context.ParallelFor(count, 1e6, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) total += SubmitAndWait(increment, i).value_or(-1000);
    });
    return total.load();
  })));
  for (int run = 0; run < 5; ++run) CHECK(IntOf(sum.Run({20})) == 210);
}

TEST_CASE("a nested Run, or the interpreter, may need a submitted request behind a promise") {
  Engine engine({.threads = 1});
  const Graph graph = Delegating(Must(engine.Prepare(Increment())));
  const Executor inner = Must(engine.Prepare(graph));
  const Executor outer = Must(engine.Prepare(
      OneStage({}, [&](int x) { return IntOf(Interpreter(graph).Run({IntOf(inner.Run({x}))})); })));
  CHECK(IntOf(outer.Run({1})) == 3);
  CHECK(Must(SubmitAndWait(outer, 2)) == 4);
}

TEST_CASE("two engines may wait for each other") {
  Engine one({.threads = 1});
  Engine other({.threads = 1});
  const Executor middle = Must(other.Prepare(Delegating(Must(one.Prepare(Increment())))));
  const Executor outer =
      Must(one.Prepare(OneStage({}, [&](int x) { return IntOf(middle.Run({x})); })));
  CHECK(IntOf(outer.Run({1})) == 2);
}

#ifndef __SANITIZE_THREAD__  // It cannot see into the packaged oneTBB.
TEST_CASE("all the threads of a borrowed arena may wait for requests") {
  tbb::task_arena host;
  Engine engine({.threads = 2, .enqueue = InArena(host)});
  const Executor increment = Must(engine.Prepare(Increment()));
  std::atomic<int> sum = 0;
  host.execute([&] {
    tbb::parallel_for(0, 100, [&](int x) { sum += SubmitAndWait(increment, x).value_or(-1); });
  });
  CHECK(sum == 5050);
}
#endif

TEST_CASE("waiting ends although the host never runs the engine's tasks") {
  Engine engine({.threads = 1, .enqueue = [](const std::function<void()>&) {}});
  const Executor increment = Must(engine.Prepare(Increment(), {.max_requests = 1}));
  increment.Submit({0}, nullptr);
  CHECK(IntOf(increment.Run({1}, {.when_full = WhenFull::kWait})) == 2);
  CHECK(Must(SubmitAndWait(increment, 2)) == 3);
}

TEST_CASE("a stream's callback may wait for the stream's next request") {
  Engine engine({.threads = 1});
  const Stream stream(Must(engine.Prepare(Increment())));
  int sum = 0;
  stream
      .Submit({0},
              [&](const auto&) {
                sum = SubmitAndWait(stream, 1).value_or(-9) + IntOf(stream.Run({2}));
              })
      .Wait();
  CHECK(sum == 5);
}

TEST_CASE("a request that needs the stage which waits for it fails, rather than hang") {
  const bool runs = GENERATE(false, true);
  const bool in_stream = GENERATE(false, true);
  Engine engine({.threads = 2});
  std::optional<Executor> executor;
  std::optional<Stream> stream;
  const auto recurse = [&](int x) -> absl::Status {
    if (x == 0) return absl::OkStatus();
    if (in_stream) return runs ? stream->Run({0}).status() : SubmitAndWait(*stream, 0).status();
    return runs ? executor->Run({0}).status() : SubmitAndWait(*executor, 0).status();
  };
  executor = Must(engine.Prepare(OneStage({.max_concurrency = in_stream ? 0 : 1}, recurse)));
  stream.emplace(*executor);
  CHECK_ERROR(in_stream ? stream->Run({1}) : executor->Run({1}), "FAILED_PRECONDITION", "deadlock");
  CHECK_OK(executor->Run({0}));
}

TEST_CASE("stages may hold a mutex of their own while they wait in the engine") {
  const bool runs = GENERATE(true, false);
  std::mutex mutex;
  std::atomic<int> sum = 0;
  Engine engine({.threads = 1});
  const Executor inner = Must(engine.Prepare(Delegating(Must(engine.Prepare(Increment())))));
  const Executor outer = Must(engine.Prepare(OneStage({}, [&](int x) {
    const std::lock_guard lock(mutex);
    return sum += runs ? IntOf(inner.Run({x})) : SubmitAndWait(inner, x).value_or(-1);
  })));
  Request requests[2];
  {
    const Blocker blocker(engine);
    for (Request& request : requests) request = outer.Submit({1}, nullptr);
  }
  for (const Request& request : requests) request.Wait();
  CHECK(sum == 4);
}

TEST_CASE("the callback of a request that its stream ends early may wait for the stream's others") {
  const bool closes = GENERATE(true, false);
  Engine engine({.threads = 1});
  const Stream stream(Must(engine.Prepare(Increment())), {.max_requests = 2, .drop_oldest = true});
  std::optional<Blocker> blocker(engine);
  Request second;
  const Request first = stream.Submit({0}, [&](const auto&) {
    if (closes) return second.Wait();
    blocker.reset();
    stream.Run({0}).IgnoreError();
  });
  second = stream.Submit({0}, nullptr);
  closes ? stream.Close() : stream.Run({0}).IgnoreError();
  if (closes) CHECK((first.done() && second.done()));
  CHECK(Eventually([&] { return first.done() && second.done(); }));
}

TEST_CASE("a long wait that can end is not taken for a deadlock") {
  Device device;
  Engine engine({.threads = 1});
  const Executor slow = Must(engine.Prepare(device.MakeGraph()));
  const Executor serial = Must(engine.Prepare(OneStage(
      {.max_concurrency = 1}, [&](int x) { return x == 0 ? 0 : SubmitAndWait(slow, x); })));
  const Executor bystander =
      Must(engine.Prepare(OneStage({}, [&](int) { return SubmitAndWait(serial, 0); })));
  Ending endings[2];
  const Request first = serial.Submit({1}, endings[0].callback());
  Promise<int> promise = device.Take();
  const Request second = bystander.Submit({0}, endings[1].callback());
  std::this_thread::sleep_for(std::chrono::milliseconds(150));  // Both look for a cycle meanwhile.
  promise.Set(7);
  first.Wait();
  second.Wait();
  CHECK(IntOf(std::move(endings[0].result)) == 7);
  CHECK_OK(endings[1].result);
}

TEST_CASE("requests that wait for themselves, or for each other, go on") {
  const int count = GENERATE(1, 2);
  Engine engine({.threads = 2});
  Request requests[2];
  std::atomic<bool> submitted = false;
  const auto wait_for = [&](int which) {
    Eventually([&] { return submitted.load(); });
    requests[which].Wait();
    return 0;
  };
  const Executor executor = Must(engine.Prepare(OneStage({}, wait_for)));
  for (int i = 0; i < count; ++i)
    requests[i] = executor.Submit({(i + 1) % count}, [&, i](const auto&) { wait_for(i); });
  submitted = true;
  CHECK(Eventually([&] { return requests[0].done() && requests[1].done(); }));
}

}  // namespace
}  // namespace troupe::test
