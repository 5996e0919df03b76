#include "troupe/limits.h"

#include <algorithm>
#include <functional>

#include "test/executor/engines.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

// Its input, broadcast to the shape that a run gives, inside a branch.
Graph Spreading(const Limits& limits) {
  GraphBuilder b({.limits = limits});
  const Value x = b.Input("x", DType::kFloat32, {"n"});
  const Value shape = b.Input("shape", DType::kInt64, {"rank"});
  const auto spread = [&] { return std::vector<Value>{b.Op("Expand", {x, shape})}; };
  b.Output("y", b.If(b.Constant(Tensor::Scalar(true)), spread, spread));
  return Must(b.Finish());
}

TEST_CASE("a limit outside its range is refused") {
  const auto error = [](const Limits& limits) { return GraphBuilder({.limits = limits}).Finish(); };
  CHECK_ERROR(error({.max_rank = 17}), "max_rank", "0 to 16");
  CHECK_ERROR(error({.max_nodes = -1}), "max_nodes");
  CHECK_ERROR(error({.max_nesting = 33}), "max_nesting");
  CHECK_ERROR(error({.max_tensor_bytes = INT64_MAX}), "max_tensor_bytes");
  CHECK_ERROR(error({.max_folded_bytes = INT64_MAX}), "max_folded_bytes");
}

TEST_CASE("the limits on tensors can be lowered and raised") {
  const auto declare = [](const Dims& dims, const Limits& limits) {
    GraphBuilder b({.limits = limits});
    b.Input("x", DType::kFloat32, dims);
    return b.Finish();
  };
  CHECK_OK(declare(Dims(12, 1), {}));
  CHECK_ERROR(declare(Dims(13, 1), {}), "'x'", "max_rank");
  CHECK_OK(declare(Dims(16, 1), {.max_rank = 16}));
  CHECK_ERROR(declare({1, 1, 1}, {.max_rank = 2}), "max_rank");
  CHECK_ERROR(declare({1 << 30}, {}), "'x'", "max_tensor_bytes");
  CHECK_OK(declare({1 << 30}, {.max_tensor_bytes = int64_t{4} << 30}));
  CHECK_ERROR(declare({26}, {.max_tensor_bytes = 100}), "limit of 100 bytes");
}

TEST_CASE("tensors of the highest rank run") {
  GraphBuilder b({.limits = {.max_rank = 16}});
  Shape odd(16, 1);
  Shape even(16, 1);
  std::vector<int64_t> reversed;
  for (int axis = 0; axis < 16; ++axis) {
    (axis % 2 == 0 ? even : odd)[axis] = 2;
    reversed.push_back(15 - axis);
  }
  Random random(1);
  const Tensor x = random.Floats(odd);
  const Value sum = b.Add(b.Input("x", x.type()), b.Constant(random.Floats(even)));
  b.Output("y",
           b.Op("ReduceSum", {b.Transpose(sum, reversed), b.Ints({0, 2, 4, 6, 8, 10, 12, 14})}));
  CheckKernels(Must(b.Finish()), {x}, 1e-4);
}

TEST_CASE("nodes are counted once, wherever they are") {
  const auto build = [](int64_t max_nodes) {
    GraphBuilder b({.limits = {.max_nodes = max_nodes}});
    const Value x = b.Relu(b.Input("x", DType::kFloat32, {2}));
    // Each branch also has a node for its result.
    const auto branch = [&] { return std::vector{b.Relu(x)}; };
    b.Output("y", b.If(b.Input("flag", DType::kBool, {}), branch, branch));
    return b.Finish();
  };
  CHECK_ERROR(build(5), "(If)", "limit of 5 nodes");
  const Graph six = Must(build(6));

  GraphBuilder b({.limits = {.max_nodes = 11}});
  const Value x = b.Input("x", DType::kFloat32, {2});
  const Value flag = b.Input("flag", DType::kBool, {});
  b.Call(six, {x, flag});
  CHECK_OK(b.status());
  b.Call(six, {x, flag});
  CHECK_ERROR(b.status(), "max_nodes");
}

TEST_CASE("the limit on nesting can be raised") {
  const auto build = [](int depth) {
    GraphBuilder b({.limits = {.max_nesting = 32}});
    const Value x = b.Input("x", DType::kFloat32, {});
    const Value flag = b.Input("flag", DType::kBool, {});
    const std::function<std::vector<Value>(int)> nest = [&](int left) -> std::vector<Value> {
      if (left == 0) return {b.Add(x, x)};
      return {b.If(
          flag, [&] { return nest(left - 1); }, [&] { return std::vector{x}; })};
    };
    b.Output("y", nest(depth)[0]);
    return b.Finish();
  };
  CHECK_ERROR(build(33), "max_nesting");
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(build(32))));
  CHECK_CLOSE(Must(executor.Run({Tensor::Scalar(2.0f), Tensor::Scalar(true)}))[0], Make({}, {4}));
}

TEST_CASE("a request that passes its graph's limits fails alone") {
  const Graph graph = Spreading({.max_rank = 3, .max_tensor_bytes = 100});
  Engine engine;
  const Executor executor = Must(engine.Prepare(graph));
  const bool is_interpreted = GENERATE(false, true);
  const auto run = [&](int64_t n, std::vector<int64_t> shape) {
    const std::vector<Tensor> inputs = {Random(1).Floats({n}), Ints(std::move(shape))};
    return is_interpreted ? Interpret(graph, inputs).status()
                          : executor.Run(Inputs(inputs)).status();
  };
  CHECK_ERROR(run(26, {1}), "input 'x'", "max_tensor_bytes");
  CHECK_ERROR(run(5, {6, 5}), "(Expand)", "max_tensor_bytes");
  CHECK(absl::IsResourceExhausted(run(5, {6, 5})));
  CHECK_ERROR(run(5, {1, 1, 1, 5}), "(Expand)", "max_rank");
  CHECK_OK(run(5, {5, 5}));
}

TEST_CASE("the limits bind what stages allocate, and the graphs that a graph calls") {
  GraphBuilder b({.limits = {.max_tensor_bytes = 100}});
  const auto allocate = [](Context& context, int size) {
    return context.Allocate(DType::kUInt8, {size});
  };
  b.Output("bytes", b.Stage("allocate", allocate, b.Input<int>("size")));
  const Value shape = b.Input("shape", DType::kInt64, {1});
  b.Output("y", b.Call(Spreading({}), {b.Constant(Make({1}, {0})), shape}));
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  CHECK_OK(executor.Run({100, Ints({25})}));
  CHECK_ERROR(executor.Run({101, Ints({25})}), "'allocate'", "max_tensor_bytes");
  CHECK_ERROR(executor.Run({100, Ints({26})}), "(Expand)", "max_tensor_bytes");
}

TEST_CASE("a called graph's constants are held to the caller's limits") {
  GraphBuilder inner;
  inner.Output("y", inner.Relu(inner.Constant(Random(1).Floats({26}))));
  GraphBuilder b({.limits = {.max_tensor_bytes = 100}});
  b.Call(Must(inner.Finish()), {}, "inner");
  CHECK_ERROR(b.Finish(), "of 'inner'", "max_tensor_bytes");
}

TEST_CASE("a Map runs if its tensors are within the limit, at any concurrency") {
  GraphBuilder b({.limits = {.max_tensor_bytes = 100}});
  const auto relu = [&](Value item) { return b.Relu(item); };
  b.Output("y", b.Map(b.Input("x", DType::kFloat32, {"n"}), relu, {.max_concurrency = 0}));
  Engine engine;
  const Tensor x = Random(1).Floats({25}, 0, 1);
  CHECK_CLOSE(Must(Must(engine.Prepare(Must(b.Finish()))).Run({x}))[0], x);
}

TEST_CASE("a slice that ends past the largest int32 is not taken for the whole") {
  const auto optimized = [](int64_t end) {
    GraphBuilder b;
    const Value x = b.Relu(b.Input("x", DType::kUInt8, {"n"}));
    b.Output("y", b.Relu(b.Op("Slice", {x, b.Ints({0}), b.Ints({end})})));
    return OpNames(Optimized(Must(b.Finish())));
  };
  CHECK(optimized(3'000'000'000).find("Slice") != std::string::npos);
  CHECK(optimized(INT32_MAX).find("Slice") == std::string::npos);
  CHECK(optimized(INT64_MAX).find("Slice") == std::string::npos);
}

TEST_CASE("folding is bounded for each constant, and in sum") {
  const auto left_unfolded = [](int constants, int64_t max_folded_bytes) {
    GraphBuilder b({.limits = {.max_folded_bytes = max_folded_bytes}});
    const Value shape = b.Ints({1000});
    for (int i = 0; i < constants; ++i)
      b.Output(Cat("y", i), b.Op("Expand", {b.Constant(static_cast<float>(i)), shape}));
    return std::ranges::count(Optimized(Must(b.Finish())).nodes, "Expand", &Node::op_name);
  };
  CHECK(left_unfolded(1, 4000) == 0);
  CHECK(left_unfolded(1, 3999) == 1);
  CHECK(left_unfolded(1000, 4000) > 500);
}

TEST_CASE("a node with hours of work on small constants is left to the runs") {
  const auto is_folded = [](std::string_view op, const std::vector<Shape>& shapes,
                            const Attributes& attributes = {}) {
    GraphBuilder b;
    std::vector<Value> operands;
    operands.reserve(shapes.size());
    for (const Shape& shape : shapes)
      operands.push_back(b.Constant(Must(Tensor::Zeros(DType::kFloat32, shape))));
    b.Output("y", b.Op(op, operands, attributes));
    return Optimized(Must(b.Finish())).nodes.empty();
  };
  CHECK(is_folded("MatMul", {{64, 64}, {64, 64}}));
  CHECK(!is_folded("Conv", {{1, 1 << 21, 1}, {1, 1 << 20, 1}}));
  CHECK(!is_folded("MaxPool", {{1, 1 << 21, 1}}, {{"window", {1 << 20}}}));
  CHECK(!is_folded("Lrn", {{1 << 21}}, {{"size", 1 << 21}}));
  CHECK(!is_folded("NonMaxSuppression", {{1, 8, 4}, {1, 1, 8}}));
}

TEST_CASE("a padded copy is held to the limit on tensors") {
  GraphBuilder b({.limits = {.max_tensor_bytes = 100 << 20}});
  const Value x = b.Input("x", DType::kFloat32, {1, 1, 1, 1});
  const Tensor one = Make({1, 1, 1, 1}, {1});
  const Attribute::Ints pads = {0, 0, 1 << 16, 1 << 16};
  b.Output("y", b.Op("Conv", {x, b.Constant(one)}, {{"strides", {4096, 4096}}, {"pads", pads}}));
  Engine engine;
  CHECK_ERROR(Must(engine.Prepare(Must(b.Finish()))).Run({one}), "scratch", "max_tensor_bytes");
}

}  // namespace
}  // namespace troupe::test
