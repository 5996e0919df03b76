// Operators and settings that the standard's packaged cases do not reach. The expected values are
// from the standard's NumPy reference or from ONNX Runtime.
#include <cfloat>
#include <cmath>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "test/graph/formats/onnx/one_node.h"
#include "test/graph/formats/onnx/writer.h"

namespace troupe::test {
namespace {

TEST_CASE("Newer elementwise operators") {
  CheckRule(20, "y = Gelu(a)", {{"approximate", "tanh"}}, {Wave({3})},
            Make({3}, {0.673, 0.7441, 0.0785}));
  CheckRule(18, "y = Mish(a)", {}, {Wave({3})}, Make({3}, {0.7015, 0.7708, 0.091}));
  CheckRule(24, "y = Swish(a)", {{"alpha", 2.0}}, {Wave({3})}, Make({3}, {0.7096, 0.7824, 0.0805}));
  CheckRule(28, "y = SwiGLU(a, b)", {}, {Wave({2}), Wave({2}, 2)}, Make({2}, {0.083, -0.4906}));
  CheckRule(29, "y = GeGLU(a, b)", {}, {Wave({2}), Wave({2}, 2)}, Make({2}, {0.095, -0.5632}));
  CheckRule(29, "y = Log1p(a)", {}, {Wave({4})}, Make({4}, {0.6106, 0.6467, 0.132, -1.414}));
  CheckRule(29, "y = Expm1(a)", {}, {Wave({4})}, Make({4}, {1.32, 1.483, 0.1516, -0.5308}));
  CheckRule(12, "y = Celu(a)", {{"alpha", 2.0}}, {Wave({4})},
            Make({4}, {0.8415, 0.9093, 0.1411, -0.6301}));
  CheckRule(18, "y = BitwiseXor(a, b)", {}, {Ints({5, -1}), Ints({3, 1})},
            Make<int64_t>({2}, {6, -2}));
}

TEST_CASE("Axes as inputs, and as early opsets give them") {
  CheckRule(18, "y = ReduceMax(a, b)", {{"keepdims", 0}}, {Wave({2, 2}), Ints({1})},
            Make({2}, {0.9093, 0.1411}));
  CheckRule(18, "y = ReduceSum(a, b)", {}, {Wave({2, 2}), Ints({})}, Make({1, 1}, {1.135}));
  CheckRule(18, "y = ReduceL1(a)", {{"noop_with_empty_axes", 1}}, {Wave({4})},
            Make({4}, {0.8415, 0.9093, 0.1411, 0.7568}));
  CheckRule(11, "y = Softmax(a)", {}, {Wave({1, 2, 2})},
            Make({1, 2, 2}, {0.3612, 0.3865, 0.1793, 0.073}));
  CheckRule(18, "y, z = Split(a)", {{"num_outputs", 2}}, {Wave({3})}, Make({2}, {0.8415, 0.9093}));
  CheckRule(19, "y = Pad(a, b, , d)", {{"mode", "wrap"}}, {Wave({1, 3}), Ints({1, 0}), Ints({1})},
            Make({1, 4}, {0.1411, 0.8415, 0.9093, 0.1411}));
  CheckRule(9, "y = Slice(a)", {{"starts", {1}}, {"ends", {9}}, {"axes", {1}}}, {Wave({1, 3})},
            Make({1, 2}, {0.9093, 0.1411}));
  CheckRule(18, "y = CenterCropPad(a, b)", {}, {Wave({4, 1}), Ints({1, 4})},
            Make({1, 4}, {0, 0.9093, 0, 0}));
  CheckRule(10, "y = Resize(a, b)", {}, {Wave({1, 1, 1, 4}), Make({4}, {1, 1, 1, 0.6})},
            Make({1, 1, 1, 2}, {0.8415, 0.1411}));
}

TEST_CASE("Normalisations") {
  CheckRule(21, "y = GroupNormalization(a, b, c)", {{"num_groups", 2}},
            {Wave({1, 4, 2}), Wave({4}, 1), Wave({4}, 2)},
            Make({1, 4, 2}, {0.8959, 0.9877, -0.7868, -0.9754, 0.0849, -0.5836, -0.9713, -1.386}));
  CheckRule(18, "y = GroupNormalization(a, b, c)", {{"num_groups", 2}},
            {Wave({1, 4, 2}), Wave({2}, 1), Wave({2}, 2)},
            Make({1, 4, 2}, {0.8959, 0.9877, -0.0519, -1.267, -0.9515, -0.8268, -0.655, -0.594}));
  CheckRule(23, "y = RMSNormalization(a, b)", {}, {Wave({2, 2}), Wave({2}, 3)},
            Make({2, 2}, {-0.7269, -0.9953, -0.1962, 1.333}));
  CheckRule(22, "y = LpNormalization(a)", {{"p", 1}}, {Make({2, 2}, {1, -3, 0, 0})},
            Make({2, 2}, {0.25, -0.75, 0, 0}));
}

TEST_CASE("Windows and grids") {
  CheckRule(22, "y = LpPool(a)", {{"kernel_shape", {2}}, {"p", 3}, {"pads", {1, 0}}},
            {Wave({1, 1, 4})}, Make({1, 1, 4}, {0.8415, 1.105, 0.9104, 0.7584}));
  CheckRule(2, "y = GlobalLpPool(a)", {}, {Wave({1, 2, 3})}, Make({1, 2, 1}, {1.247, 1.253}));
  CheckRule(11, "y = ConvTranspose(a, b)", {{"group", 2}, {"strides", {2}}},
            {Wave({1, 4, 1}), Wave({4, 2, 2}, 1)},
            Make({1, 4, 2}, {0.5111, 0.7161, 0.2628, -0.4322, -0.8265, -0.6333, 0.1422, 0.7869}));
  CheckRule(18, "y = Col2Im(a, b, c)", {{"pads", {0, 1, 0, 0}}},
            {Wave({1, 4, 3}), Ints({2, 3}), Ints({2, 2})},
            Make({1, 1, 2, 3}, {0.1525, -0.8178, -0.2794, 0.4453, -0.5879, -0.5366}));
  CheckRule(20, "y = AffineGrid(a, b)", {}, {Wave({1, 2, 3}), Ints({1, 1, 2, 2})},
            Make({1, 2, 2, 2}, {-0.7343, 0.5784, 0.1072, -0.1784, 0.175, -0.3805, 1.016, -1.137}));
}

TEST_CASE("Einsum and one-sided Fourier transforms") {
  CheckRule(12, "y = Einsum(a, b, c)", {{"equation", "abc,cd,db->a"}},
            {Wave({2, 2, 3}), Wave({3, 2}), Wave({2, 2})}, Make({2}, {0.0492, -0.176}));
  CheckRule(12, "y = Einsum(a, b)", {{"equation", "...ij,kjl"}}, {Wave({2, 1, 3}), Wave({2, 3, 2})},
            Make({2, 1, 2, 2}, {0.7011, 0.0376, 0.7865, 0.2621, -0.5042, 0.1156, -0.613, -0.0771}));
  CheckRule(20, "y = DFT(a, b)", {{"onesided", 1}}, {Wave({1, 3, 1}), Make<int64_t>({}, {4})},
            Make({1, 3, 2}, {1.892, 0, 0.7004, -0.9093, 0.0733, 0}));
  CheckRule(20, "y = DFT(a)", {{"onesided", 1}, {"inverse", 1}}, {Wave({1, 3, 2})},
            Make({1, 4, 1}, {0.0412, 0.8285, -0.0999, 0.0717}));
}

TEST_CASE("Attention and its companions") {
  CheckRule(
      23, "y = Attention(a, b, c)", {{"is_causal", 1}, {"q_num_heads", 4}, {"kv_num_heads", 2}},
      {Wave({1, 2, 4}), Wave({1, 2, 2}, 1), Wave({1, 2, 2}, 2)},
      Make({1, 2, 4}, {0.1411, 0.1411, -0.7568, -0.7568, -0.7738, -0.5347, -0.6008, -0.6365}));
  CheckRule(23, "y = Attention(a, b, c, d, e, f)", {{"softcap", 0.5}},
            {Wave({1, 1, 2, 2}), Wave({1, 1, 1, 2}), Wave({1, 1, 1, 2}, 1),
             Make<bool>({2, 2}, {true, true, false, false}), Wave({1, 1, 1, 2}, 2),
             Wave({1, 1, 1, 2}, 3)},
            Make({1, 1, 2, 2}, {0.4001, -0.1951, 0, 0}));
  CheckRule(25, "y = Attention(a, b, c, , , , g)", {{"is_causal", 1}, {"left_window_size", 1}},
            {Wave({1, 1, 2, 2}), Wave({1, 1, 4, 2}), Wave({1, 1, 4, 1}), Ints({3})},
            Make({1, 1, 2, 1}, {0.854, 0.5946}));
  CheckRule(
      23, "y = RotaryEmbedding(a, b, c, d)", {},
      {Wave({1, 1, 2, 4}), Wave({3, 2}), Wave({3, 2}, 1), Make<int64_t>({1, 2}, {2, 0})},
      Make({1, 1, 2, 4}, {-0.7675, 0.2431, -0.3704, 0.8089, -1.404, -0.3937, -0.3191, 0.8602}));
  CheckRule(23, "y = RotaryEmbedding(a, b, c)",
            {{"interleaved", 1}, {"num_heads", 1}, {"rotary_embedding_dim", 4}},
            {Wave({1, 1, 6}), Wave({1, 1, 2}), Wave({1, 1, 2}, 1)},
            Make({1, 1, 6}, {-0.1187, 1.53, 0.2351, -0.6682, -0.9589, -0.2794}));
  CheckRule(24, "y = TensorScatter(a, b, c)", {{"mode", "circular"}},
            {Wave({2, 3, 1}), Make({2, 2, 1}, {1, 2, 3, 4}), Ints({0, 2})},
            Make({2, 3, 1}, {1, 2, 0.1411, 4, -0.9589, 3}));
}

TEST_CASE("Opset 29's batched Gemm and scattered means") {
  CheckRule(29, "y = Gemm(a, b)", {{"transB", 1}}, {Make({1, 1, 2}, {1, 2}), Make({1, 2}, {3, 4})},
            Make({1, 1, 1}, {11}));
  CheckRule(29, "y = ScatterElements(a, b, c)", {{"reduction", "mean"}},
            {Ints({-1, 5}), Ints({0, 0}), Ints({-2, -4})}, Ints({-3, 5}));
}

TEST_CASE("Malformed equations are refused") {
  const auto run = [](const char* equation) {
    return RunNode(12, "y = Einsum(a)", {{"equation", equation}}, {Wave({2, 2})});
  };
  CHECK_ERROR(run("ij,jk"), "2 terms for 1 inputs");
  CHECK_ERROR(run("ijk"), "rank 2");
  CHECK_ERROR(run("i..j"), "malformed");
  CHECK_ERROR(run("ij->ii"), "repeats");
  CHECK_ERROR(run("ij->k"), "no input has");
}

TEST_CASE("Convolutions and normalisations take inputs of unknown rank") {
  const Proto model = OnnxGraph()
                          .Input("x", TensorType(DType::kFloat32))
                          .Initializer("s", Make({1}, {4}))
                          .Initializer("w", Make({1, 1, 2}, {1, 10}))
                          .Node("n = BatchNormalization(x, s, s, s, s)", {{"epsilon", 0.0}})
                          .Node("y = Conv(n, w)")
                          .Node("z = GlobalMaxPool(x)")
                          .Outputs("y, z")
                          .Model();
  const std::vector<Tensor> outputs = Must(RunProto(model, {Make({1, 1, 3}, {3, 5, 4})}));
  CHECK_CLOSE(outputs[0], Make({1, 1, 2}, {62, 46}));
  CHECK_CLOSE(outputs[1], Make({1, 1, 1}, {5}));
}

TEST_CASE("Random numbers have their distribution, and repeat only if the node has a seed") {
  constexpr int kCount = 20000;
  const Proto model =
      OnnxGraph()
          .Node("u = RandomUniform()", {{"shape", {kCount}}, {"low", 2.0}, {"high", 8.0}})
          .Node("a = RandomNormalLike(u)", {{"mean", 5.0}, {"scale", 2.0}})
          .Node("b = RandomNormalLike(u)", {{"mean", 5.0}, {"scale", 2.0}})
          .Node("s = RandomNormalLike(u)", {{"seed", 0.0}})
          .Outputs("u, a, b, s")
          .Model();
  const Graph graph = Must(LoadProto(model));
  const std::vector<Tensor> outputs = Must(Interpret(graph, {}));
  const double variances[] = {3, 4, 4};
  for (int i = 0; i < 3; ++i) {
    double mean = 0;
    double variance = 0;
    for (const double value : outputs[i].values<float>()) {
      mean += value / kCount;
      variance += (value - 5) * (value - 5) / kCount;
    }
    CHECK(std::abs(mean - 5) < 0.06);
    CHECK(std::abs(variance - variances[i]) < 0.15);
  }
  CHECK(!SameBits(outputs[1], outputs[2]));
  const std::vector<Tensor> again = Must(Execute(graph, {}));
  CHECK(!SameBits(outputs[1], again[1]));
  CHECK(SameBits(outputs[3], again[3]));
}

TEST_CASE("Sampling far off the image is harmless") {
  const Tensor image = Make({1, 1, 2, 1}, {3, 7});
  const Tensor grid = Make({1, 1, 3, 2}, {1e30, 0, -INFINITY, 0, NAN, NAN});
  CHECK_CLOSE(Eval("GridSample", {image, grid}), Make({1, 1, 3, 1}, {0, 0, 0}));
  CHECK_CLOSE(Eval("GridSample", {image, grid}, {{"padding", "border"}}),
              Make({1, 1, 3, 1}, {7, 3, 3}));

  const Attributes one_bin = {{"size", {1, 1}}};
  CHECK_CLOSE(Eval("RoiAlign", {image, Make({1, 4}, {50, 50, 51, 51}), Ints({0})}, one_bin),
              Make({1, 1, 1, 1}, {0}));
  CHECK_ERROR(TryOp("RoiAlign", {image, Make({1, 4}, {0, 0, 1e30, 1}), Ints({0})}, one_bin),
              "far larger");
  CHECK_ERROR(TryOp("RoiAlign", {image, Make({1, 4}, {0, 0, 1, 1}), Ints({1})}, one_bin),
              "no image 1");
}

TEST_CASE("Spellings that ONNX Runtime accepts") {
  CheckRule(14, "y = SimplifiedLayerNormalization(a, b)", {},
            {Make({2}, {3, 4}), Make({2}, {1, 2})}, Make({2}, {0.8485, 2.2627}));
  const Tensor one = Make({1, 1, 1}, {1});
  CheckRule(14, "y = RNN(a, b, c)", {{"activations", Attribute::Strings{"tanh"}}}, {one, one, one},
            Make({1, 1, 1, 1}, {0.7616}));
}

TEST_CASE("Einsum takes an operand's rank from its term") {
  OnnxGraph graph;
  graph.Input("a", TensorType(DType::kFloat32)).Input("b", Dims{2});
  const Proto model =
      graph.Node("y = Einsum(a, b)", {{"equation", "ij,j->i"}}).Outputs("y").Model();
  const Tensor b = Make({2}, {1, 10});
  CHECK_CLOSE(Must(RunProto(model, {Make({2, 2}, {1, 2, 3, 4}), b}))[0], Make({2}, {21, 43}));
  CHECK_ERROR(Execute(Must(LoadProto(model)), {Wave({2, 2, 1}), b}), "rank");
}

TEST_CASE("Dropout may be in training mode if it drops nothing") {
  const auto run = [](float ratio) {
    OnnxGraph graph;
    graph.Input("x", Dims{3})
        .Initializer("ratio", Tensor::Scalar(ratio))
        .Initializer("training", Tensor::Scalar(true));
    return RunProto(graph.Node("y = Dropout(x, ratio, training)").Outputs("y").Model(),
                    {Wave({3})});
  };
  CHECK_CLOSE(Must(run(0))[0], Wave({3}));
  CHECK_ERROR(run(0.1f), "training_mode");
}

TEST_CASE("Clip's default bounds are finite") {
  const Tensor x = Make({3}, {INFINITY, -INFINITY, 1});
  CheckRule(9, "y = Clip(a)", {{"min", 0.0}}, {x}, Make({3}, {FLT_MAX, 0, 1}));
  CheckRule(13, "y = Clip(a, , c)", {}, {x, Tensor::Scalar(2.f)}, Make({3}, {2, -FLT_MAX, 1}));
  CheckRule(13, "y = Clip(a)", {}, {Make<double>({2}, {INFINITY, 1e300})},
            Make<double>({2}, {DBL_MAX, 1e300}));
}

TEST_CASE("What ONNX Runtime allows beyond the standard's letter") {
  const Tensor x = Make({2, 3}, {0, 1, 2, 3, 4, 5});
  CheckRule(11, "y = ReduceSum(a)", {{"axes", {1, -1}}}, {x}, Make({2, 1}, {3, 12}));
  CheckRule(18, "y = Einsum(a, b)", {{"equation", "ij,ij->i"}}, {Make({2, 1}, {1, 2}), x},
            Make({2}, {3, 24}));
  CheckRule(18, "y = Concat(a, b)", {{"axis", 0}}, {Wave({0, 0, 3}), Wave({1, 2, 3})},
            Wave({1, 2, 3}));
  CheckRule(18, "y = Concat(a, b)", {{"axis", 1}}, {x, Wave({7, 0})}, x);
  for (const Tensor& pads : {Ints({-4, 3}), Ints({3, -4})}) {
    CheckRule(18, "y = Pad(a, b, c)", {}, {Wave({3}), pads, Tensor::Scalar(9.f)},
              Make({2}, {9, 9}));
  }
}

TEST_CASE("A pool's window may be larger than its input by less than two strides") {
  const Tensor x = Make({1, 1, 2}, {2, 4});
  const auto window = [](int64_t size, Attributes others = {}) {
    others.Set({"kernel_shape", Attribute::Ints{size}});
    others.Set({"strides", Attribute::Ints{2}});
    return others;
  };
  CheckRule(19, "y = MaxPool(a)", window(3), {x}, Make({1, 1, 1}, {4}));
  CheckRule(19, "y = AveragePool(a)", window(3), {x}, Make({1, 1, 1}, {3}));
  CheckRule(19, "y = AveragePool(a)", window(3, {{"count_include_pad", 1}}), {x},
            Make({1, 1, 1}, {2}));
  CheckRule(19, "y = LpPool(a)", window(3), {x}, Make({1, 1, 1}, {4.472}));
  CheckRule(19, "y = MaxPool(a)", window(5), {x}, Wave({1, 1, 0}));
  CHECK_ERROR(RunNode(19, "y = MaxPool(a)", window(6), {x}), "does not fit");
}

TEST_CASE("Zero points of an integer product may be shaped to broadcast") {
  const auto bytes = [](Shape shape, std::vector<uint8_t> values) {
    return Make(std::move(shape), std::move(values));
  };
  const Tensor a = bytes({2, 1, 2}, {1, 2, 3, 4});
  const Tensor b = bytes({2, 2}, {5, 6, 7, 8});
  CheckRule(18, "y = MatMulInteger(a, b, , d)", {}, {a, b, bytes({1, 2}, {1, 2})},
            Make<int32_t>({2, 1, 2}, {16, 16, 36, 36}));
  CheckRule(18, "y = MatMulInteger(a, b, c)", {}, {a, b, bytes({2, 1, 1}, {1, 4})},
            Make<int32_t>({2, 1, 2}, {7, 8, -5, -6}));
}

TEST_CASE("DeformConv samples between pixels, and reads zeros outside") {
  // The two taps of the first output move down by a half and right by a half. The second output's
  // first tap moves off the image.
  const Tensor x = Make({1, 1, 2, 3}, {1, 2, 3, 5, 6, 7});
  const Tensor offsets = Make({1, 4, 1, 2}, {0.5, -2, 0, 0, 0, 0, 0.5, 0});
  const Attributes every_other_row = {{"strides", {2, 1}}, {"kernel_shape", {1, 2}}};
  const Tensor w = Make({1, 1, 1, 2}, {1, 10});
  CheckRule(19, "y = DeformConv(a, b, c)", every_other_row, {x, w, offsets},
            Make({1, 1, 1, 2}, {28, 30}));
  CheckRule(19, "y = DeformConv(a, b, c, d, e)", every_other_row,
            {x, w, offsets, Make({1}, {100}), Make({1, 2, 1, 2}, {2, 1, 1, 0.5})},
            Make({1, 1, 1, 2}, {131, 115}));
}

TEST_CASE("Long Fourier transforms") {
  for (const int64_t length : {2048, 1030}) {
    // An impulse at 1 has the spectrum exp(-2 pi i k / length).
    std::vector<float> impulse(length), spectrum;
    impulse[1] = 1;
    for (int64_t k = 0; k <= length / 2; ++k) {
      const double angle =
          -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length);
      spectrum.insert(spectrum.end(),
                      {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))});
    }
    const Tensor half = Make({1, length / 2 + 1, 2}, spectrum);
    CheckRule(17, "y = DFT(a, b)", {{"onesided", 1}},
              {Make({1, 2, 1}, {0, 1}), Tensor::Scalar(length)}, half);
    CheckRule(17, "y = DFT(a)", {{"onesided", 1}, {"inverse", 1}}, {half},
              Make({1, length, 1}, impulse));
  }
}

}  // namespace
}  // namespace troupe::test
