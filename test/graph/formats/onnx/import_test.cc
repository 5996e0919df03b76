// Graphs: inputs, outputs, functions, custom operators and refusals.
#include <string>
#include <vector>

#include "graph/base/status.h"
#include "test/graph/formats/onnx/writer.h"

namespace troupe::test {
namespace {

// x[2] goes in and y comes out.
OnnxGraph FromXToY() { return OnnxGraph().Input("x", {2}).Outputs("y"); }

Tensor ResultForTwoNumbers(const Proto& model) {
  return Must(RunProto(model, {Make({2}, {-10, 3})}))[0];
}

Proto Reference(std::string_view name, std::string_view target) {
  return Proto().Bytes(1, name).Bytes(21, target);
}

TEST_CASE("An initializer that is listed as an input is a constant") {
  const Proto model =
      FromXToY().Input("w", {2}).Initializer("w", Make({2}, {1, 2})).Node("y = Add(x, w)").Model();
  CHECK(Must(LoadProto(model)).inputs().size() == 1);
  CHECK_CLOSE(ResultForTwoNumbers(model), Make({2}, {-9, 5}));
}

TEST_CASE("An output that is listed twice is given twice") {
  const Proto model = FromXToY().Node("y = Neg(x)").Outputs("y").Model();
  const Graph graph = Must(LoadProto(model));
  REQUIRE(graph.outputs().size() == 2);
  CHECK(graph.outputs()[0].name == "y");
  CHECK(graph.outputs()[1].name == "y#1");
  CHECK_CLOSE(Must(RunProto(model, {Make({2}, {1, 2})}))[1], Make({2}, {-1, -2}));
}

TEST_CASE("Inputs must agree on a named dimension") {
  const Proto model = OnnxGraph()
                          .Input("a", {"batch"})
                          .Input("b", {"batch"})
                          .Node("y = Add(a, b)")
                          .Outputs("y")
                          .Model();
  CHECK_OK(RunProto(model, {Make({1}, {1}), Make({1}, {2})}));
  CHECK_ERROR(RunProto(model, {Make({1}, {1}), Make({2}, {2, 3})}), "batch");
}

TEST_CASE("Inputs that meet only in a matrix product need not agree on a name") {
  OnnxGraph graph;
  graph.Input("texts", {"batch", 1})
      .Input("images", {"batch", 1})
      .Input("mask", {"batch", 1})
      .Node("masked = Mul(texts, mask)")
      .Node("columns = Transpose(images)")
      .Node("scores = MatMul(masked, columns)")
      .Node("y = Add(scores, scores)")
      .Outputs("y");
  const Tensor texts = Make({2, 1}, {1, 2});
  const Tensor images = Make({1, 1}, {5});
  CHECK_CLOSE(Must(RunProto(graph.Model(), {texts, images, texts}))[0], Make({2, 1}, {10, 40}));
  CHECK(ToString(Must(LoadProto(graph.Model())).outputs()[0].type) ==
        "float32[batch,images.batch]");
  CHECK_ERROR(RunProto(graph.Model(), {texts, images, images}), "'mask'", "'batch'");
  // As in attention between two sequences, the product goes on to meet one of its operands.
  graph.Node("z = Add(y, texts)").Outputs("z");
  CHECK(ToString(Must(LoadProto(graph.Model())).inputs()[1].type) == "float32[batch,1]");
}

TEST_CASE("Names that stand for nothing are dropped") {
  const Dims stated = {"batch", "?", "None", "-1", -1, "side", "side", 3};
  const Graph graph = Must(LoadProto(OnnxGraph().Input("x", stated).Outputs("x").Model()));
  CHECK(ToString(graph.inputs()[0].type) == "float32[batch,?,?,?,?,?,?,3]");
}

TEST_CASE("Wrong annotations and stray opset imports do no harm") {
  OnnxGraph graph = OnnxGraph().Input("x", {2}).Node("t = Neg(x)").Node("y = Relu(t)");
  const Proto int64_scalar = Proto().Add(1, Proto().Int(1, 7).Add(2, Proto()));
  graph.proto().Add(13, Proto().Bytes(1, "t").Add(2, int64_scalar));
  graph.proto().Add(12, Proto().Bytes(1, "y").Add(2, int64_scalar));
  const Proto model = graph.Model(99).Add(8, Proto().Bytes(1, "unused.domain").Int(2, 1));
  CHECK_CLOSE(ResultForTwoNumbers(model), Make({2}, {10, 0}));
}

TEST_CASE("One tensor may be several outputs") {
  const Proto model =
      FromXToY().Node("y = Identity(x)").Node("z = Identity(x)").Outputs("z").Model();
  CHECK(Must(LoadProto(model)).outputs()[1].name == "z");
  CHECK_CLOSE(Must(RunProto(model, {Make({2}, {1, 2})}))[1], Make({2}, {1, 2}));
}

TEST_CASE("Nodes may come in any order, but must have one") {
  CHECK_CLOSE(ResultForTwoNumbers(FromXToY().Node("y = Relu(t)").Node("t = Neg(x)").Model()),
              Make({2}, {10, 0}));
  CHECK_ERROR(LoadProto(FromXToY().Node("y = Relu(t)").Node("t = Neg(y)").Model()),
              "depends on itself");
  CHECK_ERROR(LoadProto(FromXToY().Node("y = Relu(x)").Node("y = Neg(x)").Model()), "'y'",
              "two producers");
  CHECK_ERROR(LoadProto(FromXToY().Node("y = Relu(t)").Model()), "nothing defines", "'t'");
}

TEST_CASE("Every unsupported operator is listed, from subgraphs and called functions too") {
  const OnnxGraph branch = OnnxGraph().Node("b = Inner(x)").Outputs("b");
  Proto model = FromXToY()
                    .Node("a = acme.Outer(x)")
                    .If("c = If(a)", branch, branch)
                    .Node("y = f.Used(c)")
                    .Model();
  model.Add(25, FunctionProto("y = f.Used(x)", {NodeProto("y = InFunction(x)")}));
  model.Add(25, FunctionProto("y = f.Unused(x)", {NodeProto("y = Harmless(x)")}));
  CHECK_ERROR(LoadProto(model), ": InFunction, Inner, acme.Outer");
}

TEST_CASE("What a rule does not understand is refused by name") {
  const auto load = [](std::string_view node, const Attributes& attributes = {}) {
    return LoadProto(FromXToY().Node(node, attributes).Model());
  };
  CHECK_ERROR(load("y = Relu(x)", {{"novel", 1}}), "node 'y' (Relu)", "'novel'");
  CHECK_ERROR(load("y = LeakyRelu(x)", {{"alpha", "steep"}}), "'alpha' must be a float");
  CHECK_ERROR(load("y = Pad(x, x)", {{"mode", "spiral"}}), "Pad", "mode = 'spiral'");
  CHECK_ERROR(load("y = Cast(x)", {{"to", 14}}), "Cast", "complex64");
  CHECK_ERROR(load("y = Concat(x)"), "'axis' is missing");
  CHECK_ERROR(load("y = Elu(x, x)"), "input 1 is not supported");
  CHECK_ERROR(load("y = Gather(x)"), "input 1 is missing");
  CHECK_ERROR(load("y, extra = Relu(x)"), "output 1 is not supported");
  CHECK_ERROR(load("y = Where(x, x, x)"), "Where", "node 'y'");
  CHECK_ERROR(LoadProto(FromXToY().Initializer(Proto().Int(2, 15).Bytes(8, "y")).Model()), "'y'",
              "complex128");
}

TEST_CASE("A constant that is too large is called by its own name") {
  const Tensor large = Must(Tensor::Zeros(DType::kFloat32, {100}));
  const LoadOptions small = {.limits = {.max_tensor_bytes = 100}};
  CHECK_ERROR(LoadProto(FromXToY().Initializer("y", large).Model(), small), "tensor 'y'", "[100]");
  CHECK_ERROR(LoadProto(FromXToY().Node("y = Constant()", {{"value", large}}).Model(), small),
              "tensor 'y'");
}

TEST_CASE("A function's attributes come from the call, its defaults or the operator's") {
  const Proto leaky = NodeProto("b = LeakyRelu(a)").Add(5, Reference("alpha", "slope"));
  const Proto bare = FunctionProto("b = f.Leaky(a)", {leaky}).Bytes(6, "slope");
  const Proto with_default =
      FunctionProto("b = f.Leaky(a)", {leaky}).Add(11, AttributeProto({"slope", 0.25}));
  const auto call = [](const Proto& function, const Attributes& attributes = {}) {
    return FromXToY().Node("y = f.Leaky(x)", attributes).Model().Add(25, function);
  };
  CHECK_CLOSE(ResultForTwoNumbers(call(with_default, {{"slope", 0.5}})), Make({2}, {-5, 3}));
  CHECK_CLOSE(ResultForTwoNumbers(call(with_default)), Make({2}, {-2.5, 3}));
  CHECK_CLOSE(ResultForTwoNumbers(call(bare)), Make({2}, {-0.1, 3}), 1e-6);
  CHECK_ERROR(LoadProto(call(bare, {{"tilt", 1}})), "f.Leaky", "'tilt'");
}

TEST_CASE("Functions nest, have overloads and their own opset, and may lack inputs") {
  Proto model = FromXToY().Node(NodeProto("y = f.Outer(x)").Bytes(8, "second")).Model(21);
  model.Add(25, FunctionProto("y = f.Outer(x)", {NodeProto("y = Neg(x)")}).Bytes(13, "first"));
  model.Add(25, FunctionProto("y = f.Outer(x, low)",
                              {NodeProto("t = Clip(x, low)"), NodeProto("y = f.Inner(t)")})
                    .Bytes(13, "second"));
  // In opset 10 Softmax starts from axis 1, and Unsqueeze has its axes as an attribute.
  model.Add(25, FunctionProto("y = f.Inner(x)",
                              {NodeProto("t = Unsqueeze(x)", {{"axes", {0, 2}}}),
                               NodeProto("y = Softmax(t)")},
                              10));
  CHECK_CLOSE(ResultForTwoNumbers(model), Make({1, 2, 1}, {0, 1}), 1e-5);
}

TEST_CASE("Function expansion is bounded") {
  Proto recursive = FromXToY().Node("y = f.F(x)").Model();
  recursive.Add(25, FunctionProto("y = f.F(x)", {NodeProto("y = f.F(x)")}));
  CHECK_ERROR(LoadProto(recursive), "recursive");
  CHECK(LoadProto(recursive).status().message().size() < 200);

  Proto doubling = FromXToY().Node("y = f.F40(x)").Model();
  doubling.Add(25, FunctionProto("x = f.F0(x)", {}));
  for (int level = 1; level <= 40; ++level) {
    doubling.Add(25, FunctionProto(Cat("y = f.F", level, "(x)"),
                                   {NodeProto(Cat("t = f.F", level - 1, "(x)")),
                                    NodeProto(Cat("y = f.F", level - 1, "(t)"))}));
  }
  CHECK_ERROR(LoadProto(doubling), "expand to more than");
  CHECK_ERROR(LoadProto(doubling, {.limits = {.max_nodes = 100}}), "more than 100 nodes");
}

TEST_CASE("A custom operator is found by domain and name, and gets its attributes") {
  CustomOp scale;
  scale.infer = [](const Attributes&, absl::Span<const CustomOp::Operand> operands) {
    return CustomOp::Inferred{{operands[0].type}};
  };
  scale.run = [](KernelContext& context) {
    float* out = context.output(0).mutable_data<float>();
    for (const float x : context.input(0).values<float>())
      *out++ = x * context.attributes().Float("by");
    return absl::OkStatus();
  };
  LoadOptions options;
  options.custom_ops.Add("acme", "Scale", scale);
  const Graph graph =
      Must(LoadProto(FromXToY().Node("y = acme.Scale(x)", {{"by", 3.0}}).Model(), options));
  CHECK_CLOSE(Must(Interpret(graph, {Make({2}, {1, 2})}))[0], Make({2}, {3, 6}));
}

TEST_CASE("An ONNX input can be given other dimensions, and there are no signatures") {
  const Proto model = OnnxGraph().Input("x", {1, 2}).Node("y = Relu(x)").Outputs("y").Model();
  CHECK(ToString(Must(LoadProto(model, {.input_dims = {{"x", {"batch", 2}}}})).outputs()[0].type) ==
        "float32[batch,2]");
  CHECK_ERROR(LoadProto(model, {.signature = "main"}), "no signatures");
}

TEST_CASE("A subgraph may list its initializers as inputs too") {
  const OnnxGraph branch = OnnxGraph()
                               .Formals("k")
                               .Initializer("k", Tensor::Scalar(1.f))
                               .Node("b = Add(x, k)")
                               .Outputs("b");
  const Proto model =
      FromXToY().Initializer("c", Tensor::Scalar(true)).If("y = If(c)", branch, branch).Model(9);
  CHECK_CLOSE(ResultForTwoNumbers(model), Make({2}, {-9, 4}));
}

TEST_CASE("Only standard operators need the default operator set") {
  const auto without_it = [](std::string_view node) {
    OnnxGraph graph = FromXToY().Initializer("s", Tensor::Scalar(0.5f)).Node(node);
    return Proto()
        .Int(1, 10)
        .Add(7, graph.proto())
        .Add(8, Proto().Bytes(1, "com.microsoft").Int(2, 1));
  };
  CHECK_CLOSE(ResultForTwoNumbers(without_it("y = com.microsoft.QuantizeLinear(x, s)")),
              Make<uint8_t>({2}, {0, 6}));
  CHECK_ERROR(LoadProto(without_it("y = QuantizeLinear(x, s)")), "default operator set");
}

}  // namespace
}  // namespace troupe::test
