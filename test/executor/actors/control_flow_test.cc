#include "absl/time/clock.h"
#include "test/executor/engines.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

// On the interpreter, on threads and on a seeded schedule.
void CheckEverywhere(const Graph& graph, const std::vector<Tensor>& inputs,
                     const std::vector<Tensor>& expected) {
  Engine threaded;
  SeededEngine seeded(1, {.threads = 1});
  const std::vector<Tensor> interpreted = Must(Interpret(graph, inputs));
  for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(interpreted.at(i), expected[i]);
  for (const Executor& executor : {Must(threaded.Prepare(graph)), Must(seeded->Prepare(graph))}) {
    for (int run = 0; run < 2; ++run) {
      const Outputs outputs = Must(executor.Run(Inputs(absl::MakeConstSpan(inputs))));
      for (size_t i = 0; i < expected.size(); ++i) CHECK_CLOSE(outputs[i], expected[i]);
    }
  }
}

TEST_CASE("If runs one branch, with captured values, and its shape may depend on which") {
  std::atomic<int> else_firings = 0;
  GraphBuilder b;
  const Value condition = b.Input("condition", DType::kBool, {});
  const Value x = b.Op("Neg", {b.Input("x", DType::kFloat32, {"n"})});
  const Value ten = b.Constant(10.0f);
  const Value y = b.If(
      condition,
      [&] {
        return std::vector{b.Mul(b.Concat({x, x}, 0), ten)};
      },
      [&] {
        b.Stage("count", [&] { ++else_firings; });
        return std::vector{x};
      });
  b.Output("y", b.Op("Abs", {y}));
  const Graph graph = Must(b.Finish());
  CheckEverywhere(graph, {Tensor::Scalar(true), Make({1}, {2})}, {Make({2}, {20, 20})});
  CHECK(else_firings == 0);
  CheckEverywhere(graph, {Tensor::Scalar(false), Make({1}, {2})}, {Make({1}, {2})});
  CHECK(else_firings == 5);
}

TEST_CASE("While and If nest: the Collatz sequence, in a tensor that grows") {
  GraphBuilder b;
  const Value start = b.Input("start", DType::kInt64, {1});
  const Value one = b.Ints({1});
  const Values end = b.While(
      {start, start},
      [&](const Values& state) {
        return b.Op("Greater", {state[0], one});
      },
      [&](const Values& state) {
        const Value n = state[0];
        const Value next = b.If(
            b.Op("Equal", {b.Op("Mod", {n, b.Ints({2})}), one}),
            [&] { return std::vector{b.Add(b.Mul(n, b.Ints({3})), one)}; },
            [&] { return std::vector{b.Div(n, b.Ints({2}))}; });
        return std::vector{next, b.Concat({state[1], next}, 0)};
      });
  b.Output("sequence", end[1]);
  const Graph graph = Must(b.Finish());
  CheckEverywhere(graph, {Ints({6})}, {Ints({6, 3, 10, 5, 16, 8, 4, 2, 1})});
  CheckEverywhere(graph, {Ints({1})}, {Ints({1})});
}

TEST_CASE("Loop counts its trips and stacks what it scans") {
  GraphBuilder body;
  const Value iteration = body.Input("iteration", DType::kInt64, {});
  body.Output("go on", body.Input("condition", DType::kBool, {}));
  body.Output("square", body.Mul(iteration, iteration));
  GraphBuilder b;
  b.Output("squares",
           b.Op("Loop", {b.Input("trips", DType::kInt64, {})}, {{"body", Must(body.Finish())}}));
  const Graph graph = Must(b.Finish());
  CheckEverywhere(graph, {Tensor::Scalar<int64_t>(4)}, {Ints({0, 1, 4, 9})});
  CheckEverywhere(graph, {Tensor::Scalar<int64_t>(-1)}, {Ints({})});
}

TEST_CASE("a branch that is wrong for these shapes fails only a run that takes it") {
  GraphBuilder b;
  const Value condition = b.Input("condition", DType::kBool, {});
  const Value x = b.Input("x", DType::kFloat32, {Dim()});
  const auto to_pair = [&] {
    b.NameNodes("pair");
    return std::vector{b.Reshape(x, {2, 1})};
  };
  b.Output("y", b.If(condition, to_pair, [&] { return std::vector{x}; }));
  GraphBuilder outer;
  const Value given = outer.Input("condition", DType::kBool, {});
  const Dim size = GENERATE(Dim(3), Dim("n"));
  outer.Output("y",
               outer.Call(Must(b.Finish()), {given, outer.Input("x", DType::kFloat32, {size})}));
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(outer.Finish())));
  const Tensor three = Make({3}, {1, 2, 3});
  CHECK_ERROR(executor.Run({Tensor::Scalar(true), three}), "(If)", "'call#0/pair'");
  CHECK_CLOSE(Must(executor.Run({Tensor::Scalar(false), three}))[0], three);
}

TEST_CASE("a branch may call a graph of narrower types, and wait for a stage outside") {
  GraphBuilder pair;
  pair.Output("y", pair.Relu(pair.Input("x", DType::kFloat32, {2})));
  const Graph model = Must(pair.Finish());
  GraphBuilder b;
  const Value condition = b.Input("condition", DType::kBool, {});
  const Value x = b.Input("x", DType::kFloat32, {"n"});
  const Value outside = b.Stage("outside", [] {});
  const auto otherwise = [&] {
    b.Stage({.after = {outside}}, [] {});
    return std::vector{x};
  };
  b.Output("y", b.If(
                    condition, [&] { return std::vector<Value>{b.Call(model, {x})}; }, otherwise));
  CheckEverywhere(Must(b.Finish()), {Tensor::Scalar(false), Make({3}, {1, 2, 3})},
                  {Make({3}, {1, 2, 3})});
}

TEST_CASE("names of dimensions in a subgraph do not collide with a caller's") {
  GraphBuilder inner;
  const Value x = inner.Input("x", DType::kFloat32, {"p", "q"});
  const Value shape = inner.Op("Shape", {inner.Input("y", DType::kFloat32, {"a", "b"})});
  const auto reshape = [&] { return std::vector<Value>{inner.Op("Reshape", {x, shape})}; };
  inner.Output("z", inner.If(inner.Input("c", DType::kBool, {}), reshape, reshape));
  GraphBuilder b;
  const Value first = b.Input("x", DType::kFloat32, {"a", "b"});
  const Value second = b.Input("y", DType::kFloat32, {"b", "a"});
  b.Output("z", b.Call(Must(inner.Finish()), {first, second, b.Input("c", DType::kBool, {})}));
  const Tensor tall = Make({2, 1}, {1, 2});
  const Tensor wide = Make({1, 2}, {1, 2});
  CheckEverywhere(Must(b.Finish()), {tall, wide, Tensor::Scalar(true)}, {wide});
}

TEST_CASE("a deadline stops an endless loop, and an urgent request gets past it on one thread") {
  GraphBuilder b;
  b.Output("y",
           b.While(
               {b.Constant(0.0f)}, [&](const Values&) { return b.Constant(Tensor::Scalar(true)); },
               [&](const Values& state) { return std::vector{b.Relu(state)}; }));
  Engine engine({.threads = 1});
  const Executor endless = Must(engine.Prepare(Must(b.Finish())));
  CHECK_ERROR(endless.Run({}, {.deadline = absl::Now() + absl::Milliseconds(5)}),
              "DEADLINE_EXCEEDED");
  const Request request = endless.Submit({}, nullptr);
  CHECK(IntOf(Must(engine.Prepare(OneStage({}, [](int x) {
                return x;
              }))).Run({3}, {.priority = 1})) == 3);
  CHECK_FALSE(request.done());
}

TEST_CASE("mistakes in control flow are errors of the builder") {
  GraphBuilder b;
  const Value yes = b.Constant(Tensor::Scalar(true));
  const Value x = b.Input("x", DType::kFloat32, {});
  const auto just_x = [&] { return std::vector{x}; };
  SECTION("branches that disagree") {
    b.If(yes, just_x, [&] { return std::vector{b.Ints({1})}; });
    CHECK_ERROR(b.Finish(), "(If)", "branches differ");
  }
  SECTION("a condition that is not a bool") {
    b.If(x, just_x, just_x);
    CHECK_ERROR(b.Finish(), "one bool");
  }
  SECTION("a branch's value used outside") {
    Value inner;
    b.If(yes, just_x, [&] { return std::vector{inner = b.Relu(x)}; });
    b.Output("y", inner);
    CHECK_ERROR(b.Finish(), "no producer");
  }
  SECTION("nesting past the limit") {
    std::function<Value(int)> nest = [&](int depth) -> Value {
      return depth == 0 ? x : b.If(yes, just_x, [&] { return std::vector{nest(depth - 1)}; });
    };
    nest(17);
    CHECK_ERROR(b.Finish(), "nested past the limit");
  }
}

}  // namespace
}  // namespace troupe::test
