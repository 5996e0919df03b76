#include "graph/base/dtype.h"
#include "test/kernels/math/common.h"
#include "test/support/kernel_check.h"

namespace troupe::test {
namespace {

TEST_CASE("Reductions reduce the axes that they are given") {
  const Tensor x = Make({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  CheckExamples({
      {"ReduceSum", {x}, {}, Tensor::Scalar(36.f)},
      {"ReduceSum", {x, Ints({})}, {}, x},
      {"ReduceSum", {x, Ints({-1, 0})}, {{"keep_dims", 1}}, Make({1, 2, 1}, {14, 22})},
      {"ReduceMean", {x, Row<int32_t>({1})}, {}, Make({2, 2}, {2, 3, 6, 7})},
      {"ReduceProd", {x, Ints({1, 2})}, {}, Row({24.f, 1680.f})},
      {"ReduceMax", {x, Ints({0})}, {}, Make({2, 2}, {5, 6, 7, 8})},
      {"ReduceMin", {x, Ints({2})}, {}, Make({2, 2}, {1, 3, 5, 7})},
      {"ReduceMax", {Row({1.f, kNaN, 2.f})}, {}, Tensor::Scalar(kNaN)},
      {"ReduceMin", {Make({2, 2}, {kNaN, 1, 0, kNaN}), Ints({0})}, {}, Row({kNaN, kNaN})},
      {"ReduceMean", {Row<int32_t>({-3, -4})}, {}, Tensor::Scalar(-3)},
      {"ReduceMin", {Row<bool>({true, false})}, {}, Tensor::Scalar(false)},
  });
  CHECK_ERROR(TryOp("ReduceSum", {x, Ints({3})}), "axis", "3");
  CHECK_ERROR(TryOp("ReduceSum", {x, Row({1.f})}), "axes", "float32");
}

TEST_CASE("Padding after a sequence does not change the bits of its sum over the tokens") {
  GraphBuilder b;
  const Value states = b.Input("states", DType::kFloat32, {1, "tokens", "width"});
  b.Output("sum", b.Op("ReduceSum", {states, b.Ints({1})}));
  const Graph graph = Must(b.Finish());
  Random random(3);
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t width = random.Pick<int64_t>({2, 24, 70, 200});
    const Tensor alone = random.Floats({1, random.Int(2, 150), width});
    Tensor padded = Must(Tensor::Zeros(DType::kFloat32, {1, random.Int(151, 300), width}));
    std::ranges::copy(alone.values<float>(), padded.mutable_data<float>());
    for (const Isa isa : TestableIsas()) {
      INFO(alone.dim(1) << " of " << padded.dim(1) << " tokens of " << width << " on "
                        << isa.name());
      CHECK(SameBits(RunKernels(graph, {alone}, isa, Precision::k32).outputs[0],
                     RunKernels(graph, {padded}, isa, Precision::k32).outputs[0]));
    }
  }
}

TEST_CASE("CumProd and CumLogSumExp run along an axis as CumSum does") {
  const Tensor axis = Tensor::Scalar(int64_t{0});
  const float log2 = std::log(2.f);
  CheckExamples(
      {{"CumProd", {Ints({2, 3, 4}), axis}, {}, Ints({2, 6, 24})},
       {"CumProd", {Ints({2, 3, 4}), axis}, {{"exclusive", 1}, {"reverse", 1}}, Ints({12, 4, 1})},
       {"CumLogSumExp",
        {Row({-kInf, 900.f, 900.f, kInf, kInf, kNaN, kInf}), axis},
        {},
        Row({-kInf, 900.f, 900 + log2, kInf, kInf, kNaN, kNaN})}},
      1e-6);
}

TEST_CASE("PairwiseCoupling recovers the probabilities that the pairs' odds came from") {
  const std::vector<float> classes = {0.5f, 0.125f, 0.375f};
  std::vector<float> pairs;
  for (const float own : classes) {
    for (const float other : classes) pairs.push_back(own / (own + other));
  }
  CheckExamples({{"PairwiseCoupling", {Make({1, 3, 3}, pairs)}, {}, Make({1, 3}, classes)}}, 3e-3);
}

TEST_CASE("Det gives the determinant of each matrix") {
  CheckExamples({
      {"Det", {Make({2, 2, 2}, {0, 1, 2, 3, 1, 2, 2, 4})}, {}, Row({-2.f, 0.f})},
      {"Det", {Make({3, 3}, {1, 2, 0, 2, 4, 1, 4, 0, 3})}, {}, Tensor::Scalar(8.f)},
      {"Det", {Make({2, 2}, {0, 1, kNaN, 1})}, {}, Tensor::Scalar(kNaN)},
      {"Det", {Make({0, 0}, {})}, {}, Tensor::Scalar(1.f)},
  });
  CHECK_ERROR(TryOp("Det", {Make({1, 2}, {1, 2})}), "square", "[1,2]");
}

TEST_CASE("Reducing nothing gives the neutral value") {
  const std::vector<Tensor> nothing = {Make({1, 0}, {}), Ints({1})};
  CheckExamples({
      {"ReduceSum", nothing, {}, Row({0.f})},
      {"ReduceProd", nothing, {}, Row({1.f})},
      {"ReduceMean", nothing, {}, Row({kNaN})},
      {"ReduceMax", nothing, {}, Row({-kInf})},
      {"ReduceMin", {Row<int8_t>({})}, {}, Tensor::Scalar<int8_t>(127)},
      {"ReduceMax", {Row<bool>({})}, {}, Tensor::Scalar(false)},
      {"ReduceMean", {Ints({})}, {}, Tensor::Scalar<int64_t>(0)},
  });
  CHECK_ERROR(TryOp("ArgMax", {nothing[0]}, {{"axis", 1}}), "empty");
}

TEST_CASE("A reduction's rank is inferred before its axes are known") {
  GraphBuilder b;
  const Value x = b.Input("x", DType::kFloat32, {4, 1, 5});
  const Value axes = b.Input("axes", DType::kInt64, {2});
  CHECK(ToString(b.TypeOf(b.Op("ReduceSum", {x, axes}))) == "float32[?]");
  CHECK(ToString(b.TypeOf(b.Op("ReduceSum", {x, axes}, {{"keep_dims", 1}}))) == "float32[?,1,?]");
}

TEST_CASE("ArgMax, ArgMin and CumSum") {
  const Tensor x = Make({2, 3}, {5, 1, 5, 0, kNaN, 7});
  const std::vector<Tensor> along = {Make<int32_t>({3, 2}, {1, 2, 3, 4, 5, 6}), Tensor::Scalar(-2)};
  CheckExamples({
      {"ArgMax", {x}, {{"axis", 1}}, Ints({0, 1})},
      {"ArgMax", {x}, {{"axis", -1}, {"last", 1}}, Ints({2, 1})},
      {"ArgMin", {x}, {{"keep_dims", 1}}, Make<int64_t>({1, 3}, {1, 1, 0})},
      {"CumSum", along, {}, Make<int32_t>({3, 2}, {1, 2, 4, 6, 9, 12})},
      {"CumSum",
       along,
       {{"exclusive", 1}, {"reverse", 1}},
       Make<int32_t>({3, 2}, {8, 10, 5, 6, 0, 0})},
  });
}

TEST_CASE("Fast reductions hold on inner, middle and outer axes") {
  const ExpectKernels kernels({"reduction"});
  Random random(4);
  const auto check = [&](const Shape& shape, const std::vector<int64_t>& axes) {
    const char* op = random.Pick({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"});
    INFO(op << " of " << Cat(shape, " over ", axes));
    CheckKernels(op, {random.Floats(shape, 0, 1), Ints(axes)}, {}, 2e-6, Operands(1));
  };
  for (int trial = 0; trial < 80; ++trial) {
    std::vector<int64_t> axes;
    for (int axis = 0; axis < 3; ++axis) {
      if (random.OneIn(2)) axes.push_back(axis);
    }
    check({random.Int(1, 4), random.Int(1, 11), random.Int(1, 90)}, axes);
  }
  for (int trial = 0; trial < 4; ++trial) {  // These are cut into bands and tiles.
    check({2, 9001}, {1});
    check({2, 37, 35, 9}, {1, 2});
    check({67, 531}, {0});
    check({130, 3, 70}, {0, 2});
    check({150, 2 + trial}, {1});
  }
}

TEST_CASE("Fast reductions of other types, and running sums, hold on any axis") {
  const ExpectKernels kernels({"line totals"});
  using enum DType;
  Random random(6);
  for (int trial = 0; trial < 40; ++trial) {
    const Shape shape = {2, random.Int(1, 40), random.Pick({1, 1, 3, 21, trial < 8 ? 300 : 35})};
    INFO(Cat(shape, " in trial ", trial));
    const auto check = [&](const char* op, DType dtype, const Attributes& attributes = {}) {
      INFO(op << " of " << Cat(dtype));
      // Sums of these overflow an int32.
      const double most = dtype == kInt32 ? 2e9 : IsFloat(dtype) ? 2 : 127;
      Tensor x = random.Values(dtype, shape, dtype == kUInt8 ? 0 : -most, most);
      if (dtype == kFloat64 && random.OneIn(3)) x.mutable_data<double>()[x.size() / 2] = kNaN;
      const double tolerance = dtype == kFloat32 ? 2e-7 : dtype == kFloat64 ? 1e-13 : 0;
      CheckKernels(op, {x, Ints({1})}, attributes, tolerance, Operands(1));
    };
    check(random.Pick({"ReduceSum", "ReduceMean"}), random.Pick({kFloat64, kInt32, kInt64}));
    check(random.Pick({"ReduceMax", "ReduceMin"}),
          random.Pick({kFloat64, kInt8, kUInt8, kInt32, kInt64}));
    const Tensor with_ties = random.Values(random.Pick({kUInt8, kInt32, kInt64}), shape, 0, 9);
    CheckKernels(random.Pick({"ArgMax", "ArgMin"}), {with_ties}, {{"axis", 1}});
    check("ReduceProd", random.Pick({kFloat32, kFloat64}));
    check("CumSum", random.Pick({kFloat32, kFloat64, kInt32, kInt64}),
          {{"exclusive", trial % 2}, {"reverse", trial / 2 % 2}});
  }
}

TEST_CASE("Normalisations") {
  const Tensor x = Make({2, 2}, {1, 3, 2, 2});
  const Tensor masked = Make({2, 3}, {1000, -kInf, 1000, -kInf, -kInf, -kInf});
  CheckExamples(
      {
          {"Softmax", {x}, {}, Make({2, 2}, {0.11920292f, 0.88079708f, 0.5, 0.5})},
          {"Softmax",
           {x},
           {{"axis", 0}},
           Make({2, 2}, {0.26894142f, 0.73105858f, 0.73105858f, 0.26894142f})},
          {"Softmax", {masked}, {}, Make({2, 3}, {0.5, 0, 0.5, kNaN, kNaN, kNaN})},
          {"Softmax", {Row({1.f, kNaN})}, {}, Row({kNaN, kNaN})},
          {"LogSoftmax", {Row({0.f, -200.f})}, {}, Row({0.f, -200.f})},
          {"LayerNorm",
           {x, Row({2.f, 4.f}), Row({1.f, 0.f})},
           {{"epsilon", 3.0}},
           Make({2, 2}, {0, 2, 1, 0})},
          {"LayerNorm",
           {x, Tensor(), Make({2, 1}, {1, 2})},
           {{"axis", 0}, {"epsilon", 0.5}},
           Make({2, 2}, {0, 2, 2, 2})},
          {"RmsNorm", {Row({1.f, 7.f}), Row({5.f, 10.f})}, {{"epsilon", 0.0}}, Row({1.f, 14.f})},
          {"Lrn",
           {Row({1.f, 2.f, 3.f})},
           {{"size", 2}, {"alpha", 2.0}, {"beta", 1.0}},
           Row({1.f / 6, 2.f / 14, 0.3f})},
      },
      1e-6);
  CHECK_ERROR(TryOp("LayerNorm", {x, Row({1.f, 2.f, 3.f})}), "scale", "broadcast");
  CHECK_ERROR(TryOp("Softmax", {x}, {{"axis", 2}}), "axis", "2");
  CHECK_ERROR(TryOp("Lrn", {x}, {{"size", 0}}), "size");
}

TEST_CASE("Fast normalisations hold on any axis") {
  const ExpectKernels kernels({"softmax", "layer norm", "lrn"});
  Random random(5);
  for (int trial = 0; trial < 60; ++trial) {
    const Shape shape = {random.Int(1, 3), random.Int(1, 7),
                         random.Int(1, trial % 2 == 0 ? 17 : 100)};
    const int64_t axis = random.Pick({-1, -1, 0, 1});
    INFO(Cat(shape, " on axis ", axis));
    const Tensor x = random.Floats(shape, -20, 30);
    CheckKernels(random.Pick({"Softmax", "LogSoftmax"}), {x}, {{"axis", axis}}, 2e-6);

    const Shape row(shape.begin() + (axis + 3) % 3, shape.end());
    const auto factor = [&] { return random.OneIn(3) ? Tensor() : random.Floats(row); };
    CheckKernels("LayerNorm", {x, factor(), factor()}, {{"axis", axis}}, 1e-5);
    CheckKernels("RmsNorm", {x, factor()}, {{"axis", axis}}, 2e-6);
    CheckKernels("Lrn", {x}, {{"size", random.Int(1, 9)}, {"alpha", 0.1}}, 2e-6);
  }
  CheckKernels("Softmax", {random.Floats({150, 3})}, {}, 1e-6);
  CheckKernels("Softmax", {random.Floats({3, 150})}, {{"axis", 0}}, 1e-6);
  CheckKernels("Softmax", {Row({1.f, 2.f, 3.f, kNaN, 5.f, 6.f, 7.f, 8.f, -kInf})});
}

TEST_CASE("Fast ArgMax and ArgMin find the first of ties, and of NaNs") {
  const ExpectKernels kernels({"arg min max"});
  Random random(9);
  for (int trial = 0; trial < 60; ++trial) {
    CAPTURE(trial);
    const Shape shape = {2, random.Int(1, 80), random.Pick({1, 1, 3, 37})};
    std::vector<float> values(shape[0] * shape[1] * shape[2]);
    for (float& x : values) {
      x = random.OneIn(150) ? random.Pick({kNaN, kInf, -kInf}) : random.Int(-30, trial % 3 - 1);
    }
    CheckKernels(trial % 2 == 0 ? "ArgMax" : "ArgMin", {Make(shape, values)}, {{"axis", 1}});
  }
}

TEST_CASE("Fft transforms real and complex rows of any length") {
  const Tensor spectrum = Make({4, 2}, {6, 0, -2, -2, 2, 0, -2, 2});
  CHECK_CLOSE(Eval("Fft", {Make({4, 1}, {1, 2, 3, 0})}), spectrum, 1e-6);
  CHECK_CLOSE(Eval("Fft", {spectrum}, {{"inverse", true}}), Make({4, 2}, {1, 0, 2, 0, 3, 0, 0, 0}),
              1e-6);
  CHECK_CLOSE(Eval("Fft", {Make({2, 3, 1}, {1, 1, 1, 0, 2, 0})}),
              Make({2, 3, 2}, {3, 0, 0, 0, 0, 0, 2, 0, -1, -1.7320508f, -1, 1.7320508f}), 1e-6);
  CHECK_CLOSE(Eval("Fft", {Make({1, 2}, {5, 7})}), Make({1, 2}, {5, 7}));
  CheckKernels("Fft", {Random(1).Floats({5, 12, 2})}, {}, 1e-6);
  CHECK_ERROR(TryOp("Fft", {Make({1, 3}, {1, 2, 3})}), "[...,N,2]", "[1,3]");
}

}  // namespace
}  // namespace troupe::test
