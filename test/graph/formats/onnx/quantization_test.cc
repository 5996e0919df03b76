// Quantised operators that the standard's packaged cases do not reach.
#include <cmath>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/base/status.h"
#include "test/graph/formats/onnx/writer.h"

namespace troupe::test {
namespace {

Tensor Unsigned(Shape shape, std::vector<uint8_t> values) {
  return Make(std::move(shape), std::move(values));
}

// The input x is scaled by (sx, zx), and stands for [-1, 0, 2, 3]. The weights w are scaled by
// (sw, zw) for each of their two channels. A result y scaled by (sy, zy) is 100 + 4 times its
// value.
absl::StatusOr<std::vector<Tensor>> RunQuantized(std::string_view node,
                                                 const Attributes& attributes, Shape x_shape,
                                                 const Shape& w_shape = {2, 2}, float sx = 0.5f) {
  const Tensor x = Unsigned(std::move(x_shape), {8, 10, 14, 16});
  OnnxGraph graph;
  graph.Input("x", x.type())
      .Initializer("sx", Tensor::Scalar(sx))
      .Initializer("zx", Tensor::Scalar<uint8_t>(10))
      .Initializer("w", Make<int8_t>(w_shape, {1, 2, -1, 3}))
      .Initializer("sw", Make({2}, {1, 2}))
      .Initializer("zw", Make<int8_t>({2}, {0, 1}))
      .Initializer("bias", Make<int32_t>({2}, {2, -1}))
      .Initializer("mask", Make<bool>({4}, {true, false, true, false}))
      .Initializer("sy", Tensor::Scalar(0.25f))
      .Initializer("zy", Tensor::Scalar<uint8_t>(100));
  return RunProto(graph.Node(node, attributes).Outputs("y").Model(21), {x});
}

void CheckQuantized(std::string_view node, const Attributes& attributes, const Shape& x_shape,
                    const Tensor& y, const Shape& w_shape = {2, 2}) {
  CAPTURE(node);
  CHECK_CLOSE(Must(RunQuantized(node, attributes, x_shape, w_shape))[0], y);
}

TEST_CASE("ONNX Runtime's elementwise operators on bytes") {
  const auto check = [](std::string_view node, std::vector<uint8_t> y,
                        const Attributes& attributes = {}) {
    const Shape shape = {std::ssize(y)};
    CheckQuantized(node, attributes, {4}, Unsigned(shape, std::move(y)));
  };
  check("y = com.microsoft.QLinearAdd(x, sx, zx, x, sx, zx, sy, zy)", {92, 100, 116, 124});
  check("y = com.microsoft.QLinearMul(x, sx, zx, x, sx, zx, sy, zy)", {104, 100, 116, 136});
  check("y = com.microsoft.QLinearSigmoid(x, sx, zx, sy, zy)", {101, 102, 104, 104});
  check("y = com.microsoft.QLinearLeakyRelu(x, sx, zx, sy, )", {0, 0, 8, 12}, {{"alpha", 0.5}});
  check("y = com.microsoft.QLinearWhere(mask, x, sx, zx, x, sy, zx, sy, zy)", {96, 100, 108, 106});
  check("y = com.microsoft.QLinearConcat(sy, zy, x, sx, zx, x, sy, zx)",
        {96, 100, 108, 112, 98, 100, 104, 106}, {{"axis", 0}});
}

TEST_CASE("A quantised operator fails where its float operator does") {
  for (const char* op : {"Add", "Mul"}) {
    const std::string node = Cat("y = com.microsoft.QLinear", op, "(x, sx, zx, w, sw, , sy, zy)");
    CHECK_ERROR(RunQuantized(node, {}, {4}), "do not broadcast");
  }
}

TEST_CASE("ONNX Runtime's pools and reductions on bytes") {
  constexpr std::string_view kGlobal =
      "y = com.microsoft.QLinearGlobalAveragePool(x, sx, zx, sy, zy)";
  CheckQuantized(kGlobal, {}, {1, 2, 2}, Unsigned({1, 2, 1}, {98, 110}));
  CheckQuantized(kGlobal, {{"channels_last", 1}}, {1, 2, 2}, Unsigned({1, 1, 2}, {102, 106}));
  CheckQuantized("y = com.microsoft.QLinearAveragePool(x, sx, zx, sy, zy)",
                 {{"kernel_shape", Attribute::Ints{2}}}, {1, 1, 4},
                 Unsigned({1, 1, 3}, {98, 104, 110}));
  CheckQuantized("y = com.microsoft.QLinearReduceMean(x, sx, zx, sy, zy)",
                 {{"axes", Attribute::Ints{0}}, {"keepdims", 0}}, {2, 2},
                 Unsigned({2}, {102, 106}));
  // Before opset 13, Softmax spans all the axes from `axis` on.
  constexpr std::string_view kSoftmax = "y = com.microsoft.QLinearSoftmax(x, sx, zx, sy, zy)";
  CheckQuantized(kSoftmax, {{"axis", 0}, {"opset", 13}}, {2, 2},
                 Unsigned({2, 2}, {100, 100, 104, 104}));
  CheckQuantized(kSoftmax, {{"axis", 0}, {"opset", 11}}, {2, 2},
                 Unsigned({2, 2}, {100, 100, 101, 103}));
}

// By rows the weights stand for [1, 2] and [-4, 4], and the bias for [1, -1].
TEST_CASE("Quantised products have a scale and a zero point for each channel") {
  CheckQuantized("y = com.microsoft.QGemm(x, sx, zx, w, sw, zw, bias, sy, zy)", {{"transB", 1}},
                 {2, 2}, Unsigned({2, 2}, {100, 112, 136, 112}));
  CheckQuantized("y = com.microsoft.QGemm(x, sx, zx, w, sw, zw, bias)",
                 {{"transB", 1}, {"alpha", 2.0}}, {2, 2}, Make({2, 2}, {0, 6, 18, 6}));
  CheckQuantized("y = QLinearConv(x, sx, zx, w, sw, zw, sy, zy, bias)", {}, {2, 2, 1},
                 Unsigned({2, 2, 1}, {100, 112, 136, 112}), {2, 2, 1});
  // By columns they stand for [1, -1] and [2, 4].
  CheckQuantized("y = QLinearMatMul(x, sx, zx, w, sw, zw, sy, zy)", {}, {2, 2},
                 Unsigned({2, 2}, {96, 92, 96, 164}));
  CheckQuantized("y = com.microsoft.MatMulIntegerToFloat(x, w, sx, sw, zx, zw, sw)", {}, {2, 2},
                 Make({2, 2}, {0, 0, 0, 18}));
}

TEST_CASE("A product can quantise its own input") {
  OnnxGraph graph;
  graph.Input("x", {1, 2})
      .Initializer("w", Make<int8_t>({2, 1}, {1, -2}))
      .Initializer("s", Tensor::Scalar(0.5f));
  graph.Node("y = com.microsoft.DynamicQuantizeMatMul(x, w, s)").Outputs("y");
  CHECK_CLOSE(Must(RunProto(graph.Model(), {Make({1, 2}, {255, 10.25})}))[0],
              Make({1, 1}, {117.5}));
}

TEST_CASE("QuantizeLinear and DequantizeLinear take blocks, axes and types") {
  CheckQuantized("y = DequantizeLinear(x, sw)", {{"axis", 0}, {"block_size", 2}}, {4},
                 Make({4}, {8, 10, 28, 32}));
  CheckQuantized("y = DequantizeLinear(w, sw, zw)", {{"axis", -2}}, {4},
                 Make({2, 2}, {1, 2, -4, 4}));
  CheckQuantized("y = QuantizeLinear(sw, sy)", {{"output_dtype", 5}}, {4},
                 Make<int16_t>({2}, {4, 8}));
}

TEST_CASE("A constant scale or zero point that makes no sense is refused by name") {
  CHECK_ERROR(RunQuantized("y = DequantizeLinear(x, sx, zx)", {}, {4}, {4}, INFINITY), "'sx'",
              "scale inf");
  CHECK_ERROR(RunQuantized("y = DequantizeLinear(x, sw)", {{"axis", 0}}, {4}), "'sw'", "2 scales");
  CHECK_ERROR(RunQuantized("y = DequantizeLinear(w, sx, w)", {{"axis", 0}}, {4}), "or vectors");
  CHECK_ERROR(RunQuantized("y = DequantizeLinear(w, sx, zx)", {}, {4}), "zero point must be int8");
}

TEST_CASE("QLinear operators keep ONNX Runtime's own defaults and divisors") {
  CheckQuantized("y = com.microsoft.QLinearSoftmax(x, sx, zx, sy, zy)", {{"opset", 11}}, {1, 2, 2},
                 Unsigned({1, 2, 2}, {101, 103, 101, 103}));
  // The second window has only the 3 on the input, and is divided by its whole size.
  CheckQuantized("y = com.microsoft.QLinearAveragePool(x, sx, zx, sy, zy)",
                 {{"kernel_shape", Attribute::Ints{3}},
                  {"strides", Attribute::Ints{3}},
                  {"ceil_mode", 1},
                  {"count_include_pad", 1}},
                 {1, 1, 4}, Unsigned({1, 1, 2}, {101, 104}));
}

TEST_CASE("A scale may be negative or zero") {
  const Tensor x = Unsigned({1, 1, 3}, {1, 2, 3});
  OnnxGraph graph;
  graph.Input("x", x.type())
      .Initializer("minus", Tensor::Scalar(-0.5f))
      .Initializer("w", Make<int8_t>({3, 3}, {0, 1, 1, 0, 2, 1, 0, 3, 1}))
      .Initializer("sw", Make({3}, {0, 0, 2}))
      .Node("d = DequantizeLinear(x, minus)")
      .Node("largest = MaxPool(d)", {{"kernel_shape", Attribute::Ints{2}}})
      .Node("weights = DequantizeLinear(w, sw)")
      .Node("product = MatMul(d, weights)");
  const std::vector<Tensor> y = Must(RunProto(graph.Outputs("largest, product").Model(), {x}));
  CHECK_CLOSE(y[0], Make({1, 1, 2}, {-0.5, -1}));
  CHECK_CLOSE(y[1], Make({1, 1, 3}, {0, 0, -6}));
  CHECK_CLOSE(Must(RunQuantized("y = QLinearConv(x, sx, zx, w, sw, zw, sy, zy, bias)", {},
                                {2, 2, 1}, {2, 2, 1}, -0.5f))[0],
              Unsigned({2, 2, 1}, {100, 88, 64, 88}));
}

TEST_CASE("4-bit weights can be dequantised, and are no ordinary bytes") {
  const auto run = [](int data_type, std::string_view node) {
    OnnxGraph graph;
    graph.Initializer(Proto().Int(1, 3).Int(2, data_type).Bytes(8, "q").Bytes(9, "\x81\x07"))
        .Initializer(Proto().Int(2, data_type).Bytes(8, "z").Int(5, 1))
        .Initializer("s", Tensor::Scalar(2.f));
    return RunProto(graph.Node(node).Outputs("y").Model(), {});
  };
  CHECK_CLOSE(Must(run(22, "y = DequantizeLinear(q, s)"))[0], Make({3}, {2, -16, 14}));
  CHECK_CLOSE(Must(run(21, "y = DequantizeLinear(q, s, z)"))[0], Make({3}, {0, 14, 12}));
  CHECK_ERROR(run(22, "y = Add(q, z)"), "'q'", "int4", "(Add)");
}

}  // namespace
}  // namespace troupe::test
