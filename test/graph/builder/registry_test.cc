#include "graph/ir/user_code.h"
#include "test/support/ops.h"
#include "troupe/custom_op.h"

namespace troupe::test {
namespace {

TEST_CASE("A registered operator takes the place of a built-in one, except in its own expansion") {
  const auto doubled = [](GraphBuilder& b, absl::Span<const Value> inputs, const Attributes&) {
    const Value magnitude = b.Op("Abs", inputs);
    return std::vector{b.Add(magnitude, magnitude)};
  };
  GraphBuilder b({.custom_ops = OpRegistry().Add("Abs", doubled)});
  b.Output("y", b.Op("Abs", {b.Op("Abs", {b.Input("x", DType::kFloat32, {1})})}));
  CHECK_CLOSE(Must(Interpret(Must(b.Finish()), {Make({1}, {-3})}))[0], Make({1}, {12}));
}

TEST_CASE("An expansion that needs itself is an error") {
  const auto again = [](GraphBuilder& b, absl::Span<const Value> inputs, const Attributes&) {
    return std::vector<Value>{b.Op("Again", inputs)};
  };
  GraphBuilder b({.custom_ops = OpRegistry().Add("Again", again)});
  b.Op("Again", {b.Constant(1.0f)});
  CHECK_ERROR(b.Finish(), "Again", "no such operator");
}

TEST_CASE("For an importer, only expansions meet the operators that replace built-in ones") {
  const auto calling = [](const std::string& op) {
    return [op](GraphBuilder& b, absl::Span<const Value> inputs, const Attributes&) {
      return std::vector<Value>{b.Op(op, inputs)};
    };
  };
  OpRegistry registry;
  registry.Add("Relu", calling("Neg")).Add("Outer", calling("Relu"));
  registry.Add("custom.Abs", calling("Neg"));
  GraphBuilder b({.custom_ops = RegistryAccess::WithoutOverrides(registry)});
  const Value x = b.Input("x", DType::kFloat32, {});
  b.Output("plain", b.Op("Relu", {x}));
  b.Output("registered", b.Op(RegisteredName("Relu"), {x}));
  b.Output("expanded", b.Op("Outer", {x}));
  CHECK(OpNames(GraphAccess::Ir(Must(b.Finish()))) == "Relu Neg Neg");
  CHECK_FALSE(registry.Contains(RegisteredName("Abs")));
}

TEST_CASE("No pass takes a custom operator for the built-in one of its name") {
  CustomOp opaque;
  opaque.infer = [](const Attributes&, auto operands) {
    return CustomOp::Inferred{.outputs = {operands[0].type}};
  };
  opaque.run = [](KernelContext&) { return absl::OkStatus(); };
  GraphBuilder b({.custom_ops = OpRegistry().Add("Relu", opaque).Add("Identity", opaque)});
  const Value product =
      b.MatMul(b.Input("x", DType::kFloat32, {1, 1}), b.Constant(Make({1, 1}, {2})));
  b.Output("y", b.Op("Identity", {b.Op("Relu", {product})}));
  CHECK(OpNames(Optimized(Must(b.Finish()))) == "MatMul custom:Relu custom:Identity");
}

}  // namespace
}  // namespace troupe::test
