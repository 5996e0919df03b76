#include "troupe/stream.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <tuple>

#include "absl/time/clock.h"
#include "test/executor/engines.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

// Gives the sum of its inputs so far. After the update, it fails for -2.
Graph RunningSum(std::vector<int>* serial_order = nullptr) {
  GraphBuilder b;
  const Value x = b.Input<int>("x");
  const auto check = [](int given, int value) -> absl::StatusOr<int> {
    if (given == -2) return absl::InternalError("bad luck");
    return value;
  };
  const Value sum = b.State("sum", [] { return 0; });
  const Value next = b.Stage(
      "add", [](int a, int c) { return a + c; }, sum, x);
  b.Update(sum, next);
  b.Output("y", b.Stage("check", check, x, next));
  if (serial_order != nullptr)
    b.Stage(
        {.max_concurrency = 1}, [serial_order](int given) { serial_order->push_back(given); }, x);
  return Must(b.Finish());
}

TEST_CASE(
    "a stream carries a tensor from run to run; a plain run, another stream and a reset start "
    "afresh") {
  GraphBuilder layer;
  const Value x = layer.Input("x", DType::kFloat32, {1});
  const Value history = layer.State("history", Make({0}, {}), {DType::kFloat32, {Dim()}});
  const Value longer = layer.Concat({history, x}, 0);
  layer.Update(history, longer);
  layer.Output("history", longer);
  const Graph model = Must(layer.Finish());
  GraphBuilder b;  // Each call has a state of its own.
  const Value input = b.Input("x", DType::kFloat32, {1});
  const Value plain = b.Call(model, {input});
  b.Output("y", b.Sub(plain, b.Call(model, {b.Op("Neg", {input})})));
  const Graph graph = Must(b.Finish());

  Engine engine;
  const Executor executor = Must(engine.Prepare(graph));
  const Stream stream(executor);
  CHECK_CLOSE(Must(stream.Run({Make({1}, {1})}))[0], Make({1}, {2}));
  CHECK_CLOSE(Must(executor.Run({Make({1}, {5})}))[0], Make({1}, {10}));
  CHECK_CLOSE(Must(Stream(executor).Run({Make({1}, {6})}))[0], Make({1}, {12}));
  CHECK_CLOSE(Must(Interpret(graph, {Make({1}, {7})}))[0], Make({1}, {14}));
  CHECK_CLOSE(Must(stream.Run({Make({1}, {2})}))[0], Make({2}, {2, 4}));
  stream.Reset();
  CHECK_CLOSE(Must(stream.Run({Make({1}, {3})}))[0], Make({1}, {6}));
}

TEST_CASE("a stream's requests take effect and end in order on any schedule") {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    std::vector<int> serial_order;
    std::vector<int> sums;
    SeededEngine engine(seed);
    const Stream stream(Must(engine->Prepare(RunningSum(&serial_order))), {.max_running = 3});
    for (int x = 1; x <= 5; ++x)
      stream.Submit({x}, {.priority = x}, [&](absl::StatusOr<Outputs> result) {
        sums.push_back(IntOf(std::move(result)));
      });
    engine.RunUntilIdle();
    CHECK(sums == std::vector{1, 3, 6, 10, 15});
    CHECK(serial_order == std::vector{1, 2, 3, 4, 5});
  }
}

TEST_CASE("successive requests of a stream overlap") {
  Occupancy occupancy;
  GraphBuilder b;
  const Value state = b.State("count", [] { return 0; });
  b.Update(state, state);
  b.Stage(
      "slow",
      [&](int) {
        occupancy.Enter();
        Eventually([&] { return occupancy.peak() == 2; });
        occupancy.Leave();
      },
      state);
  Engine engine({.threads = 2});
  const Stream stream(Must(engine.Prepare(Must(b.Finish()))));
  stream.Submit({}, nullptr);
  stream.Submit({}, nullptr).Wait();
  CHECK(occupancy.peak() == 2);
}

TEST_CASE(
    "a request that never started leaves the state intact, and one that failed later breaks the "
    "stream") {
  Ending endings[5];
  SeededEngine engine(GENERATE(range(0, 10)));
  const Stream stream(Must(engine->Prepare(RunningSum())));
  stream.Submit({1}, endings[0].callback());
  stream.Submit({100}, endings[1].callback()).Cancel();
  CHECK_ERROR(stream.Run({std::string("wrong")}), "INVALID_ARGUMENT");
  stream.Submit({2}, endings[2].callback());
  stream.Submit({-2}, endings[3].callback());
  stream.Submit({4}, endings[4].callback());
  engine.RunUntilIdle();
  CHECK_ERROR(endings[1].result, "CANCELLED");
  CHECK(IntOf(std::move(endings[2].result)) == 3);
  CHECK_ERROR(endings[3].result, "bad luck");
  CHECK_ERROR(endings[4].result, "FAILED_PRECONDITION", "Reset", "bad luck");
  CHECK_ERROR(stream.Run({1}), "FAILED_PRECONDITION");
  stream.Reset();
  CHECK(IntOf(stream.Run({7})) == 7);
  stream.Close();
  CHECK_ERROR(stream.Run({1}), "closed");
}

TEST_CASE("no success builds on a request that failed, in whatever order requests are cancelled") {
  constexpr int kRequests = 5;
  int successes = 0;
  for (int seed = 0; seed < SeedsToTry(200); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Ending endings[kRequests];
    Device device;  // It holds each request after the update, so that several are past that.
    GraphBuilder b;
    const Value sum = b.Call(RunningSum(), {b.Input<int>("x")});
    b.Output("y", sum);
    b.Output("held", b.Call(device.MakeGraph(), {sum}));
    SeededEngine engine(seed);
    const Stream stream(Must(engine->Prepare(Must(b.Finish()))), {.max_running = kRequests});
    std::vector<Request> requests;
    requests.reserve(kRequests);
    for (int i = 0; i < kRequests; ++i)
      requests.push_back(stream.Submit({1 << i}, endings[i].callback()));
    for (int cancels = 0; cancels < 3; ++cancels) {
      for (int64_t steps = random.Int(0, 12); steps > 0; --steps) engine.Step();
      requests[random.Int(0, kRequests - 1)].Cancel();
    }
    for (engine.RunUntilIdle(); device.pending() > 0; engine.RunUntilIdle()) device.Take().Set(0);

    int expected = 0;
    for (int i = 0; i < kRequests; ++i) {
      REQUIRE(endings[i].calls == 1);
      if (!endings[i].result.ok()) continue;
      ++successes;
      expected += 1 << i;
      CHECK(IntOf(std::move(endings[i].result)) == expected);
    }
  }
  CHECK(successes > 100);
}

TEST_CASE("a full stream refuses, or drops its oldest waiting request") {
  const bool drop = GENERATE(false, true);
  Ending endings[3];
  SeededEngine engine(1);
  const Stream stream(Must(engine->Prepare(RunningSum())),
                      {.max_requests = 2, .drop_oldest = drop});
  for (int i = 0; i < 3; ++i) stream.Submit({1 << i}, endings[i].callback());
  CHECK_ERROR(endings[drop ? 0 : 2].result, drop ? "ABORTED" : "stream is full");
  engine.RunUntilIdle();
  CHECK(IntOf(std::move(endings[drop ? 2 : 1].result)) == (drop ? 6 : 3));
}

TEST_CASE("a stream's callback may submit to it, and a producer may wait for room") {
  Engine engine({.threads = 1});
  const Stream stream(Must(engine.Prepare(RunningSum())), {.max_requests = 1});
  std::atomic<int> sum = 0;
  Executor::Callback again = [&](absl::StatusOr<Outputs> result) {
    const int now = IntOf(std::move(result));
    if (now > 0 && now < 10) stream.Submit({1}, again);
    sum = now;
  };
  stream.Submit({1}, again);
  REQUIRE(Eventually([&] { return sum == 10; }));
  for (int i = 0; i < 50; ++i) stream.Submit({1}, {.when_full = WhenFull::kWait}, nullptr);
  CHECK(IntOf(stream.Run({0}, {.when_full = WhenFull::kWait})) == 60);
}

TEST_CASE("a state needs exactly one update, of its own type, outside subgraphs") {
  GraphBuilder b;
  const Value state = b.State("memory", Make({1}, {0}));
  SECTION("none") { CHECK_ERROR(b.Finish(), "'memory' is never updated"); }
  SECTION("two") {
    b.Update(state, state);
    b.Update(state, state);
    CHECK_ERROR(b.Finish(), "'memory'", "already");
  }
  SECTION("of another type") {
    b.Update(state, b.Ints({1}));
    CHECK_ERROR(b.Finish(), "'memory' is float32[1]", "int64[1]");
  }
  SECTION("in a branch") {
    const auto update = [&] {
      b.Update(state, state);
      return std::vector{state};
    };
    b.If(b.Constant(Tensor::Scalar(true)), update, [&] { return std::vector{state}; });
    CHECK_ERROR(b.Finish(), "inside a subgraph");
  }
}

// A state that knows whose it is, and counts its kind.
struct Tagged {
  explicit Tagged(std::atomic<int>& alive) : alive(alive) { ++alive; }
  Tagged(const Tagged&) = delete;
  ~Tagged() { --alive; }

  std::atomic<int>& alive;
  int owner = -1;
  int last_request = -1;
};

TEST_CASE(
    "1,000 streams, raced with cancels, deadlines, resets and closes, keep to their own state") {
  constexpr int kThreads = 4;
  constexpr int kStreamsEach = 250;
  constexpr int kRequestsEach = 2500;
  std::atomic<int> alive = 0;
  std::atomic<int> violations = 0;
  std::atomic<int> endings = 0;
  GraphBuilder b;
  const Value owner_input = b.Input<int>("owner");
  const Value number_input = b.Input<int>("number");
  const Value state = b.State("tag", [&] { return std::make_unique<Tagged>(alive); });
  const auto visit = [&](std::unique_ptr<Tagged> tag, int owner, int number) {
    if ((tag->owner != -1 && tag->owner != owner) || tag->last_request >= number) ++violations;
    tag->owner = owner;
    tag->last_request = number;
    return tag;
  };
  b.Update(state, b.Stage("visit", visit, state, owner_input, number_input));
  Engine engine({.threads = 3});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));

  OnThreads(kThreads, [&](int thread) {
    Random random(thread);
    std::vector<Stream> streams;
    streams.reserve(kStreamsEach);
    for (int i = 0; i < kStreamsEach; ++i)
      streams.emplace_back(executor, StreamOptions{.max_requests = 3, .drop_oldest = i % 2 == 0});
    for (int number = 0, i = 0; number < kRequestsEach; ++number) {
      if (random.OneIn(4)) i = static_cast<int>(random.Int(0, kStreamsEach - 1));
      RunOptions options{.when_full = WhenFull::kWait};
      if (random.OneIn(10)) options.deadline = absl::Now() + absl::Microseconds(random.Int(0, 200));
      if (random.OneIn(10)) {
        streams[i].Run({thread * kStreamsEach + i, number}, options).IgnoreError();
        ++endings;
        continue;
      }
      const Request request = streams[i].Submit({thread * kStreamsEach + i, number}, options,
                                                [&](const auto&) { ++endings; });
      if (random.OneIn(10)) request.Cancel();
      if (random.OneIn(40)) streams[i].Close();
      if (random.OneIn(15)) streams[i].Reset();
    }
  });
  CHECK(Eventually([&] { return endings == kThreads * kRequestsEach && alive == 0; }));
  CHECK(violations == 0);
  CHECK(engine.counters().succeeded > kRequestsEach);
}

TEST_CASE("Close cancels a Run that waits for a promise") {
  std::optional<Promise<>> held;
  std::atomic<bool> is_held = false;
  Engine engine;
  const Stream stream(Must(engine.Prepare(OneStage({}, [&](int, Promise<> promise) {
    held = std::move(promise);
    is_held = true;
  }))));
  absl::Status outcome;
  OnThreads(2, [&](int thread) {
    if (thread == 0) outcome = stream.Run({0}).status();
    if (thread == 1 && Eventually([&] { return is_held.load(); })) stream.Close();
  });
  CHECK_ERROR(outcome, "CANCELLED", "closed");
}

TEST_CASE("a stream without room for any request says so") {
  Engine engine;
  const Executor executor = Must(engine.Prepare(OneStage({}, [](int x) { return x; })));
  CHECK_ERROR(Stream(executor, {.max_requests = 0}).Run({0}, {.when_full = WhenFull::kWait}),
              "at least 1");
  CHECK_ERROR(Stream(executor, {.max_running = 0}).Run({0}), "at least 1");
}

}  // namespace
}  // namespace troupe::test
