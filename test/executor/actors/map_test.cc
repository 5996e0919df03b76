#include <numeric>

#include "absl/time/clock.h"
#include "test/executor/engines.h"
#include "troupe/interpreter.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

// On the interpreter, on threads and on seeded schedules, twice each.
void RunEverywhere(const Graph& graph, const std::function<Inputs()>& inputs,
                   const std::function<void(absl::StatusOr<Outputs>)>& check) {
  check(Interpreter(graph).Run(inputs()));
  Engine threaded({.threads = 3});
  SeededEngine first(1);
  SeededEngine second(2, {.threads = 1});
  for (Engine* engine : {&threaded, first.operator->(), second.operator->()}) {
    const Executor executor = Must(engine->Prepare(graph));
    for (int run = 0; run < 2; ++run) check(executor.Run(inputs()));
  }
}

std::vector<int> Counting(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST_CASE("Map runs on each row, in order, and no rows is an empty success") {
  GraphBuilder b;
  const Value rows = b.Input("rows", DType::kFloat32, {"n", "m"});
  const Value offset = b.Op("Neg", {b.Input("offset", DType::kFloat32, {})});
  // Through a stage, so that no shape is known until Map fires.
  const Value late = b.Stage(
      {.output_types = {{DType::kFloat32, {-1, -1}}}}, [](Tensor x) { return x; }, rows);
  for (const Value items : {rows, late}) {
    const Values mapped =
        b.Map(items,
              [&](Value row) {
                return std::vector{b.Add(b.Concat({row, row}, 0), offset), b.Mean(row, 0)};
              },
              {.max_concurrency = 3});
    b.Output(items == rows ? "twice" : "late twice", b.Relu(mapped[0]));
    b.Output(items == rows ? "mean" : "late mean", mapped[1]);
  }
  const Graph graph = Must(b.Finish());
  for (const int64_t count : {0, 1, 2, 40}) {
    std::vector<float> x;
    std::vector<float> twice;
    std::vector<float> mean;
    for (int i = 0; i < count; ++i) {
      x.insert(x.end(), {i + 1.0f, i + 3.0f});
      twice.insert(twice.end(), {i + 0.0f, i + 2.0f, i + 0.0f, i + 2.0f});
      mean.push_back(i + 2.0f);
    }
    RunEverywhere(
        graph,
        [&] {
          return Inputs{Make({count, 2}, x), Tensor::Scalar(1.0f)};
        },
        [&](absl::StatusOr<Outputs> result) {
          const Outputs outputs = Must(std::move(result));
          for (const size_t first : {0, 2}) {
            CHECK_CLOSE(outputs[first], Make({count, 4}, twice));
            CHECK_CLOSE(outputs[first + 1], Make({count}, mean));
          }
        });
  }
}

TEST_CASE("Maps nest, over vectors of move-only values, and read outer values in place") {
  using Box = std::unique_ptr<int>;
  GraphBuilder b;
  const Value counts = b.Input<std::vector<int>>("counts");
  const Value base = b.Input<Box>("base");
  const Value yes = b.Input("yes", DType::kBool, {});
  const Values sums =
      b.Map<std::vector<int>, std::vector<std::vector<Box>>>(counts, [&](Value count) {
        const Value boxes = b.Stage(
            "boxes",
            [](int n) {
              std::vector<Box> made(n);
              for (int i = 0; i < n; ++i) made[i] = std::make_unique<int>(i);
              return made;
            },
            count);
        const Value added = b.Map<std::vector<Box>, std::vector<Box>>(boxes, [&](Value box) {
          return b.Stage(
              "add", [](Box own, const Box& outer) { return *own += *outer, std::move(own); }, box,
              base);
        });
        const auto read = [&] {
          return std::vector<Value>{b.Stage(
              {.output_types = {{DType::kInt32, {}}}},
              [](const Box& outer) { return Tensor::Scalar(*outer); }, base)};
        };
        return std::vector<Value>{added, b.If(yes, read, read)};
      });
  b.Output("boxes", sums[0]);
  b.Output("bases", sums[1]);
  RunEverywhere(
      Must(b.Finish()),
      [] {
        return Inputs{std::vector{2, 0, 3}, std::make_unique<int>(10), Tensor::Scalar(true)};
      },
      [](absl::StatusOr<Outputs> result) {
        Outputs outputs = Must(std::move(result));
        std::string text;
        for (const std::vector<Box>& boxes : *outputs.Get<std::vector<std::vector<Box>>>(0)) {
          for (const Box& box : boxes) text += Cat(*box, " ");
          text += "|";
        }
        CHECK(text == "10 11 ||10 11 12 |");
        CHECK_CLOSE(outputs[1], Make<int32_t>({3}, {10, 10, 10}));
      });
}

TEST_CASE("Map passes tensors of different shapes in vectors, and refuses to stack them") {
  GraphBuilder model;
  model.Output("y", model.Relu(model.Input("x", DType::kFloat32, {"n"})));
  const Graph relu = Must(model.Finish());
  const auto ragged = [] { return Inputs{std::vector{Make({1}, {-1}), Make({2}, {2, -3})}}; };

  GraphBuilder b;
  b.Output("y", b.Map<std::vector<Tensor>, std::vector<Tensor>>(
                    b.Input<std::vector<Tensor>>("x"), [&](Value x) { return b.Call(relu, {x}); }));
  RunEverywhere(Must(b.Finish()), ragged, [](absl::StatusOr<Outputs> result) {
    CHECK_CLOSE(Must(std::move(result)).Get<std::vector<Tensor>>(0)->at(1), Make({2}, {2, 0}));
  });
  b = GraphBuilder();
  b.Output("y", b.Map<std::vector<Tensor>>(b.Input<std::vector<Tensor>>("x"),
                                           [&](Value x) { return b.Call(relu, {x}); },
                                           {.name = "each"}));
  RunEverywhere(Must(b.Finish()), ragged, [](const absl::StatusOr<Outputs>& result) {
    CHECK_ERROR(result, "'each'", "float32[1] for item 0", "float32[2] for item 1");
  });
}

TEST_CASE("Map keeps to its width, and a stop ends it without its remaining items") {
  std::vector<Promise<int>> promises;
  GraphBuilder b;
  b.Output("y",
           b.Map<std::vector<int>, std::vector<int>>(
               b.Input<std::vector<int>>("x"),
               [&](Value x) {
                 return b.Stage(
                     "wait",
                     [&](int, Promise<int> promise) { promises.push_back(std::move(promise)); }, x);
               },
               {.max_concurrency = 4}));
  SeededEngine engine(GENERATE(1, 2, 3));
  const Executor executor = Must(engine->Prepare(Must(b.Finish())));
  for (const bool fails : {false, true}) {
    Ending ending;
    promises.clear();
    const Request request = executor.Submit({Counting(100)}, ending.callback());
    engine.RunUntilIdle();
    REQUIRE(promises.size() == 4);
    promises[2].Set(0);
    engine.RunUntilIdle();
    REQUIRE(promises.size() == 5);
    fails ? promises[0].Set(absl::NotFoundError("gone")) : request.Cancel();
    engine.RunUntilIdle();
    CHECK(promises.size() == 5);
    CHECK(ending.calls == 1);
    CHECK_ERROR(ending.result, fails ? "'wait': gone" : "cancelled");
  }
}

TEST_CASE("Map's items run at the same time") {
  Occupancy occupancy;
  GraphBuilder b;
  b.Output("done", b.Map<std::vector<int>>(b.Input<std::vector<int>>("x"), [&](Value x) {
    return b.Stage(
        "meet",
        [&](int) {
          occupancy.Enter();
          Eventually([&] { return occupancy.peak() == 2; });
          occupancy.Leave();
        },
        x);
  }));
  Engine engine({.threads = 2});
  CHECK_OK(Must(engine.Prepare(Must(b.Finish()))).Run({Counting(6)}));
  CHECK(occupancy.peak() == 2);
}

TEST_CASE("a wrong Map is refused by name") {
  const auto error = [](const std::function<void(GraphBuilder&, Value, Value)>& build) {
    GraphBuilder b;
    build(b, b.Input("rows", DType::kFloat32, {"n"}), b.Input<std::vector<int>>("list"));
    return b.Finish().status();
  };
  const auto same = [](Value item) { return item; };
  CHECK_ERROR(error([&](GraphBuilder& b, Value rows, Value) {
                b.Map(rows, [&](Value row) {
                  return b.Stage(
                      {.output_types = {TensorType(DType::kFloat32)}}, [](Tensor x) { return x; },
                      row);
                });
              }),
              "result 0", "rank");
  CHECK_ERROR(error([&](auto& b, Value, Value list) { b.Map(list, same, {.name = "m"}); }), "'m'",
              "template argument");
  CHECK_ERROR(error([&](auto& b, Value, Value) { b.Map(b.Constant(1.0f), same); }), "no rows");
  CHECK_ERROR(
      error([&](auto& b, Value rows, Value) { b.Map(rows, same, {.max_concurrency = -1}); }),
      "max_concurrency");
  CHECK_ERROR(
      error([&](GraphBuilder& b, Value, Value list) { b.Map<std::vector<int>>(list, same); }),
      "result 0", "std::vector");
  CHECK_ERROR(error([&](GraphBuilder& b, Value rows, Value) {
                b.Map<Tensor, std::vector<int>>(rows, same);
              }),
              "result 0", "int");
  CHECK_ERROR(error([&](GraphBuilder& b, Value rows, Value list) {
                b.Map(rows, [&](Value) {
                  return b.Stage(
                      "take", [](std::vector<int>&&) {}, list);
                });
              }),
              "'list'", "from outside");
  CHECK_ERROR(error([&](GraphBuilder& b, Value rows, Value) {
                Value escaped;
                b.Map(rows, [&](Value row) { return escaped = row; });
                b.Output("y", escaped);
              }),
              "no producer");
}

TEST_CASE("no constant reaches the caller through a Map, a loop or a stage") {
  GraphBuilder b;
  const Value constant = b.Constant(Make({1, 1}, {7}));
  const Value never = b.Input("never", DType::kBool, {});
  b.Output("stage", b.Stage(
                        "same", [](const Tensor& x) { return x; }, constant));
  b.Output("loop", b.While(
                       {constant}, [&](const Values&) { return never; },
                       [&](const Values& s) { return std::vector{b.Relu(s)}; }));
  b.Output("map", b.Map<Tensor, std::vector<Tensor>>(constant, [](Value row) { return row; }));
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  for (int run = 0; run < 2; ++run) {
    Outputs outputs = Must(executor.Run({Tensor::Scalar(false)}));
    for (Tensor tensor : {outputs[0], outputs[1], outputs.Get<std::vector<Tensor>>(2)->at(0)})
      CHECK(std::exchange(*tensor.mutable_data<float>(), 0) == 7);
  }
}

TEST_CASE("a stream's requests pass a serial stage within a Map in order") {
  for (int seed = 0; seed < 20; ++seed) {
    std::vector<int> seen;
    GraphBuilder b;
    b.Output("done", b.Map<std::vector<int>>(b.Input<std::vector<int>>("x"), [&](Value x) {
      return b.Stage(
          {.max_concurrency = 1}, [&](int frame) { seen.push_back(frame); }, x);
    }));
    SeededEngine engine(seed);
    const Stream stream(Must(engine->Prepare(Must(b.Finish()))), {.max_running = 3});
    for (int frame = 0; frame < 3; ++frame) stream.Submit({std::vector{frame, frame}}, nullptr);
    engine.RunUntilIdle();
    CHECK(seen == std::vector{0, 0, 1, 1, 2, 2});
  }
}

}  // namespace
}  // namespace troupe::test
