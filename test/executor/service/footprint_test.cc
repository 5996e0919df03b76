// What requests hold while they wait, and how costs grow.
#include <time.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "test/executor/helpers.h"
#include "troupe/interpreter.h"

namespace troupe::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

// Expands a scalar to `floats` elements.
Value Expanded(GraphBuilder& b, Value x, int64_t floats) {
  return b.Op("Exp", {b.Op("Expand", {x, b.Ints({floats})})});
}

TEST_CASE("a request that waits for a promise holds only what is live") {
  const bool in_branch = GENERATE(false, true);
  Device device;
  GraphBuilder b;
  const Value mean = b.Mean(Expanded(b, b.Input("x", DType::kFloat32, {1}), kMiB), 0);
  const auto wait = [&] {
    const Value key = b.Stage(
        "key", [](const Tensor&) { return 0; }, mean);
    const Value answer = b.Stage(
        {.output_types = {{DType::kFloat32, {}}}}, [](int y) { return Tensor::Scalar<float>(y); },
        b.Call(device.MakeGraph(), {key})[0]);
    return std::vector{answer};
  };
  b.Output("y", in_branch ? b.If(b.Op("Less", {b.Constant(0.0f), mean}), wait,
                                 [&] { return std::vector{mean}; })[0]
                          : wait()[0]);
  Engine engine({.threads = 2, .max_pooled_bytes = 0});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  for (int i = 0; i < 16; ++i) executor.Submit({Make({1}, {0})}, nullptr);
  REQUIRE(Eventually([&] { return device.pending() == 16; }));
  CHECK(engine.counters().bytes_held < 2 * kMiB);
}

TEST_CASE("new work does not start while results pile up before a slow stage") {
  Occupancy waiting;
  const bool is_mapped = GENERATE(false, true);
  GraphBuilder b;
  const auto pipeline = [&](Value x) {
    const Value expanded = b.Stage(
        "expand", [&](const Tensor& t) { return waiting.Enter(), t; }, x);
    return b.Stage(
        {.max_concurrency = 1, .output_types = {b.TypeOf(x)}},
        [&](const Tensor& t) {
          absl::SleepFor(absl::Microseconds(300));
          return waiting.Leave(), t;
        },
        expanded)[0];
  };
  const Value x = b.Input("x", DType::kFloat32, {200});
  b.Output("y", is_mapped ? b.Map(x, pipeline, {.max_concurrency = 0})[0] : pipeline(x));
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  const int requests = is_mapped ? 1 : 200;
  for (int i = 0; i < requests; ++i) executor.Submit({Random(i).Floats({200})}, nullptr);
  REQUIRE(Eventually([&] { return executor.counters().succeeded == requests; }));
  CHECK(waiting.peak() <= 12);
}

TEST_CASE("requests wait for the memory budget, and one that is too large for it fails alone") {
  std::mutex mutex;
  std::deque<Promise<>> promises;
  GraphBuilder b;
  const Value large =
      b.Op("Exp", {b.Op("Expand", {b.Constant(0.0f), b.Input("size", DType::kInt64, {1})})});
  const Value held = b.Stage(
      "hold",
      [&](const Tensor&, Promise<> promise) {
        const std::lock_guard lock(mutex);
        promises.push_back(std::move(promise));
      },
      large);
  b.Stage(
      {.after = {held}}, [](const Tensor&) {}, large);
  Engine engine({.threads = 1, .max_request_bytes = 16 * kMiB});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  CHECK_ERROR(executor.Run({Tensor::FromVector<int64_t>({5 * kMiB})}), "RESOURCE_EXHAUSTED",
              "max_request_bytes");

  for (int i = 0; i < 40; ++i) executor.Submit({Tensor::FromVector<int64_t>({kMiB / 4})}, nullptr);
  int64_t peak = 0;
  CHECK(Eventually([&] {
    absl::SleepFor(absl::Milliseconds(5));
    peak = std::max(peak, engine.counters().bytes_held);
    const std::lock_guard lock(mutex);
    for (; !promises.empty(); promises.pop_front()) promises.front().Set(absl::OkStatus());
    return executor.counters().succeeded == 40;
  }));
  CHECK(peak < 17 * kMiB);
}

TEST_CASE("a Map over very many empty rows takes no memory for them, and keeps its deadline") {
  GraphBuilder b;
  b.Output("y",
           b.Map(b.Input("x", DType::kFloat32, {"n", 0}), [&](Value row) { return b.Relu(row); },
                 {.max_concurrency = GENERATE(16, 0)}));
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  CHECK_ERROR(executor.Run({Make({400'000'000, 0}, {})},
                           {.deadline = absl::Now() + absl::Milliseconds(20)}),
              "DEADLINE_EXCEEDED");
}

TEST_CASE("the characters of strings count against the limit on tensors, and are seen") {
  const std::string how = GENERATE("Gather", "Expand", "Select", "Map", "Loop");
  CAPTURE(how);
  GraphBuilder b({.limits = {.max_tensor_bytes = 16 * kMiB}});
  const Value text = b.Input("text", DType::kString, {1});
  const Value zeros = b.Input("zeros", DType::kInt32, {"n"});
  const Value count = b.Op("Shape", {zeros});
  GraphBuilder body;
  body.Input("iteration", DType::kInt64, {});
  body.Output("go on", body.Input("condition", DType::kBool, {}));
  body.Output("scanned", body.Input("text", DType::kString, {1}));
  b.Output("y", how == "Gather"   ? b.Op("Gather", {text, zeros})[0]
                : how == "Expand" ? b.Op("Expand", {text, count})[0]
                : how == "Select" ? b.Op("Select", {b.Cast(zeros, DType::kBool), text, text})[0]
                : how == "Map"    ? b.Map(zeros, [&](Value) { return text; })[0]
                                  : b.Op("Loop", {b.Op("Size", {zeros}), Value(), text},
                                         {{"body", Must(body.Finish())}})[0]);
  const Graph graph = Must(b.Finish());
  const auto inputs = [](int64_t copies) -> Inputs {
    return {Tensor::FromVector<std::string>({std::string(kMiB, 'x')}),
            Must(Tensor::Zeros(DType::kInt32, {copies}))};
  };
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(graph));
  CHECK_ERROR(executor.Run(inputs(100)), "RESOURCE_EXHAUSTED", "max_tensor_bytes");
  CHECK_ERROR(Interpreter(graph).Run(inputs(100)), "RESOURCE_EXHAUSTED", "max_tensor_bytes");
  std::optional<Outputs> kept = Must(executor.Run(inputs(8)));
  CHECK(engine.counters().bytes_held >= 8 * kMiB);
  kept.reset();
  CHECK(engine.counters().bytes_held < kMiB);
}

double CpuSecondsOf(const std::function<void()>& work) {
  const clock_t start = clock();
  work();
  return static_cast<double>(clock() - start) / CLOCKS_PER_SEC;
}

// What an item costs among 16 times as many, over what it costs among `items`. It is near 1 for
// linear work and near 16 for quadratic work. `seconds_for` times the work on so many items.
double GrowthOf(int items, const std::function<double(int)>& seconds_for) {
  const double few = seconds_for(items);
  return std::min(seconds_for(16 * items), seconds_for(16 * items)) / (16 * few);
}

TEST_CASE("an executor costs the same however many there are") {
  const Graph graph = Increment();
  Engine empty({.threads = 1});
  Engine crowded({.threads = 1});
  std::deque<Executor> executors;
  const auto add = [&](Engine& engine, int count) {
    return CpuSecondsOf([&] {
      for (int i = 0; i < count; ++i) executors.push_back(*engine.Prepare(graph));
    });
  };
  add(crowded, 24'000);
  // The two alternate and the best of each counts, so that a noisy machine cannot decide it.
  double among_few = 1e9;
  double among_many = 1e9;
  for (int round = 0; round < 10; ++round) {
    among_few = std::min(among_few, add(empty, 50));
    among_many = std::min(among_many, add(crowded, 50));
  }
  CHECK(among_many < 2 * among_few);
}

TEST_CASE("a port that goes by name costs the same however many there are") {
  Engine engine({.threads = 1});
  CHECK(GrowthOf(500, [&](int count) {
          GraphBuilder b;
          Inputs inputs;
          RunOptions options;
          for (int i = 0; i < count; ++i) {
            const std::string name = std::to_string(i);
            b.Output(name, b.Input(name, DType::kFloat32, {"size " + name}));
            inputs.Add(name, Make({1}, {1}));
            options.outputs.push_back({name});
          }
          const Executor executor = Must(engine.Prepare(Must(b.Finish())));
          return CpuSecondsOf([&] {
            const Outputs outputs = Must(executor.Run(std::move(inputs), options));
            int64_t found = 0;
            for (int i = 0; i < count; ++i) found += outputs[std::to_string(i)].size();
            CHECK(found == count);
          });
        }) < 4);
}

TEST_CASE("cancelling a request that waits for a limited stage costs the same however many do") {
  CHECK(GrowthOf(1000, [&](int count) {
          Device device;
          Engine engine({.threads = 1, .max_requests = count + 1});
          const Executor executor =
              Must(engine.Prepare(device.MakeGraph(/*limit=*/1), {.max_requests = count}));
          std::vector<Request> requests(count);
          for (Request& request : requests) request = executor.Submit({0}, nullptr);
          // It goes last, so the others have all been parked by then.
          Must(engine.Prepare(Increment())).Run({0}, {.priority = -1}).IgnoreError();
          return CpuSecondsOf([&] {
            for (int i = count; i-- > 0;) requests[i].Cancel();
          });
        }) < 4);
}

}  // namespace
}  // namespace troupe::test
