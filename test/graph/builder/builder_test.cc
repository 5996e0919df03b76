#include "troupe/builder.h"

#include <memory>
#include <string>

#include "test/support/ops.h"

namespace troupe::test {
namespace {

const TensorType kPair(DType::kFloat32, {2});

TEST_CASE("types are inferred as a graph is built, with names") {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {"batch", Dim(), 8});
  CHECK(ToString(b.TypeOf(b.Mean(x, 1))) == "float32[batch,8]");
  CHECK(ToString(b.TypeOf(b.Op("Reshape", {b.Relu(x), b.Op("Shape", {x})}))) ==
        "float32[batch,?,8]");
  CHECK(b.ConstantOf(x) == nullptr);
  CHECK_CLOSE(*b.ConstantOf(b.Constant(2.0f)), Tensor::Scalar(2.0f));
}

TEST_CASE("a graph may be built piece by piece, in any order") {
  std::vector<float> referenced = {10, 20};
  GraphBuilder b;
  const Value x = b.Declare("x", kPair);
  const Value by_reference = b.Declare("by reference", kPair);
  const Value by_copy = b.Declare("by copy", kPair);
  const Value sum = b.Declare("sum", TensorType(DType::kFloat32));
  const Value y = b.Declare("y", kPair);
  b.Declare("never used", kPair);
  b.Output("y", y);
  b.AddOp("Mul", {sum, by_copy}, {y});
  b.AddOp("Add", {x, by_reference}, {sum});
  b.SetConstant(by_reference, Tensor::Wrap({2}, referenced.data()));
  b.SetConstant(by_copy, Must(Tensor::Wrap({2}, referenced.data()).Clone()));
  b.MarkInput(x);
  const Graph graph = Must(b.Finish());
  referenced = {1, 2};
  CHECK_CLOSE(Must(Interpret(graph, {Make({2}, {1, 1})}))[0], Make({2}, {20, 60}));

  b.Relu(x);
  CHECK_ERROR(b.status(), "finished");
  CHECK_ERROR(b.Finish(), "finished");
}

TEST_CASE("mistakes are errors that name the node or tensor") {
  GraphBuilder b;
  const Value x = b.Input("x", kPair);
  const Value t = b.Declare("t", kPair);
  b.NameNodes("culprit");
  SECTION("a cycle") {
    const Value u = b.Declare("u", kPair);
    b.AddOp("Add", {x, u}, {t});
    b.AddOp("Relu", {t}, {u});
    CHECK_ERROR(b.Finish(), "'culprit'", "cycle");
  }
  SECTION("two producers") {
    b.AddOp("Relu", {x}, {t});
    b.NameNodes("second");
    b.AddOp("Neg", {x}, {t});
    CHECK_ERROR(b.Finish(), "'second'", "'t' has two producers", "'culprit'");
  }
  SECTION("no producer") {
    b.Relu(t);
    CHECK_ERROR(b.Finish(), "'culprit'", "'t'", "no producer");
  }
  SECTION("an output with no producer") {
    b.Output("y", t);
    CHECK_ERROR(b.Finish(), "'y'", "no producer");
  }
  SECTION("a repeated output") {
    b.Output("y", x);
    b.Output("z", x);
    CHECK_ERROR(b.Finish(), "'z' repeats 'x'");
  }
  SECTION("a repeated name") {
    b.Input("x", kPair);
    CHECK_ERROR(b.Finish(), "two inputs are named 'x'");
  }
  SECTION("wrong types; the first error is kept") {
    b.Op("Nonesuch", {b.Add(x, b.Ints({1, 2}))});
    CHECK_ERROR(b.Finish(), "'culprit' (Add)", "int64");
  }
  SECTION("wrong shapes") {
    b.Add(x, b.Constant(Make({3}, {1, 2, 3})));
    CHECK_ERROR(b.Finish(), "'culprit' (Add)", "[2]", "[3]");
  }
  SECTION("a declared type that inference contradicts") {
    b.AddOp("Concat", {x, x}, {t}, {{"axis", 0}});
    CHECK_ERROR(b.Finish(), "'culprit'", "float32[4]", "'t'");
  }
  SECTION("a constant of another type") {
    b.SetConstant(t, Ints({1, 2}));
    CHECK_ERROR(b.Finish(), "'t'", "int64[2]");
  }
  SECTION("an unknown operator") {
    b.Op(GENERATE("Nonesuch", "FusedConv"), {x});
    CHECK_ERROR(b.Finish(), "UNIMPLEMENTED", "'culprit'", "no such operator");
  }
  SECTION("an unknown attribute") {
    b.Op("Softmax", {x}, {{"axes", 0}});
    CHECK_ERROR(b.Finish(), "'culprit'", "no attribute 'axes'");
  }
  SECTION("an attribute of the wrong kind") {
    b.Op("Softmax", {x}, {{"axis", 0.5}});
    CHECK_ERROR(b.Finish(), "'axis' must be an int");
  }
  SECTION("a required operand left out") {
    b.Add(x, Value());
    CHECK_ERROR(b.Finish(), "'culprit'", "operand 1 is required");
  }
  SECTION("a required operand that a run may leave out") {
    b.MakeOptional(x);
    b.Relu(x);
    CHECK_ERROR(b.Finish(), "'culprit'", "may leave out");
  }
  SECTION("a shape operand that a run may leave out") {
    const Value axes = b.Input("axes", DType::kInt64, {1});
    b.MakeOptional(axes);
    b.Op("ReduceSum", {x, axes});
    CHECK_ERROR(b.Finish(), "'axes'", "may leave out");
  }
  SECTION("an output that does not exist") {
    b.Relu(b.Op("Neg", {x})[1]);
    CHECK_ERROR(b.Finish(), "'culprit' (Relu)", "does not have");
  }
  SECTION("a value of another builder") {
    GraphBuilder other;
    b.Relu(other.Input("x", kPair));
    CHECK_ERROR(b.Finish(), "another builder");
  }
  SECTION("a tensor past the limit") {
    b.Op("Expand", {x, b.Ints({1 << 20, 1 << 20, 2})});
    CHECK_ERROR(b.Finish(), "'culprit'", "limit");
  }
  SECTION("a stage's parameter of another type") {
    b.Stage(
        "count", [](const std::string& text) { return text.size(); }, x);
    CHECK_ERROR(b.Finish(), "stage 'count'", "a tensor", "std::string");
  }
  SECTION("a stage with too few inputs") {
    b.Stage(
        "pair", [](const Tensor&, const Tensor&) {}, x);
    CHECK_ERROR(b.Finish(), "stage 'pair'", "2 inputs, not 1");
  }
  SECTION("a value that one stage takes and another reads") {
    const Value box = b.Input<std::unique_ptr<int>>("box");
    b.Stage(
        "take", [](std::unique_ptr<int>) {}, box);
    b.Stage(
        "read", [](const std::unique_ptr<int>&) {}, box);
    CHECK_ERROR(b.Finish(), "stage 'take'", "'box'", "other readers");
  }
  SECTION("an operator on a stage's untyped tensor") {
    b.Relu(b.Stage("make", [] { return Tensor(); }));
    CHECK_ERROR(b.Finish(), "'make'", "output_types");
  }
}

TEST_CASE("Call inlines a graph under a name, and types a stage's output") {
  GraphBuilder inner;
  const Value index = inner.Input("index", DType::kInt64, {"n"});
  inner.NameNodes("lookup");
  inner.Output("y", inner.Op("Gather", {inner.Constant(Make({2}, {5, 6})), index}));
  const Graph model = Must(inner.Finish());

  GraphBuilder b;
  const Value x = b.Input("x", DType::kInt64, {1});
  const Value passed = b.Stage(
      "pass", [](const Tensor& tensor) { return tensor; }, x);
  SECTION("twice") {
    const Value first = b.Call(model, {passed}, "first");
    b.Output("y", b.Add(first, b.Call(model, {b.Ints({0, 1})})));
    const Graph graph = Must(b.Finish());
    CHECK_CLOSE(Must(Interpret(graph, {Ints({1})}))[0], Make({2}, {11, 12}));
    CHECK_ERROR(Interpret(graph, {Ints({2})}), "'first/lookup'");
  }
  SECTION("with ends that cannot agree") {
    b.Call(model, {b.Constant(1.0f)}, "model");
    CHECK_ERROR(b.Finish(), "input 'index' of 'model'", "int64[n]", "float32[]");
  }
}

TEST_CASE("constants are folded and dead code goes, but stages stay") {
  GraphBuilder b;
  const Value x = b.Input("x", kPair);
  b.Op("Exp", {b.Op("Tanh", {x})});
  b.Stage(
      "effect", [](const Tensor&) {}, b.Op("Neg", {b.Constant(1.0f)}));
  b.Output("y", b.Op("Atan2", {x, b.Op("Sqrt", {b.Cast(b.Op("Size", {x}), DType::kFloat32)})}));
  CHECK(OpNames(Optimized(Must(b.Finish()))) == "Stage Atan2");
}

TEST_CASE("a small constant is not folded into a huge one") {
  GraphBuilder b;
  b.Output("y", b.Op("Expand", {b.Constant(1.0f), b.Ints({1 << 28})}));
  CHECK(OpNames(Optimized(Must(b.Finish()))) == "Expand");
}

}  // namespace
}  // namespace troupe::test
