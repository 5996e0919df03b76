#include <array>
#include <mutex>

#include "absl/time/clock.h"
#include "test/executor/engines.h"
#include "test/support/ops.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

constexpr absl::Duration kNever = absl::Minutes(30);

// A graph with a padding mask, which notes the shapes that it runs on. Ids past its table fail it.
class Encoder {
 public:
  Encoder() {
    GraphBuilder b;
    const Value ids = b.Input("ids", DType::kInt64, {"batch", "length"});
    const Value mask = b.Input("mask", DType::kFloat32, {"batch", "length"});
    b.Stage(
        "note",
        [this](const Tensor& x) {
          std::lock_guard lock(mutex_);
          shapes_.push_back(Cat(x.shape()));
        },
        ids);
    const Value kept = b.Op("Unsqueeze", {b.Sub(b.Constant(1.0f), mask), b.Ints({2})});
    const Value hidden = b.Mul(b.Op("Gather", {b.Constant(Random(1).Floats({50, 8})), ids}), kept);
    b.Output("hidden", hidden);
    b.Output("pooled", b.Op("ReduceSum", {hidden, b.Ints({1})}));
    b.Output("pairs", b.Op("MatMul", {hidden, hidden}, {{"transpose_b", true}}));
    graph_ = Must(b.Finish());
  }

  Graph Batched(Batching batching, const Limits& limits = {}) const {
    batching.pad_values = {7, 1};
    GraphBuilder b({.limits = limits});
    const Values outputs = b.Call(
        *graph_,
        {b.Input("ids", DType::kInt64, {"n", -1}), b.Input("mask", DType::kFloat32, {"n", -1})},
        {"encoder", batching});
    for (size_t i = 0; i < outputs.size(); ++i) b.Output(Cat(i), outputs[i]);
    return Must(b.Finish());
  }

  static std::vector<Tensor> Call(const Shape& shape, uint64_t seed) {
    return {Random(seed).Values(DType::kInt64, shape, 0, 49),
            Must(Tensor::Zeros(DType::kFloat32, shape))};
  }

  void Check(const absl::StatusOr<Outputs>& result, const std::vector<Tensor>& call) {
    REQUIRE_OK(result);
    const std::vector<Tensor> expected = Must(Interpret(*graph_, call));
    shapes_.pop_back();
    for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE((*result)[i], expected[i], 1e-5);
  }

  std::string TakeShapes() {
    std::sort(shapes_.begin(), shapes_.end());
    std::string all;
    for (const std::string& shape : std::exchange(shapes_, {})) all += shape;
    return all;
  }

 private:
  std::optional<Graph> graph_;
  std::mutex mutex_;
  std::vector<std::string> shapes_;
};

Inputs InputsOf(const std::vector<Tensor>& call) { return Inputs(absl::MakeConstSpan(call)); }

TEST_CASE("calls are joined by shape or bucket, and each gets its own results") {
  const bool pads = GENERATE(false, true);
  const std::vector<Shape> shapes =
      pads ? std::vector<Shape>{{1, 3}, {2, 4}, {1, 5}, {1, 9}, {2, 9}, {2, 7}, {3, 2}}
           : std::vector<Shape>{{1, 4}, {2, 4}, {1, 8}, {1, 9}, {2, 9}, {2, 8}, {3, 2}};
  Encoder encoder;
  SeededEngine engine(GENERATE(1, 2, 3));
  const Executor executor = Must(engine->Prepare(
      encoder.Batched({.max_rows = 3,
                       .max_delay = kNever,
                       .buckets = pads ? std::vector<int64_t>{4, 8} : std::vector<int64_t>{}})));
  std::array<Ending, 7> endings;
  for (size_t i = 0; i < shapes.size(); ++i)
    executor.Submit(InputsOf(Encoder::Call(shapes[i], i)), endings[i].callback());
  engine.RunUntilIdle();
  CHECK(encoder.TakeShapes() == "[3,2][3,4][3,8][3,9]");
  for (size_t i = 0; i < shapes.size(); ++i)
    encoder.Check(endings[i].result, Encoder::Call(shapes[i], i));
}

TEST_CASE("a lone call runs, unpadded, once its delay is over or if it must not wait") {
  Encoder encoder;
  Engine engine({.threads = 2});
  const Blocker blocker(engine);  // An idle engine would not wait at all.
  const std::vector<Tensor> call = Encoder::Call({1, 3}, 1);
  encoder.Check(Must(engine.Prepare(encoder.Batched({.buckets = {8}}))).Run(InputsOf(call)), call);

  const Executor patient =
      Must(engine.Prepare(encoder.Batched({.max_delay = kNever, .buckets = {8}})));
  encoder.Check(patient.Run(InputsOf(call), {.deadline = absl::Now() + kNever}), call);
  encoder.Check(patient.Run(InputsOf(call), {.seed = 1}), call);
  CHECK(encoder.TakeShapes() == "[1,3][1,3][1,3]");
  CHECK(patient.metrics().batch_size.counts[0] == 2);
}

TEST_CASE("hooks keep no call out of a batch, and see only their own request's tensors") {
  Encoder encoder;
  SeededEngine engine(GENERATE(1, 2, 3));
  const Executor executor =
      Must(engine->Prepare(encoder.Batched({.max_rows = 5, .max_delay = kNever})));
  const std::array<Shape, 3> shapes = {{{1, 4}, {2, 4}, {2, 4}}};
  std::array<Ending, 3> endings;
  std::array<std::string, 3> seen;
  const auto submit = [&](size_t i) {
    const auto note = [&, i](const KernelEvent& event) {
      seen[i] += Cat(event.name, event.inputs[0]->tensor().shape());
      if (!event.outputs.empty()) seen[i] += Cat(event.outputs[1].tensor().shape());
      return i == 2 && !event.outputs.empty() ? absl::DataLossError("NaN") : absl::OkStatus();
    };
    executor.Submit(InputsOf(Encoder::Call(shapes[i], i)),
                    {.before_kernel = note, .after_kernel = note}, endings[i].callback());
  };
  for (size_t i = 0; i < shapes.size(); ++i) submit(i);
  engine.RunUntilIdle();
  CHECK(encoder.TakeShapes() == "[5,4]");
  CHECK(seen[0] == "encoder[1,4]encoder[1,4][1,8]");
  CHECK(seen[1] == "encoder[2,4]encoder[2,4][2,8]");
  for (size_t i = 0; i < 2; ++i) encoder.Check(endings[i].result, Encoder::Call(shapes[i], i));
  CHECK(absl::IsDataLoss(endings[2].result.status()));
  const Histogram sizes = executor.metrics().batch_size;
  CHECK((sizes.count() == 1 && sizes.sum == 5));

  // A call that runs alone shows its nodes.
  std::string names;
  const auto note_name = [&](const KernelEvent& event) {
    names += event.name;
    return absl::OkStatus();
  };
  executor.Submit(InputsOf(Encoder::Call(shapes[0], 0)), {.after_kernel = note_name}, nullptr);
  engine.RunUntilIdle();
  CHECK(names.find("note") != std::string::npos);
}

TEST_CASE("a batch's firings are in the trace of each of its calls, once") {
  Encoder encoder;
  SeededEngine engine(1);
  const Executor executor =
      Must(engine->Prepare(encoder.Batched({.max_rows = 3, .max_delay = kNever})));
  const Trace shared;
  const Trace own;
  for (const Trace& trace : {shared, own, shared})
    executor.Submit(InputsOf(Encoder::Call({1, 4}, 1)), {.trace = trace}, nullptr);
  engine.RunUntilIdle();
  CHECK(encoder.TakeShapes() == "[3,4]");
  for (const Trace& trace : {shared, own}) {
    int64_t firings = 0;
    for (const Trace::NodeTotal& total : trace.Totals())
      firings += total.op == "Stage" ? total.firings : 0;
    CHECK(firings == 1);
  }
}

TEST_CASE("a bad call fails alone, and one that is cancelled at any moment harms no other") {
  Encoder encoder;
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    SeededEngine engine(seed);
    const Executor executor =
        Must(engine->Prepare(encoder.Batched({.max_rows = 3, .max_delay = kNever})));
    std::array<Ending, 3> endings;
    std::vector<std::vector<Tensor>> calls;
    std::vector<Request> requests;
    const bool first_is_bad = random.OneIn(2);
    for (Ending& ending : endings) {
      calls.push_back(Encoder::Call({1, 4}, calls.size()));
      if (first_is_bad) calls[0][0].mutable_data<int64_t>()[1] = 50;
      requests.push_back(executor.Submit(InputsOf(calls.back()), ending.callback()));
    }
    for (int64_t steps = random.Int(0, 20); steps > 0; --steps) engine.Step();
    const int64_t kept = random.Int(0, 3);
    for (int64_t i = kept; i < 3; ++i) requests[i].Cancel();
    engine.RunUntilIdle();
    for (int64_t i = 0; i < 3; ++i) {
      REQUIRE(endings[i].calls == 1);
      if (i >= kept && absl::IsCancelled(endings[i].result.status())) continue;
      if (i == 0 && first_is_bad) {
        CHECK_ERROR(endings[i].result, "encoder/", "50");
      } else {
        encoder.Check(endings[i].result, calls[i]);
      }
    }
  }
}

TEST_CASE("a call that expires leaves its batch at once, and the last one stops the batch") {
  std::optional<Promise<Tensor>> held;
  GraphBuilder slow;
  slow.Output("y", slow.Stage(
                       {.output_types = {{DType::kFloat32, {-1}}}},
                       [&](const Tensor&, Promise<Tensor> promise) { held = std::move(promise); },
                       slow.Input("x", DType::kFloat32, {"n"})));
  GraphBuilder b;
  b.Output("y", b.Call(Must(slow.Finish()), {b.Input("x", DType::kFloat32, {"n"})},
                       {"slow", Batching{.max_rows = 2, .max_delay = kNever}}));
  SeededEngine engine(1);
  const Executor executor = Must(engine->Prepare(Must(b.Finish())));
  std::array<Ending, 2> endings;
  const Request patient = executor.Submit({Make({1}, {1})}, endings[0].callback());
  executor.Submit({Make({1}, {2})}, {.deadline = absl::Now() + absl::Milliseconds(200)},
                  endings[1].callback());
  REQUIRE(Eventually([&] { return engine.RunUntilIdle(), endings[1].calls == 1; }));
  CHECK(absl::IsDeadlineExceeded(endings[1].result.status()));
  CHECK(endings[0].calls == 0);
  REQUIRE(held);
  CHECK(!held->stopped());
  patient.Cancel();
  engine.RunUntilIdle();
  CHECK(endings[0].calls == 1);
  CHECK(held->stopped());
}

TEST_CASE("the items of a Map are batched") {
  Encoder encoder;
  const Graph batched = encoder.Batched({.max_rows = 4, .max_delay = kNever});
  GraphBuilder b;
  const Value mask = b.Constant(Must(Tensor::Zeros(DType::kFloat32, {1, 5})));
  b.Output("pooled", b.Map(b.Input("ids", DType::kInt64, {"n", 1, 5}), [&](Value ids) {
    return b.Call(batched, {ids, mask})[1];
  }));
  const Graph graph = Must(b.Finish());
  const Tensor ids = Random(1).Values(DType::kInt64, {8, 1, 5}, 0, 49);
  Engine engine({.threads = GENERATE(1, 2)});
  const Outputs outputs = Must(Must(engine.Prepare(graph)).Run({ids}));
  CHECK(encoder.TakeShapes() == "[4,5][4,5]");
  CHECK_CLOSE(outputs[0], Must(Interpret(graph, {ids}))[0], 1e-5);
}

TEST_CASE("batches race with delays, deadlines, cancels and the engine's end") {
  Encoder encoder;
  constexpr int kEach = 150;
  std::vector<std::vector<Tensor>> calls(4 * kEach);
  for (int i = 0; i < 4 * kEach; ++i) calls[i] = Encoder::Call({1 + i % 2, 1 + i % 7}, i);
  std::vector<Ending> endings(calls.size());
  {
    Engine engine({.threads = 3});
    const Executor executor = Must(engine.Prepare(
        encoder.Batched({.max_rows = 4, .max_delay = absl::Microseconds(100), .buckets = {4, 8}})));
    OnThreads(4, [&](int thread) {
      Random random(thread);
      for (int i = thread * kEach; i < (thread + 1) * kEach; ++i) {
        RunOptions options;
        if (random.OneIn(4))
          options.deadline = absl::Now() + absl::Microseconds(random.Int(0, 600));
        const Request request = executor.Submit(InputsOf(calls[i]), options, endings[i].callback());
        if (random.OneIn(4)) request.Cancel();
        if (random.OneIn(4)) request.Wait();
      }
    });
  }
  size_t succeeded = 0;
  for (size_t i = 0; i < calls.size(); ++i) {
    REQUIRE(endings[i].calls == 1);
    const absl::Status& status = endings[i].result.status();
    if (absl::IsCancelled(status) || absl::IsDeadlineExceeded(status)) continue;
    encoder.Check(endings[i].result, calls[i]);
    ++succeeded;
  }
  CHECK(succeeded > calls.size() / 4);
}

TEST_CASE("what cannot be batched is refused when the graph is built") {
  const auto error = [](const Dims& dims, const Batching& batching, bool reduces = false) {
    GraphBuilder model;
    const Value x = model.Input("x", DType::kFloat32, dims);
    model.Output("y", reduces ? model.Mean(x, 0) : model.Relu(x));
    GraphBuilder b;
    b.Call(Must(model.Finish()), {b.Input("x", DType::kFloat32, dims)}, {"model", batching});
    return b.Finish().status();
  };
  CHECK_OK(error({"n", 4}, {}));
  CHECK_ERROR(error({1, 4}, {}), "'model'", "'x' has no free first dimension");
  CHECK_ERROR(error({"n", 4}, {}, true), "'model'", "output 0 has no free first dimension");
  CHECK_ERROR(error({"n", 4}, {.max_rows = 0}), "max_rows");
  CHECK_ERROR(error({"n", 4}, {.max_delay = absl::InfiniteDuration()}), "max_delay");
  CHECK_ERROR(error({"n", 4}, {.buckets = {8, 4}}), "must rise");
  CHECK_ERROR(error({"n", 4}, {.pad_values = {0, 0}}), "more pad values");
}

TEST_CASE("calls whose results cannot be split off run alone, once") {
  const bool transposes = GENERATE(true, false);
  std::atomic<int> firings = 0;
  const auto same = [](const Tensor& x) { return x; };
  GraphBuilder model;
  const Value x = model.Input("x", DType::kFloat32, {"batch", "length"});
  model.Stage("count", [&] { ++firings; });
  model.Output("y", transposes
                        ? model.Transpose(x, {1, 0})
                        : model.Stage({.output_types = {{DType::kFloat32, {-1, -1}}}}, same, x));
  GraphBuilder b;
  b.Output(
      "y",
      b.Call(Must(model.Finish()), {b.Stage("late", same, b.Input("x", DType::kFloat32, {-1, -1}))},
             {"model",
              Batching{.max_rows = 2, .max_delay = kNever, .buckets = {transposes ? 2 : 4}}}));
  SeededEngine engine(1);
  const Executor executor = Must(engine->Prepare(Must(b.Finish())));
  std::array<Ending, 2> endings;
  executor.Submit({Make({1, 2}, {1, 2})}, endings[0].callback());
  executor.Submit({Make({1, 2}, {3, 4})}, endings[1].callback());
  engine.RunUntilIdle();
  CHECK_CLOSE(FirstOutput(endings[1].result), Make(transposes ? Shape{2, 1} : Shape{1, 2}, {3, 4}));
  CHECK(firings == 2);
}

TEST_CASE("a batch that would be past the limit on tensors is not made, and its calls run alone") {
  constexpr int64_t kLimit = 1 << 20;
  Encoder encoder;
  SeededEngine engine(1);
  const Executor executor = Must(engine->Prepare(encoder.Batched(
      {.max_rows = 2, .max_delay = kNever, .buckets = {kLimit}}, {.max_tensor_bytes = kLimit})));
  std::array<Ending, 2> endings;
  for (size_t i = 0; i < endings.size(); ++i)
    executor.Submit(InputsOf(Encoder::Call({1, 3}, i)), endings[i].callback());
  constexpr int64_t kPaddedMaskBytes = 2 * kLimit * sizeof(float);
  while (engine.Step()) REQUIRE(engine->counters().bytes_held < kPaddedMaskBytes);
  CHECK(encoder.TakeShapes() == "[1,3][1,3]");
  for (size_t i = 0; i < endings.size(); ++i)
    encoder.Check(endings[i].result, Encoder::Call({1, 3}, i));
}

TEST_CASE("a batched call may be made from the callback of a request that has expired") {
  Encoder encoder;
  std::optional<Promise<>> held;
  Engine engine({.threads = 1});
  const Executor fallback = Must(engine.Prepare(encoder.Batched({})));
  const Executor hold = Must(
      engine.Prepare(OneStage({}, [&](int, Promise<> promise) { held = std::move(promise); })));
  const Stream stream(hold, {.max_running = 1});
  stream.Submit({0}, nullptr);
  std::atomic<bool> answered = false;
  stream.Submit({0}, {.deadline = absl::Now() + absl::Milliseconds(20)}, [&](const auto&) {
    answered = fallback
                   .Run(InputsOf({Ints({1}).Reshaped({1, 1}).value(),
                                  *Tensor::Zeros(DType::kFloat32, {1, 1})}))
                   .ok();
  });
  CHECK(Eventually([&] { return answered.load(); }));
  stream.Close();
}

TEST_CASE("an input without a batch axis takes a constant, converted if need be") {
  GraphBuilder model;
  const Value x = model.Input("x", DType::kFloat32, {"n"});
  model.Output(
      "y", model.Mul(x, model.Cast(model.Input("scale", DType::kFloat16, {}), DType::kFloat32)));
  GraphBuilder b;
  b.Output("y",
           b.Call(Must(model.Finish()), {b.Input("x", DType::kFloat32, {"n"}), b.Constant(3.0f)},
                  {.batching = Batching()}));
  Engine engine;
  CHECK_CLOSE(FirstOutput(Must(engine.Prepare(Must(b.Finish()))).Run({Make({1}, {2})})),
              Make({1}, {6}));
}

}  // namespace
}  // namespace troupe::test
