#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>

#include "absl/time/clock.h"
#include "test/executor/engines.h"
#include "troupe/interpreter.h"

namespace troupe::test {
namespace {

TEST_CASE("strings, tensors and move-only values pass between stages, and in and out") {
  using Box = std::unique_ptr<int>;
  GraphBuilder b;
  const Value words = b.Input("words", DType::kString, {"n"});
  const Value box = b.Input<Box>("box");
  const auto measure = [](Context& context,
                          const Tensor& texts) -> absl::StatusOr<std::tuple<Tensor, std::string>> {
    TROUPE_ASSIGN_OR_RETURN(Tensor lengths, context.Allocate(DType::kFloat32, texts.shape()));
    context.ParallelFor(texts.size(), 1e5, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        lengths.mutable_data<float>()[i] = texts.data<std::string>()[i].size();
    });
    return std::tuple(lengths, texts.data<std::string>()[0]);
  };
  const Values measured = b.Stage({.name = "measure", .output_types = {{DType::kFloat32, {"n"}}}},
                                  measure, b.Concat({words}, 0));
  const auto add = [](Box taken, const Tensor& mean) {
    *taken += static_cast<int>(*mean.data<float>());
    return taken;
  };
  b.Output("box", b.Stage("add", add, box, b.Mean(measured[0], 0)));
  b.Output("first", measured[1]);
  const Graph graph = Must(b.Finish());

  Engine engine;
  const Tensor texts = Tensor::FromVector<std::string>({"ab", "cdef"});
  Outputs outputs = Must(GENERATE(true, false)
                             ? Must(engine.Prepare(graph)).Run({texts, std::make_unique<int>(10)})
                             : Interpreter(graph).Run({texts, std::make_unique<int>(10)}));
  CHECK(**outputs.Get<Box>("box") == 13);
  CHECK(*outputs.Get<std::string>("first") == "ab");
  CHECK(outputs.Get<int>("first") == nullptr);
}

TEST_CASE("a stage may keep a tensor that a kernel made") {
  std::vector<Tensor> kept;
  GraphBuilder b;
  b.Stage(
      "keep", [&](Tensor tensor) { kept.push_back(std::move(tensor)); },
      b.Reshape(b.Relu(b.Input("x", DType::kFloat32, {1})), {1, 1}));
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  for (const float x : {1.0f, 2.0f}) CHECK_OK(executor.Run({Make({1}, {x})}));
  CHECK_CLOSE(kept.at(0), Make({1, 1}, {1}));
  CHECK_CLOSE(kept.at(1), Make({1, 1}, {2}));
}

TEST_CASE("a stage may return a part of its input, or memory of its own, without owning it") {
  std::vector<float> own = {7};
  GraphBuilder b;
  const Value x = b.Op("Neg", {b.Input("x", DType::kFloat32, {3})});
  const auto crop = [&](const Tensor& tensor) {
    return std::tuple(Tensor::Wrap({2}, tensor.data<float>() + 1), Tensor::Wrap({1}, own.data()));
  };
  const Values cropped = b.Stage("crop", crop, x);
  const auto spoil = [&](Context& context) {
    own[0] = 0;
    std::ranges::fill(context.Allocate(DType::kFloat32, {3})->mutable_values<float>(), 0);
  };
  b.Stage({.name = "spoil", .after = {cropped[0]}}, spoil);
  b.Output("part", cropped[0]);
  b.Output("own", cropped[1]);
  Engine engine;
  const Outputs outputs = Must(Must(engine.Prepare(Must(b.Finish()))).Run({Make({3}, {1, 2, 3})}));
  CHECK_CLOSE(outputs["part"], Make({2}, {-2, -3}));
  CHECK_CLOSE(outputs["own"], Make({1}, {7}));
}

TEST_CASE("a custom operator that replaces an output fails, and harms no later run") {
  const CustomOp alias = {.infer =
                              [](const Attributes&, absl::Span<const CustomOp::Operand> operands) {
                                return CustomOp::Inferred{{operands[0].type}};
                              },
                          .run =
                              [](KernelContext& context) {
                                const float x = *context.input(0).data<float>();
                                *context.output(0).mutable_data<float>() = x;
                                if (x < 0) context.output(0) = context.input(0);
                                return absl::OkStatus();
                              }};
  GraphBuilder b({.custom_ops = OpRegistry().Add("Alias", alias)});
  const Value y = b.Op("Alias", {b.Op("Neg", {b.Input("x", DType::kFloat32, {1})})});
  b.Output("y", GENERATE(true, false) ? y : b.Relu(y));
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  CHECK_ERROR(executor.Run({Make({1}, {1})}), "(Alias)", "replaced an output");
  CHECK_CLOSE(Must(executor.Run({Make({1}, {-2})}))[0], Make({1}, {2}));
}

TEST_CASE("an arrow that carries nothing orders stages") {
  std::string order;
  GraphBuilder b;
  const Value first = b.Stage("first", [&] { order += "1"; });
  b.Stage({.name = "second", .max_concurrency = 1, .after = {first}}, [&] { order += "2"; });
  const Graph graph = Must(b.Finish());
  for (uint64_t seed = 0; seed < 10; ++seed) {
    order.clear();
    SeededEngine engine(seed);
    CHECK_OK(Must(engine->Prepare(graph)).Run({}));
    CHECK(order == "12");
  }
}

TEST_CASE("a stage's failure names it and keeps its code") {
  const auto misbehave = [](Context& context, int how) -> absl::StatusOr<Tensor> {
    if (how == 0) return absl::NotFoundError("no such row");
    if (how == 1) throw std::runtime_error("boom");
    if (how == 2) context.ParallelFor(100, 1e5, [](int64_t, int64_t) { throw 7; });
    if (how == 3) return Tensor();
    return how == 4 ? Ints({1, 2}) : Ints({1});
  };
  Engine engine;
  const Executor executor = Must(
      engine.Prepare(OneStage({.name = "db", .output_types = {{DType::kInt64, {1}}}}, misbehave)));
  CHECK_ERROR(executor.Run({0}), "NOT_FOUND", "stage 'db': no such row");
  CHECK_ERROR(executor.Run({1}), "UNKNOWN", "stage 'db'", "boom");
  CHECK_ERROR(executor.Run({2}), "UNKNOWN", "stage 'db'");
  CHECK_ERROR(executor.Run({3}), "stage 'db'", "no dtype");
  CHECK_ERROR(executor.Run({4}), "stage 'db'", "expected int64[1] but got int64[2]");
  CHECK_OK(executor.Run({5}));
}

TEST_CASE("a limit binds a stage over all executors and engines") {
  const int limit = GENERATE(1, 2);
  Occupancy occupancy;
  const Graph graph = OneStage({.max_concurrency = limit}, [&](int x) {
    occupancy.Enter();
    std::this_thread::yield();
    occupancy.Leave();
    return x;
  });
  Engine one({.threads = 3});
  Engine other({.threads = 3});
  const Executor executors[] = {Must(one.Prepare(graph)), Must(other.Prepare(graph))};
  std::atomic<int> right = 0;
  OnThreads(6, [&](int thread) {
    for (int i = 0; i < 100; ++i) right += IntOf(executors[thread % 2].Run({i})) == i ? 1 : 0;
  });
  CHECK(right == 600);
  CHECK(occupancy.peak() <= limit);
}

TEST_CASE("a mutable stage is serial, and a per-firing one has an instance to itself") {
  Engine engine({.threads = 4});
  const auto count = [count = 0](int) mutable {
    const int before = count;
    std::this_thread::yield();
    return count = before + 1;
  };
  std::atomic<int> made = 0;
  const Executor serial = Must(engine.Prepare(OneStage({}, count)));
  const Executor pooled =
      Must(engine.Prepare(OneStage({}, PerFiring([&] {
                                     ++made;
                                     return [slot = std::make_unique<int>()](int x) {
                                       *slot = x;
                                       std::this_thread::yield();
                                       return *slot;
                                     };
                                   }))));
  std::atomic<int> right = 0;
  OnThreads(4, [&](int thread) {
    for (int i = 0; i < 100; ++i)
      right += serial.Run({0}).ok() && IntOf(pooled.Run({thread})) == thread ? 1 : 0;
  });
  CHECK(right == 400);
  CHECK(IntOf(serial.Run({0})) == 401);
  CHECK((made >= 1 && made <= 4));
}

TEST_CASE("an asynchronous stage holds no thread, and ends as its promise does") {
  Device device;
  Ending endings[4];
  SeededEngine engine(GENERATE(1, 2, 3), {.threads = 1});
  const Executor executor = Must(engine->Prepare(device.MakeGraph()));
  std::vector<Request> requests;
  for (Ending& ending : endings) {
    requests.push_back(executor.Submit({0}, ending.callback()));
    engine.RunUntilIdle();
  }
  REQUIRE(device.pending() == 4);
  CHECK(executor.counters().running == 4);
  std::thread([&] { device.Take().Set(7); }).join();
  device.Take().Set(absl::UnavailableError("offline"));
  device.Take();
  requests[3].Cancel();
  engine.RunUntilIdle();
  CHECK(IntOf(std::move(endings[0].result)) == 7);
  CHECK_ERROR(endings[1].result, "UNAVAILABLE", "stage 'device': offline");
  CHECK_ERROR(endings[2].result, "ABORTED", "dropped");
  CHECK_ERROR(endings[3].result, "CANCELLED");
  Promise<int> late = device.Take();
  CHECK(late.stopped());
  late.Set(1);
  for (const Ending& ending : endings) CHECK(ending.calls == 1);
}

TEST_CASE("an asynchronous stage keeps its turn until its promise is set") {
  Device device;
  Ending first;
  Ending waiting;
  Ending cancelled;
  SeededEngine engine(1);
  const Executor executor = Must(engine->Prepare(device.MakeGraph(/*limit=*/1)));
  const Request request = executor.Submit({0}, first.callback());
  engine.RunUntilIdle();
  executor.Submit({0}, waiting.callback());
  const Request in_mailbox = executor.Submit({0}, cancelled.callback());
  engine.RunUntilIdle();
  request.Cancel();
  in_mailbox.Cancel();
  engine.RunUntilIdle();
  CHECK_ERROR(first.result, "CANCELLED");
  CHECK_ERROR(cancelled.result, "CANCELLED");
  CHECK(device.pending() == 1);
  device.Take().Set(1);
  engine.RunUntilIdle();
  device.Take().Set(2);
  engine.RunUntilIdle();
  CHECK(IntOf(std::move(waiting.result)) == 2);
}

TEST_CASE("a promise and its tensors may outlive the request and the engine") {
  std::optional<Promise<>> promise;
  Tensor kept;
  GraphBuilder b;
  const auto keep = [&](const Tensor& x, Promise<> given) {
    kept = x;
    promise = std::move(given);
  };
  b.Stage("keep", keep, b.Input("x", DType::kFloat32, {1}));
  {
    Engine engine;
    const std::vector<float> lent = {3};
    const Executor executor = Must(engine.Prepare(Must(b.Finish())));
    while (!promise) {
      CHECK_ERROR(executor.Run({Tensor::Wrap({1}, lent.data())},
                               {.deadline = absl::Now() + absl::Milliseconds(5)}),
                  "DEADLINE_EXCEEDED");
    }
  }
  CHECK_CLOSE(kept, Make({1}, {3}));
  promise->Set(absl::OkStatus());
}

TEST_CASE(
    "a stage that runs another graph completes on one thread, also through a contended stage") {
  Device device;
  Engine engine({.threads = 1, .max_requests = 3});
  const Executor inner = Must(engine.Prepare(device.MakeGraph(/*limit=*/1)));
  const Executor outer =
      Must(engine.Prepare(OneStage({}, [&](int x) { return IntOf(inner.Run({x})) + 100; })));
  Ending endings[3];
  inner.Submit({0}, endings[0].callback());
  inner.Submit({0}, endings[1].callback());
  const Request nested = outer.Submit({0}, endings[2].callback());
  REQUIRE(Eventually([&] { return engine.counters().running == 3; }));
  for (int i = 0; i < 3; ++i) device.Take().Set(5);
  REQUIRE(Eventually([&] { return endings[0].calls + endings[1].calls + endings[2].calls == 3; }));
  CHECK(IntOf(std::move(endings[2].result)) == 105);
}

TEST_CASE("a nested run inherits the deadline and cancellation") {
  Engine engine({.threads = 1});
  std::atomic<bool> inside = false;
  absl::Time seen;
  absl::Status inner_status;
  const Executor inner = Must(engine.Prepare(OneStage({}, [&](Context& context, int) {
    seen = context.deadline();
    inside = true;
    return Eventually([&] { return context.stopped(); });
  })));
  const Executor outer = Must(
      engine.Prepare(OneStage({}, [&](int x) { return inner_status = inner.Run({x}).status(); })));
  const absl::Time deadline = absl::Now() + absl::Hours(1);
  const Request request = outer.Submit({0}, {.deadline = deadline}, nullptr);
  REQUIRE(Eventually([&] { return inside.load(); }));
  request.Cancel();
  request.Wait();
  CHECK(seen == deadline);
  CHECK_ERROR(inner_status, "CANCELLED");
}

TEST_CASE(
    "a custom operator gets attributes, inference, scratch, loops and outputs sized at run time") {
  // The elements above a threshold, doubled.
  CustomOp above;
  above.infer =
      [](const Attributes&,
         absl::Span<const CustomOp::Operand> operands) -> absl::StatusOr<CustomOp::Inferred> {
    if (operands[0].type.dtype != DType::kFloat32) return absl::InvalidArgumentError("floats only");
    const Shape shape = operands[0].type.shape().value_or(Shape{0});
    return CustomOp::Inferred{{{DType::kFloat32, {Dim()}}}, shape[0] * sizeof(float)};
  };
  above.run = [](KernelContext& context) {
    auto* const doubled = reinterpret_cast<float*>(context.scratch());
    const absl::Span<const float> x = context.input(0).values<float>();
    context.ParallelFor(std::ssize(x), 1e5, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) doubled[i] = 2 * x[i];
    });
    float* const last = std::remove_if(doubled, doubled + x.size(), [&](float y) {
      return y <= 2 * context.attributes().Float("threshold");
    });
    TROUPE_RETURN_IF_ERROR(context.AllocateOutput(0, {last - doubled}));
    std::copy(doubled, last, context.output(0).mutable_data<float>());
    return absl::OkStatus();
  };
  GraphBuilder b({.custom_ops = OpRegistry().Add("com.example", "Above", above)});
  SECTION("in a run") {
    b.Output("y", b.Op("Neg", {b.Op("com.example.Above", {b.Input("x", DType::kFloat32, {"n"})},
                                    {{"threshold", 1.5}})}));
    const Graph graph = Must(b.Finish());
    Engine engine;
    const Executor executor = Must(engine.Prepare(graph));
    CHECK_CLOSE(Must(executor.Run({Make({3}, {3, 1, 2})}))[0], Make({2}, {-6, -4}));
    CHECK_CLOSE(Must(executor.Run({Make({3}, {0, 1, 0})}))[0], Make({0}, {}));
    CHECK_CLOSE(Must(Interpreter(graph).Run({Make({1}, {2})}))[0], Make({1}, {-4}));
  }
  SECTION("while building") {
    b.Op("com.example.Above", {b.Ints({1})});
    CHECK_ERROR(b.Finish(), "(com.example.Above)", "floats only");
  }
}

TEST_CASE("the interpreter shows each intermediate, and frees it after its last use") {
  std::weak_ptr<int> first_value;
  bool freed_in_time = false;
  GraphBuilder b;
  const Value made = b.Stage("make", [&] {
    auto value = std::make_shared<int>(1);
    first_value = value;
    return value;
  });
  const Value read = b.Stage(
      "read", [](const std::shared_ptr<int>& value) { return *value; }, made);
  b.Output("y", b.Stage(
                    "last", [&](int x) { return freed_in_time = first_value.expired() && x == 1; },
                    read));
  std::string names;
  CHECK_OK(Interpreter(Must(b.Finish())).Run({}, [&](std::string_view name, const OpData&) {
    names += Cat(name, " ");
  }));
  CHECK(names == "make read last ");
  CHECK(freed_in_time);
}

TEST_CASE("nothing relies on a name that only stages' outputs have") {
  GraphBuilder b;
  const auto zeros = [&](size_t count) -> Value {
    return b.Stage({.output_types = {{DType::kFloat32, {"n"}}}},
                   [count] { return Tensor::FromVector(std::vector<float>(count)); });
  };
  b.Output("y", b.Op("Slice", {zeros(5), b.Ints({0}), b.Op("Shape", {zeros(3)})}));
  SeededEngine engine(1);
  CHECK(FirstOutput(Must(engine->Prepare(Must(b.Finish()))).Run({})).size() == 3);
}

}  // namespace
}  // namespace troupe::test
