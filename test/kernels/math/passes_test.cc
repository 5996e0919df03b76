#include <functional>

#include "test/kernels/math/common.h"

namespace troupe::test {
namespace {

// A value with arithmetic operators, so that tests read like the formulas that they spell out.
struct Term {
  Term Then(std::string_view op, std::vector<Value> more = {}, Attributes attributes = {}) const {
    more.insert(more.begin(), value);
    return {builder, builder->Op(op, more, std::move(attributes))};
  }
  Term Number(float number) const { return {builder, builder->Constant(number)}; }
  Term Weights(Shape shape) const {
    return {builder, builder->Constant(Random(8).Floats(std::move(shape)))};
  }
  Term Mean(std::vector<int64_t> axes = {-1}, bool keep_dims = true) const {
    return Then("ReduceMean", {builder->Ints(std::move(axes))}, {{"keep_dims", keep_dims}});
  }
  Term As(std::vector<int64_t> shape) const {
    return {builder, builder->Reshape(value, std::move(shape))};
  }
  Term With(std::string_view op, float number) const { return Then(op, {Number(number).value}); }

  GraphBuilder* builder;
  Value value;
};

#define TROUPE_TERM_OPERATOR(symbol, op)                                                  \
  Term operator symbol(Term a, Term b) { return a.Then(op, {b.value}); }                  \
  [[maybe_unused]] Term operator symbol(Term a, float b) { return a symbol a.Number(b); } \
  [[maybe_unused]] Term operator symbol(float a, Term b) { return b.Number(a) symbol b; }
TROUPE_TERM_OPERATOR(+, "Add")
TROUPE_TERM_OPERATOR(-, "Sub")
TROUPE_TERM_OPERATOR(*, "Mul")
TROUPE_TERM_OPERATOR(/, "Div")
#undef TROUPE_TERM_OPERATOR

// The operators that are left of a formula, whose results must not change.
std::string Rewritten(const std::function<Term(Term)>& formula, const Shape& shape = {1, 6, 6}) {
  GraphBuilder b;
  b.Output("y",
           formula({&b, b.Input("x", DType::kFloat32, Dims(shape.begin(), shape.end()))}).value);
  const Graph graph = Must(b.Finish());
  CheckKernels(graph, {Random(9).Floats(shape, -4, 5)}, 1e-5);
  return OpNames(Optimized(graph));
}

#define TROUPE_REWRITES(formula, names) CHECK(Rewritten([](Term x) { return formula; }) == (names))
#define TROUPE_LACKS(formula, name) \
  CHECK(Rewritten([](Term x) { return formula; }).find(name) == std::string::npos)

TEST_CASE("Arithmetic is simplified") {
  TROUPE_REWRITES(((1 * x + 0) / 1).Then("Cast", {}, {{"to", DType::kFloat32}}).Then("Exp"), "Exp");
  TROUPE_REWRITES(x.With("Pow", 2).With("Pow", 0.5), "Square Sqrt");
  TROUPE_REWRITES(1 / x.Then("Abs").Then("Sqrt"), "Abs Rsqrt");
  TROUPE_REWRITES(x.With("Max", -1).With("Min", 2), "Clamp");
  TROUPE_REWRITES(x.Then("Relu").With("Min", -1), "Clamp");
  TROUPE_REWRITES(x.Then("ReduceSum", {x.builder->Ints({1})}) / 6, "ReduceMean");

  TROUPE_REWRITES(x.Then("ReduceSum", {x.builder->Ints({1})}) / 5, "ReduceSum Div");
  TROUPE_REWRITES(x * 1.000001f, "Mul");
  TROUPE_REWRITES(x * x.Number(1).As({1, 1, 1, 1}), "Mul");
  TROUPE_REWRITES(x.With("Max", kNaN), "Max");
}

Term OnePlusErf(Term x) { return (x / 1.4142135f).Then("Erf") + 1; }
Term OnePlusTanh(Term u) { return 1 + (0.7978846f * u).Then("Tanh"); }
Term Ramp(Term x, float top = 6) { return (3 + x).With("Max", 0).With("Min", top); }

TEST_CASE("Activations are recognised however their products are grouped") {
  TROUPE_REWRITES(x * OnePlusErf(x) * 0.5, "Gelu");
  TROUPE_REWRITES(0.5 * x * OnePlusErf(x), "Gelu");
  TROUPE_REWRITES(OnePlusErf(x) / 2 * x, "Gelu");
  TROUPE_REWRITES(0.5 * x * OnePlusTanh(x + 0.044715f * x.With("Pow", 3)), "Gelu");
  TROUPE_REWRITES(x * (0.5 * OnePlusTanh(x + x * (x * (0.044715f * x)))), "Gelu");
  TROUPE_REWRITES(0.5 * x * (1 + (x * 0.7978846f * (1 + 0.044715f * x * x)).Then("Tanh")), "Gelu");
  TROUPE_REWRITES(x.Then("Sigmoid") * x, "Swish");
  TROUPE_REWRITES(x * (1.702f * x).Then("Sigmoid"), "Swish");
  TROUPE_REWRITES(x * x.Then("Softplus").Then("Tanh"), "Mish");
  TROUPE_REWRITES(x * Ramp(x) / 6, "HardSwish");
  TROUPE_REWRITES(Ramp(x) * 0.16666667f * x, "HardSwish");
  TROUPE_REWRITES(Ramp(x) / 6, "HardSigmoid");
}

TEST_CASE("Formulas that only resemble an activation stay") {
  TROUPE_LACKS(x * OnePlusErf(x) * 0.51f, "Gelu");
  TROUPE_LACKS(x.Then("Abs") * OnePlusErf(x) * 0.5, "Gelu");
  TROUPE_LACKS(0.5 * x * OnePlusTanh(x + 0.044715f * x * x), "Gelu");
  TROUPE_LACKS(x / x.Then("Sigmoid"), "Swish");
  TROUPE_LACKS(x * Ramp(x, 5) / 6, "HardS");
  TROUPE_LACKS(x * x.Then("HardSigmoid"), "HardSwish");
  CHECK(Rewritten([](Term x) {
          const Term gate = x.Then("Sigmoid");
          return x * gate + gate;
        }) == "Sigmoid Mul Add");
}

Term TorchNorm(Term x, const std::vector<int64_t>& mean_axes, const std::vector<int64_t>& axes) {
  const Term centred = x - x.Mean(mean_axes);
  return centred / (centred.With("Pow", 2).Mean(axes) + 0.01f).Then("Sqrt");
}

Term KerasNorm(Term x) {
  const Term mean = x.Mean();
  const Term variance = x.Then("SquaredDifference", {mean.value}).Mean();
  const Term k = (variance + 0.01f).Then("Rsqrt") * x.Weights({6});
  return x * k + (x.Weights({6}) - mean * k);
}

Term CorrectedKerasNorm(Term x) {
  const Term mean = x.Mean();
  const Term squares = x.Then("SquaredDifference", {mean.value}).Mean();
  const Term variance = (squares - (x - mean).Mean().Then("Square")).Then("Relu");
  return (x - mean) * ((variance + 0.01f).Then("Rsqrt") * x.Weights({6}));
}

// As TensorFlow's batch normalisation of a reshaped x.
Term ReshapedNorm(Term x, const std::vector<int64_t>& spread) {
  const Term mean = x.Mean({0, 2}, false);
  const Term variance = x.Then("SquaredDifference", {mean.As(spread).value}).Mean({0, 2}, false);
  const Term k = (variance + 0.01f).Then("Rsqrt");
  return x * k.As(spread) + (0 - k * mean).As(spread);
}

Term FlaxNorm(Term x) {
  const Term mean = x.Mean({2}, false);
  const Term variance = ((x * x).Mean({2}, false) - mean * mean).With("Max", 0);
  const Term inverse = 1 / (variance.As({1, 6, 1}) + 0.01f).Then("Sqrt");
  return (x - mean.As({1, 6, 1})) * (inverse * x.Weights({1, 1, 6})) + x.Weights({6});
}

TEST_CASE("Normalisations are recognised as each framework writes them") {
  TROUPE_REWRITES(x.Weights({6}) + TorchNorm(x, {-1}, {2}) * x.Weights({6}), "LayerNorm");
  TROUPE_REWRITES(TorchNorm(x, {1, 2}, {1, 2}) + x.Weights({6, 6}), "LayerNorm");
  TROUPE_REWRITES(KerasNorm(x), "LayerNorm");
  TROUPE_REWRITES(CorrectedKerasNorm(x), "LayerNorm");
  TROUPE_REWRITES(ReshapedNorm(x, {1, 6, 1}), "LayerNorm");
  TROUPE_REWRITES(FlaxNorm(x), "LayerNorm");
  TROUPE_REWRITES(x.Weights({6}) * (x * (1 / (x.With("Pow", 2).Mean() + 0.01f).Then("Sqrt"))),
                  "RmsNorm");
}

TEST_CASE("Formulas that only resemble a normalisation stay") {
  TROUPE_LACKS(TorchNorm(x, {1}, {1}), "Norm");
  TROUPE_LACKS(TorchNorm(x, {1, 2}, {2}), "LayerNorm");
  TROUPE_LACKS(ReshapedNorm(x, {1, 1, 6}), "Norm");
  TROUPE_LACKS(x / ((x * x).Mean({2}, false) + 0.01f).Then("Sqrt"), "Norm");
  TROUPE_REWRITES(TorchNorm(x, {2}, {2}) * x.Weights({6, 1}), "LayerNorm Mul");
  TROUPE_REWRITES((TorchNorm(x, {2}, {2}) + x.Weights({6})) * x.Weights({6}), "LayerNorm Mul");
}

#undef TROUPE_REWRITES
#undef TROUPE_LACKS

}  // namespace
}  // namespace troupe::test
