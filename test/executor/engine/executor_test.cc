#include <cfenv>
#include <string>
#include <vector>

#include "test/executor/engines.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

// sum = a + b, twice = reshape(2 * a)
Graph SumAndTwice() {
  GraphBuilder b;
  const Value x = b.Input("a", DType::kFloat32, {"n"});
  const Value y = b.Input("b", DType::kFloat32, {"n"});
  b.Output("sum", b.Add(x, y));
  b.NameNodes("double");
  b.Output("twice", b.Reshape(b.Add(x, x), {1, -1}));
  return Must(b.Finish());
}

TEST_CASE("inputs and outputs go by name or position") {
  Engine engine;
  const Executor executor = Must(engine.Prepare(SumAndTwice()));
  CHECK(executor.inputs()[1].name == "b");
  CHECK(ToString(executor.outputs()[0].type) == "float32[n]");
  const Tensor a = Make({2}, {1, 2});
  const Tensor b = Make({2}, {10, 20});
  CHECK_CLOSE(Must(executor.Run({a, b}))["sum"], Make({2}, {11, 22}));
  CHECK_CLOSE(Must(executor.Run({{"b", a}, {"a", b}}))[1], Make({1, 2}, {20, 40}));
  CHECK_CLOSE(Must(executor.Run({{"b", b}, a}))[1], Make({1, 2}, {2, 4}));
  CHECK(Must(executor.Run({a, b}))["other"].dtype() == DType::kUnknown);
}

TEST_CASE("wrong inputs are refused by name, and the executor goes on") {
  Engine engine;
  const Executor executor = Must(engine.Prepare(SumAndTwice()));
  const Tensor a = Make({2}, {1, 2});
  CHECK_ERROR(executor.Run({a}), "INVALID_ARGUMENT", "'b' is missing");
  CHECK_ERROR(executor.Run({a, a, a}), "too many inputs");
  CHECK_ERROR(executor.Run({a, {"c", a}}), "no input 'c'", "'a', 'b'");
  CHECK_ERROR(executor.Run({a, {"a", a}}), "'a' is given twice");
  CHECK_ERROR(executor.Run({a, Ints({1, 2})}), "'b'", "float32[n]", "int64[2]");
  CHECK_ERROR(executor.Run({a, Make({1, 2}, {1, 2})}), "'b'", "float32[1,2]");
  CHECK_ERROR(executor.Run({a, Make({1}, {1})}), "dimension 'n' is 1 here but 2 in 'a'");
  CHECK_ERROR(executor.Run({a, std::string("text")}), "expected a tensor but got std::string");
  CHECK_ERROR(executor.Run({a, Tensor::Wrap(DType::kFloat32, {2}, nullptr)}), "null");
  CHECK_ERROR(executor.Run({a, Tensor::Wrap(DType::kFloat32, {-2}, a.data())}), "negative");
  CHECK_ERROR(executor.Run({a, Tensor::Wrap(DType::kFloat32, {2}, a.data<char>() + 1)}), "aligned");
  CHECK_ERROR(executor.Run({a, Tensor::Wrap(DType::kFloat32, {int64_t{1} << 40}, a.data())}),
              "limit");
  CHECK_OK(executor.Run({a, a}));
  CHECK(executor.counters().failed == 12);
}

TEST_CASE("callers' buffers are written in place") {
  Engine engine;
  const Executor executor = Must(engine.Prepare(SumAndTwice()));
  const Tensor a = Make({2}, {1, 2});
  std::vector<float> memory(5, -1);
  const void* written = nullptr;
  RunOptions options{.outputs = {{"twice", Tensor::Wrap({5}, memory.data())}}};
  options.after_kernel = [&](const KernelEvent& event) {
    CHECK(event.name == "double");  // The other output's kernel does not fire.
    written = event.outputs[0].tensor().data();
    return absl::OkStatus();
  };
  const Outputs outputs = Must(executor.Run({a, a}, options));
  CHECK(written == memory.data());
  CHECK(outputs["twice"].data() == memory.data());
  CHECK(outputs["sum"].dtype() == DType::kUnknown);
  CHECK(memory == std::vector<float>{2, 4, -1, -1, -1});

  const std::vector<Tensor> buffers = {Make({3}, {0, 0, 0}), Make({2}, {0, 0})};
  std::vector<Shape> shapes(2);
  REQUIRE_OK(executor.RunInto({a, a}, buffers, {}, absl::MakeSpan(shapes)));
  CHECK_CLOSE(buffers[0], Make({3}, {2, 4, 0}));
  CHECK(shapes == std::vector<Shape>{{2}, {1, 2}});
  CHECK_ERROR(executor.RunInto({a, a}, buffers), "OUT_OF_RANGE", "'sum'", "needs float32[2]");

  CHECK_ERROR(executor.Run({a, a}, {.outputs = {{"twice", Make({1}, {0})}}}), "OUT_OF_RANGE",
              "'twice'", "float32[1,2]");
  CHECK_ERROR(executor.Run({a, a}, {.outputs = {{"sum", Ints({0, 0})}}}), "'sum'", "int64");
  CHECK_ERROR(executor.Run({a, a}, {.outputs = {{"other"}}}), "no output 'other'");
  CHECK_ERROR(executor.Run({a, a}, {.outputs = {{"sum"}, {size_t{0}}}}), "twice");
  CHECK_ERROR(executor.RunInto({a, a}, {buffers[0]}), "1 buffers for 2 outputs");
}

TEST_CASE("an input or a constant may be an output, and the result is the caller's to keep") {
  std::vector<float> weights = {7, 8};
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {2});
  b.Output("input", x);
  b.Output("view", b.Reshape(x, {2, 1}));
  b.Output("constant", b.Constant(Tensor::Wrap({2}, weights.data())));
  Outputs outputs;
  {
    Engine engine;
    const Executor executor = Must(engine.Prepare(Must(b.Finish())));
    weights = {0, 0};  // The executor no longer reads a referenced constant.
    std::vector<float> lent = {1, 2};
    Must(executor.Run({Tensor::Wrap({2}, lent.data())}))["constant"].mutable_values<float>()[0] =
        -1;
    outputs = Must(executor.Run({Tensor::Wrap({2}, lent.data())}));
    lent = {0, 0};
  }
  CHECK_CLOSE(outputs["input"], Make({2}, {1, 2}));
  CHECK_CLOSE(outputs["view"], Make({2, 1}, {1, 2}));
  CHECK_CLOSE(outputs["constant"], Make({2}, {7, 8}));
}

TEST_CASE("no output shares bytes with another's buffer, or with a fallback") {
  Tensor kept;
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {1});
  b.MakeOptional(x, Make({1}, {5}));
  const Value relu = b.Relu(x);
  b.Output("relu", relu);
  b.Output("view", b.Reshape(relu, {1, 1}));
  b.Output("x", x);
  if (GENERATE(false, true))
    b.Stage(
        "keep", [&](const Tensor& tensor) { kept = tensor; }, relu);
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  const Tensor buffer = Make({1}, {0});
  const Outputs first = Must(executor.Run({}, {.outputs = {{"relu", buffer}, {"view"}, {"x"}}}));
  CHECK(first["view"].data() != buffer.data());
  CHECK(kept.data() != buffer.data());
  first["x"].mutable_values<float>()[0] = 9;
  CHECK_CLOSE(Must(executor.Run({}))["x"], Make({1}, {5}));
}

TEST_CASE("a graph with no nodes or no ports runs") {
  Engine engine;
  CHECK(Must(Must(engine.Prepare(Must(GraphBuilder().Finish()))).Run({})).size() == 0);
}

TEST_CASE("optional inputs may be left out") {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {1, 1, 1});
  const Value bias = b.Input("bias", DType::kFloat32, {1});
  const Value gain = b.Input("gain", DType::kFloat32, {});
  const Value note = b.Input<std::string>("note");
  b.MakeOptional(bias);
  b.MakeOptional(gain, Tensor::Scalar(2.0f));
  b.MakeOptional(note);
  b.Output("y", b.Mul(b.Op("Conv", {x, b.Constant(Make({1, 1, 1}, {3})), bias}), gain));
  b.Output("noted", b.Stage(
                        "noted", [](const std::string* text) { return text != nullptr; }, note));
  const Graph graph = Must(b.Finish());
  Engine engine;
  const Executor executor = Must(engine.Prepare(graph));
  const Tensor one = Make({1, 1, 1}, {1});
  for (int round = 0; round < 2; ++round) {
    Outputs bare = Must(executor.Run({one}));
    CHECK_CLOSE(bare["y"], Make({1, 1, 1}, {6}));
    CHECK_FALSE(*bare.Get<bool>("noted"));
    Outputs full = Must(executor.Run({one, Make({1}, {1}), Tensor::Scalar(10.0f), std::string()}));
    CHECK_CLOSE(full["y"], Make({1, 1, 1}, {40}));
    CHECK(*full.Get<bool>("noted"));
  }
}

TEST_CASE("observers see each kernel, and can stop the run") {
  Random random(1);
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {1, 4, 4, 2});
  b.NameNodes("conv");
  const Value conv = b.Op("Conv", {x, b.Constant(random.Floats({3, 1, 1, 2}))});
  b.NameNodes("relu");
  const Value relu = b.Relu(conv);
  b.Output("y", b.Stage(
                    "pass", [](const Tensor& tensor) { return tensor; }, relu));
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));

  std::string log;
  RunOptions options;
  options.before_kernel = [&](const KernelEvent& event) {
    log += Cat("<", event.name, " ", event.op, event.inputs[0]->tensor().shape(),
               event.outputs.size());
    return absl::OkStatus();
  };
  options.after_kernel = [&](const KernelEvent& event) {
    log += Cat(" ", event.outputs[0].tensor().shape(), ">");
    return absl::OkStatus();
  };
  const Tensor image = random.Floats({1, 4, 4, 2});
  CHECK_OK(executor.Run({image}, options));
  CHECK(log == "<conv FusedConv[1,4,4,2]0 [1,4,4,3]><pass Stage[1,4,4,3]0 [1,4,4,3]>");

  log.clear();
  options.after_kernel = [](const KernelEvent&) { return absl::DataLossError("NaN"); };
  CHECK_ERROR(executor.Run({image}, options), "DATA_LOSS", "'conv'", "NaN");
  CHECK(log.find("pass") == std::string::npos);
  CHECK_OK(executor.Run({image}));
}

TEST_CASE("one executor runs a strided SAME convolution at two sizes at once") {
  Random random(2);
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {1, "height", "width", 5});
  b.Output("y", b.Relu(b.Op("Conv", {x, b.Constant(random.Floats({19, 3, 3, 5}))},
                            {{"strides", {2, 2}}, {"padding", "same"}})));
  const Graph graph = Must(b.Finish());
  Engine engine({.threads = 2});
  const Executor executor = Must(engine.Prepare(graph));

  // One size pads only the end, and the other both sides.
  const std::vector<Tensor> images = {random.Floats({1, 32, 40, 5}), random.Floats({1, 33, 17, 5})};
  std::vector<std::vector<Tensor>> results(2);
  OnThreads(2, [&](int size) {
    for (int run = 0; run < 50; ++run)
      results[size].push_back(FirstOutput(executor.Run({images[size]})));
  });
  for (int size = 0; size < 2; ++size) {
    const Tensor expected = Must(Interpret(graph, {images[size]}))[0];
    for (const Tensor& result : results[size]) CHECK_CLOSE(result, expected, 1e-5);
  }
}

TEST_CASE("the caller's floating-point mode neither matters nor changes") {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {});
  b.Output("y", b.Div(x, b.Input("d", DType::kFloat32, {})));
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  const Tensor expected = Tensor::Scalar(1.0f / 3);
  std::fesetround(FE_DOWNWARD);
  const absl::StatusOr<Outputs> outputs =
      executor.Run({Tensor::Scalar(1.0f), Tensor::Scalar(3.0f)});
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(mode == FE_DOWNWARD);
  REQUIRE_OK(outputs);
  CHECK_CLOSE((*outputs)[0], expected);
}

}  // namespace
}  // namespace troupe::test
