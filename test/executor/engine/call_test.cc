// Edges between called graphs, and what calls share.
#include <cmath>
#include <set>
#include <string>

#include "graph/base/dtype.h"
#include "test/executor/engines.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

TensorType EdgeType(DType dtype, float scale = 0, int32_t zero_point = 0) {
  TensorType type(dtype, {"n"});
  if (scale != 0) type.quantization = {{scale}, {zero_point}};
  return type;
}

// Gives what it takes, and so adds no node to its caller.
Graph ModelTaking(const TensorType& type) {
  GraphBuilder b;
  b.Output("y", b.Input("x", type));
  return Must(b.Finish());
}

Tensor OverEdge(const Tensor& x, const TensorType& from, const TensorType& to) {
  GraphBuilder b;
  b.Output("y", b.Call(ModelTaking(to), {b.Input("x", from)}));
  const Graph graph = Must(b.Finish());
  CHECK(ToString(graph.inputs()[0].type) == ToString(from));
  CHECK(ToString(graph.outputs()[0].type) == ToString(to));
  Engine engine({.threads = 1});
  const Tensor y = Must(Must(engine.Prepare(graph)).Run({x}))[0];
  CHECK_CLOSE(y, Must(Interpret(graph, {x}))[0]);
  return y;
}

TEST_CASE("an edge converts between any two floating-point or quantised types") {
  const Tensor reals = Make({3}, {-3, 0, 7});
  const std::pair<TensorType, Tensor> forms[] = {
      {EdgeType(DType::kFloat32), reals},
      {EdgeType(DType::kFloat16), Eval("Cast", {reals}, {{"to", DType::kFloat16}})},
      {EdgeType(DType::kUInt8, 0.5, 128), Make<uint8_t>({3}, {122, 128, 142})},
      {EdgeType(DType::kInt8, 0.25, -1), Make<int8_t>({3}, {-13, -1, 27})},
      {EdgeType(DType::kInt8, 1, -1), Make<int8_t>({3}, {-4, -1, 6})},
      {EdgeType(DType::kInt8, 1, 5), Make<int8_t>({3}, {2, 5, 12})},
      {EdgeType(DType::kInt16, 0.125), Make<int16_t>({3}, {-24, 0, 56})}};
  for (const auto& [from, x] : forms) {
    for (const auto& [to, y] : forms) CHECK_CLOSE(OverEdge(x, from, to), y);
  }
  CHECK_CLOSE(OverEdge(Make({4}, {1, -5, 1e9, NAN}), forms[0].first, EdgeType(DType::kInt8, 2)),
              Make<int8_t>({4}, {1, -3, 127, 0}));
}

TEST_CASE("plain integers cross an edge as they are stored") {
  const Tensor bytes = Make<uint8_t>({2}, {3, 200});
  const TensorType plain = EdgeType(DType::kUInt8);
  const TensorType quantized = EdgeType(DType::kUInt8, 0.5, 9);
  CHECK_CLOSE(OverEdge(bytes, plain, quantized), bytes);
  CHECK_CLOSE(OverEdge(bytes, quantized, plain), bytes);
}

TEST_CASE("a conversion is made once for all who want its result") {
  GraphBuilder b;
  const Value x = b.Input("x", EdgeType(DType::kUInt8, 1));
  const auto as = [&](const TensorType& type) -> Value { return b.Call(ModelTaking(type), {x}); };
  SECTION("in one graph") {
    for (int reader = 0; reader < 3; ++reader) {
      as(EdgeType(DType::kInt8, 2));
      as(EdgeType(DType::kFloat32));
      as(EdgeType(DType::kInt8, 3));
      CHECK(as(EdgeType(DType::kUInt8, 1)) == x);
    }
    CHECK(OpNames(GraphAccess::Ir(Must(b.Finish()))) == "Dequantize Quantize Quantize");
  }
  SECTION("but one inside a branch serves only that branch") {
    const auto branch = [&] { return std::vector{as(EdgeType(DType::kFloat32))}; };
    const Value chosen = b.If(b.Constant(Tensor::Scalar(false)), branch, branch);
    b.Output("y", b.Add(chosen, as(EdgeType(DType::kFloat32))));
    CHECK_CLOSE(Must(Interpret(Must(b.Finish()), {Make<uint8_t>({1}, {4})}))[0], Make({1}, {8}));
  }
}

TEST_CASE("ends that cannot agree are refused, and both are named") {
  const auto connect = [](const TensorType& from, const TensorType& to) {
    GraphBuilder b;
    b.Call(ModelTaking(to), {b.Input("source", from)}, "sink");
    return b.Finish();
  };
  const TensorType floats = EdgeType(DType::kFloat32);
  CHECK_ERROR(connect(EdgeType(DType::kUInt8), floats), "input 'x' of 'sink'", "float32[n]",
              "'source' is uint8[n]", "without a scale");
  CHECK_ERROR(connect(floats, EdgeType(DType::kInt8)), "'sink'", "'source'", "without a scale");
  CHECK_ERROR(connect(EdgeType(DType::kString), floats), "'sink'", "'source' is string[n]");
  CHECK_ERROR(connect({DType::kFloat16, {2}}, {DType::kFloat32, {3}}), "'sink'", "float32[3]",
              "'source' is float16[2]");
}

TEST_CASE("errors and traces keep the name of a call, in subgraphs too") {
  GraphBuilder inner;
  const Value index = inner.Input("index", DType::kInt64, {1});
  const Value table = inner.Input("table", DType::kFloat32, {2});
  const Value wanted = inner.Input("wanted", DType::kBool, {});
  inner.NameNodes("choice");
  const auto lookup = [&] {
    inner.NameNodes("lookup");
    return std::vector<Value>{inner.Op("Gather", {table, index})};
  };
  inner.Output("y", inner.If(wanted, lookup, lookup));

  GraphBuilder b;
  const std::vector arguments = {b.Input("index", DType::kInt64, {1}),
                                 b.Input("table", DType::kFloat16, {2}),
                                 b.Input("wanted", DType::kBool, {})};
  b.Output("y", b.Call(Must(inner.Finish()), arguments, "net"));
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  const Tensor halves = Must(Tensor::Zeros(DType::kFloat16, {2}));
  const Trace trace;
  CHECK_OK(executor.Run({Ints({1}), halves, Tensor::Scalar(true)}, {.trace = trace}));
  std::set<std::string> names;
  for (const Trace::NodeTotal& node : trace.Totals()) names.insert(node.name);
  CHECK(names.contains("net/table"));
  CHECK(names.contains("net/lookup"));
  for (const std::string& name : names) CHECK(name.starts_with("net/"));
  CHECK_ERROR(executor.Run({Ints({2}), halves, Tensor::Scalar(true)}), "'net/lookup'");
}

TEST_CASE("all readers of an edge see the same memory") {
  GraphBuilder inner;
  const auto address = [](const Tensor& tensor) { return tensor.data(); };
  inner.Output("at", inner.Stage("address", address, inner.Input("x", EdgeType(DType::kFloat32))));
  const Graph reader = Must(inner.Finish());

  GraphBuilder b;
  const Value x = b.Input("x", EdgeType(DType::kFloat32));
  const Value computed = b.Relu(x);
  const Value halves = b.Cast(x, DType::kFloat16);
  int count = 0;
  for (const Value edge : {x, computed, computed, halves, halves}) {
    b.Output(Cat(count++), b.Call(reader, {edge}));
  }
  b.Output("computed", computed);
  Engine engine({.threads = 2});
  const Tensor input = Random(1).Floats({1000});
  Outputs outputs = Must(Must(engine.Prepare(Must(b.Finish()))).Run({input}));
  const auto seen = [&](int index) { return *outputs.Get<const void*>(index); };
  CHECK(seen(0) == input.data());
  CHECK(seen(1) == outputs[5].data());
  CHECK(seen(2) == outputs[5].data());
  CHECK(seen(3) == seen(4));
}

TEST_CASE("stages that pass tensors to and from a model copy nothing") {
  GraphBuilder inner;
  inner.Output("y", inner.Op("Neg", {inner.Input("x", DType::kFloat32, {1000})}));
  const auto pass_on = [](Tensor tensor) { return tensor; };
  GraphBuilder b;
  const Value before = b.Stage("before", pass_on, b.Input("x", DType::kFloat32, {1000}));
  b.Output("y", b.Stage("after", pass_on, b.Call(Must(inner.Finish()), {before})));
  Engine engine({.threads = 1});
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));

  const void* read = nullptr;
  const void* written = nullptr;
  const auto watch = [&](const KernelEvent& event) {
    if (event.op == "Stage") return absl::OkStatus();
    read = event.inputs[0]->tensor().data();
    written = event.outputs[0].tensor().data();
    return absl::OkStatus();
  };
  const Tensor owned = Random(1).Floats({1000});
  for (const Tensor& input : {owned, Tensor::Wrap({1000}, owned.data<float>())}) {
    const Tensor output = Must(executor.Run({input}, {.after_kernel = watch}))[0];
    CHECK(read == input.data());
    CHECK(written == output.data());
  }
}

TEST_CASE("a model that is called twice, and by several graphs, has one copy of its weights") {
  constexpr int64_t kWidth = 256;
  const DType stored = GENERATE(DType::kFloat32, DType::kFloat16, DType::kInt8, DType::kInt16);
  GraphBuilder inner;
  TensorType type(stored);
  if (IsInteger(stored)) type.quantization = {{0.01f}, {0}};
  const Value weights = inner.Declare("weights", type);
  inner.SetConstant(weights, Random(1).Values(stored, {kWidth, kWidth}, -9, 9));
  const Value x = inner.Input("x", DType::kFloat32, {2, kWidth});
  inner.Output("y", inner.MatMul(x, inner.Cast(weights, DType::kFloat32)));
  const Graph model = Must(inner.Finish());

  GraphBuilder b;
  b.Output("y", b.Call(model, b.Call(model, {b.Input("x", DType::kFloat16, {2, kWidth})})));
  Engine engine({.threads = 1});
  const Executor alone = Must(engine.Prepare(model));
  const int64_t one_copy = engine.counters().bytes_held;
  CHECK(one_copy >= kWidth * kWidth);
  const Executor twice = Must(engine.Prepare(Must(b.Finish())));
  CHECK(engine.counters().bytes_held - one_copy < kWidth * kWidth / 2);
}

TEST_CASE(
    "a model that a stage gives its shapes is planned whole, and no other becomes a subgraph") {
  GraphBuilder model;
  Value y = model.Input("x", DType::kFloat32, {"n"});
  for (int i = 0; i < 5; ++i) y = model.Op("Neg", {y});
  model.Output("y", model.Mul(y, model.Input("factor", DType::kFloat32, {})));
  const Graph negation = Must(model.Finish());
  const auto same = [](const Tensor& x) { return x; };
  Engine engine;
  for (const Dim& declared : {Dim(), Dim("other"), Dim("size")}) {
    GraphBuilder b;
    const Value x = b.Stage({.output_types = {{DType::kFloat32, {declared}}}}, same,
                            b.Input("x", DType::kFloat32, {"size"}));
    b.Output("y", b.Call(negation, {x, b.Constant(2.0f)}, "model"));
    const Graph graph = Must(b.Finish());
    CHECK(GraphAccess::Ir(graph).nesting == (declared == Dim("size") ? 0 : 1));
    const Executor executor = Must(engine.Prepare(graph));
    CHECK_CLOSE(FirstOutput(executor.Run({Make({1}, {1})})), Make({1}, {-2}));
    CHECK_CLOSE(FirstOutput(executor.Run({Make({2}, {3, 4})})), Make({2}, {-6, -8}));
    CHECK_CLOSE(Must(Interpret(graph, {Make({1}, {1})}))[0], Make({1}, {-2}));
  }
}

}  // namespace
}  // namespace troupe::test
