// A caller that watches for interrupts, and one that keeps its request to itself.
#include <cmath>
#include <set>

#include "actor/base/interrupt_check.h"
#include "test/executor/helpers.h"

namespace troupe::test {
namespace {

Graph EndlessCount() {
  GraphBuilder b;
  const auto is_finite = [&](const Values& i) { return b.Op("Less", {i, b.Constant(INFINITY)}); };
  const auto next = [&](const Values& i) { return b.Add(i, b.Constant(1.0f)); };
  b.Output("count", b.While({b.Input("start", DType::kFloat32, {})}, is_finite, next));
  return Must(b.Finish());
}

TEST_CASE("an interrupt ends a Run that computes, that waits, or that waits for room") {
  Engine engine({.threads = 1});
  const Executor increment = Must(engine.Prepare(Increment()));
  const Executor endless = Must(engine.Prepare(EndlessCount()));
  Device device;
  const Executor waiting = Must(engine.Prepare(device.MakeGraph(), {.max_requests = 1}));

  // As a signal's handler may, the check calls the engine, and does not stop the run at once.
  int checks = 0;
  const auto is_interrupted = [&] { return (checks = IntOf(increment.Run({checks}))) % 2 == 0; };
  const auto interrupted = [&](const Executor& executor, Inputs inputs) {
    const actor::InterruptCheck check(is_interrupted);
    return executor.Run(std::move(inputs), {.when_full = WhenFull::kWait}).status();
  };
  CHECK(absl::IsCancelled(interrupted(endless, {Tensor::Scalar(0.0f)})));
  CHECK(absl::IsCancelled(interrupted(waiting, {0})));
  const Request occupant = waiting.Submit({0}, nullptr);
  CHECK(absl::IsCancelled(interrupted(waiting, {0})));
  CHECK(checks == 6);
  CHECK(!occupant.done());
}

TEST_CASE("an interrupt's check may wait for a thread that needs the caller's permit") {
  Engine engine({.threads = 1});
  const Executor increment = Must(engine.Prepare(Increment()));
  const Executor endless = Must(engine.Prepare(EndlessCount()));
  int result = 0;
  const auto is_interrupted = [&] {
    std::thread([&] { result = IntOf(increment.Run({1})); }).join();
    return true;
  };
  const actor::InterruptCheck check(is_interrupted);
  CHECK(absl::IsCancelled(endless.Run({Tensor::Scalar(0.0f)}).status()));
  CHECK(result == 2);
}

TEST_CASE("an interrupt ends a Run or a Prepare that waits for a permit") {
  Engine engine({.threads = 1});
  const Executor increment = Must(engine.Prepare(Increment()));
  std::atomic<bool> has_begun = false;
  std::atomic<bool> may_end = false;
  const Executor hog = Must(engine.Prepare(OneStage({}, [&](int x) {
    has_begun = true;
    while (!may_end) std::this_thread::yield();
    return x;
  })));
  const Request hogging = hog.Submit({0}, nullptr);
  CHECK(Eventually([&] { return has_begun.load(); }));
  const auto always = [] { return true; };
  {
    const actor::InterruptCheck check(always);
    CHECK(absl::IsCancelled(increment.Run({0}).status()));
  }
  {
    const actor::InterruptCheck check(always);
    CHECK(absl::IsCancelled(engine.Prepare(Increment()).status()));
  }
  may_end = true;
  hogging.Wait();
}

TEST_CASE("a single-threaded request shares neither its branches nor its loops") {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  const auto work = [&](Context& context) {
    context.ParallelFor(8, /*item_ns=*/1e6, [&](int64_t, int64_t) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      const std::lock_guard lock(mutex);
      threads.insert(std::this_thread::get_id());
    });
  };
  GraphBuilder b;
  for (const char* name : {"first", "second"}) b.Stage(name, work);
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));

  for (int i = 0; i < 5; ++i) REQUIRE(executor.Run({}, {.single_threaded = true}).ok());
  CHECK(threads == std::set{std::this_thread::get_id()});
  CHECK(Eventually([&] { return executor.Run({}).ok() && threads.size() > 1; }));
}

}  // namespace
}  // namespace troupe::test
