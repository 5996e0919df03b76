// Reading a tensor's elements as the wrong type.
#include <cstdint>

#include "test/executor/engines.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

TEST_CASE("Read gives the elements, or an error that names both types") {
  CHECK(Must(Ints({4, 5}).Read<int64_t>())[1] == 5);
  CHECK_ERROR(Ints({4, 5}).Read<int>(), "int64", "int32");
}

TEST_CASE("a stage that reads a tensor as the wrong type fails its request") {
  Tensor ids = Ints({4, 5});
  const Graph graphs[] = {
      OneStage({"sum"}, [&](int) { return static_cast<int>(ids.values<int>().size()); }),
      OneStage({"sum"},
               [&](int, Promise<int> promise) { promise.Set(ids.mutable_values<int>().size()); }),
      OneStage({"sum"}, [&](Context& context, int) {
        context.ParallelFor(64, 1e6, [&](int64_t begin, int64_t end) {
          if (begin <= 63 && end > 63) ids.values<int>();
        });
        return 0;
      })};
  Engine engine({.threads = 2});
  for (const Graph& graph : graphs)
    CHECK_ERROR(Must(engine.Prepare(graph)).Run({0}), "'sum'", "int64 was read as int32");
}

TEST_CASE("so does a custom operator") {
  CustomOp op;
  op.infer = [](const Attributes&, auto operands) {
    return CustomOp::Inferred{{operands[0].type}};
  };
  op.run = [](KernelContext& context) {
    for (float& y : context.output(0).mutable_values<float>()) y = 0;
    return absl::OkStatus();
  };
  GraphBuilder b({.custom_ops = OpRegistry().Add("Clear", op)});
  b.Output("y", b.Op("Clear", {b.Input("x", DType::kInt64, {1})}));
  const Graph graph = Must(b.Finish());
  Engine engine({.threads = 1});
  CHECK_ERROR(Must(engine.Prepare(graph)).Run({Ints({1})}), "Clear", "int64 was read as float32");
  CHECK_ERROR(Interpret(graph, {Ints({1})}), "Clear", "int64 was read as float32");
}

TEST_CASE("a stage is blamed neither for the engine's reading nor for another stage's") {
  Engine engine({.threads = 1});
  GraphBuilder b;
  b.Output("y", b.Op("Neg", {b.Input("x", DType::kInt64, {1})}));
  const Graph negate = Must(b.Finish());
  const Graph wrong = OneStage({}, [](int) { return Ints({1}).values<int>().size(); });
  const Graph outer = OneStage({}, [&](int) {
    const bool negated = engine.Prepare(negate)->Run({Ints({1})}).ok();
    return negated && !engine.Prepare(wrong)->Run({0}).ok() ? 1 : 0;
  });
  CHECK(IntOf(Must(engine.Prepare(outer)).Run({0})) == 1);
}

}  // namespace
}  // namespace troupe::test
