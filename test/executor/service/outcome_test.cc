// A request's outcome does not depend on timing, and is not lost.
#include <atomic>
#include <optional>
#include <set>
#include <stdexcept>
#include <vector>

#include "absl/time/clock.h"
#include "test/executor/helpers.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

TEST_CASE("a record that fails before the state is consumed leaves the stream intact") {
  const bool state_comes_first = GENERATE(true, false);
  GraphBuilder b;
  const Value x = b.Input<int>("x");
  const auto parse = [&] {
    return b.Stage(
        {.name = "parse", .output_types = {{DType::kFloat32, {1}}}},
        [](int given) {
          if (given < 0) throw std::runtime_error("a bad record");
          return Tensor::FromVector<float>({1});
        },
        x)[0];
  };
  Value record = state_comes_first ? Value() : parse();
  const Value total = b.State("total", Make({1}, {0}));
  const Value count = b.State("count", [] { return std::make_unique<int>(0); });
  if (state_comes_first) record = parse();
  // An operator may read the state before the record has been parsed.
  const Value next = b.Sub(record, b.Op("Neg", {total}));
  b.Update(total, next);
  b.Update(count,
           b.Stage(
               "count", [](std::unique_ptr<int> n, const Tensor&) { return ++*n, std::move(n); },
               count, record));
  b.Output("total", next);
  Engine engine({.threads = GENERATE(1, 2, 4)});
  const Stream stream(Must(engine.Prepare(Must(b.Finish()))));
  for (int i = 0; i < 100; ++i)
    stream.Submit({i % 2 == 0 ? -1 : 1}, {.when_full = WhenFull::kWait}, nullptr);
  CHECK_CLOSE(Must(stream.Run({1}, {.when_full = WhenFull::kWait}))[0], Make({1}, {51}));
}

TEST_CASE("requests without a callback are not refused, from any thread") {
  const bool from_stage = GENERATE(false, true);
  const bool in_stream = GENERATE(true, false);
  std::atomic<int> arrived = 0;
  Engine engine({.threads = 1});
  const Executor sink =
      Must(engine.Prepare(OneStage({}, [&](int) { return ++arrived; }), {.max_requests = 20}));
  const Stream stream(sink);
  const auto feed = [&](int records) {
    for (int i = 0; i < records; ++i)
      in_stream ? stream.Submit({i}, nullptr) : sink.Submit({i}, nullptr);
    return 0;
  };
  from_stage ? IntOf(Must(engine.Prepare(OneStage({}, feed))).Run({1000})) : feed(1000);
  CHECK(Eventually([&] { return arrived == 1000 || sink.counters().refused > 0; }));
  CHECK(arrived == 1000);
}

TEST_CASE(
    "a stage that holds the last place gets past the bound, rather than lose a request or hang") {
  std::optional<Executor> executor;
  Engine engine({.threads = 1});
  Request inner;
  executor = Must(engine.Prepare(OneStage({},
                                          [&](int x) {
                                            if (x > 0) inner = executor->Submit({0}, nullptr);
                                            return x;
                                          }),
                                 {.max_requests = 1}));
  CHECK_OK(executor->Run({1}));
  inner.Wait();
  CHECK_OK(inner.status());
  CHECK(executor->counters().succeeded == 2);
  CHECK_ERROR(executor->Submit({}, nullptr).status(), "'x' is missing");
}

TEST_CASE("a seed repeats a run's noise on any number of threads, and no two firings share noise") {
  GraphBuilder b;
  const auto noise = [&] { return b.Op("Random", {b.Ints({2})})[0]; };
  const Value items = b.Map(b.Input("x", DType::kFloat32, {"n"}), [&](Value) {
    const Values looped = b.While(
        {b.Constant(0.0f), noise(), noise()},
        [&](const Values& s) {
          return b.Op("Less", {s[0], b.Constant(2.0f)});
        },
        [&](const Values& s) {
          return std::vector{b.Add(s[0], b.Constant(1.0f)), noise(), s[1]};
        });
    return b.Concat({looped[1], looped[2], noise()}, 0);
  });
  b.Output("y", items);
  const Graph graph = Must(b.Finish());
  const auto draw = [&](int threads, std::optional<uint64_t> seed) {
    Engine engine({.threads = threads});
    const Tensor y =
        Must(Must(engine.Prepare(graph)).Run({Make({3}, {0, 0, 0})}, {.seed = seed}))[0];
    return std::vector(y.values<float>().begin(), y.values<float>().end());
  };
  const std::vector<float> seeded = draw(1, 7);
  CHECK(std::set(seeded.begin(), seeded.end()).size() == 18);
  CHECK(draw(4, 7) == seeded);
  CHECK(draw(1, 8) != seeded);
  CHECK(draw(1, std::nullopt) != draw(1, std::nullopt));
}

TEST_CASE("errors name the stage that the deadline interrupted, and the item of a Map") {
  GraphBuilder b;
  const auto check = [](Context& context, const Tensor& item) -> absl::StatusOr<int> {
    if (*item.data<float>() == 1) return absl::InternalError("no good");
    if (*item.data<float>() == 2) Eventually([&] { return context.stopped(); });
    return 0;
  };
  b.Output("y", b.Map<Tensor, std::vector<int>>(
                    b.Input("x", DType::kFloat32, {"n"}),
                    [&](Value item) { return b.Stage("check", check, item); }, {.name = "all"}));
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  CHECK_ERROR(executor.Run({Make({4}, {0, 0, 0, 1})}), "'all'", "item 3", "check'", "no good");
  CHECK_ERROR(executor.Run({Make({1}, {2})}, {.deadline = absl::Now() + absl::Milliseconds(200)}),
              "DEADLINE_EXCEEDED", "item 0", "check'");
}

}  // namespace
}  // namespace troupe::test
