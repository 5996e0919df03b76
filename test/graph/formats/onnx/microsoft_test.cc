// The operators that ONNX Runtime's optimiser writes. The expected values are ONNX Runtime's.
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "test/graph/formats/onnx/one_node.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

TEST_CASE("ONNX Runtime's forms of GELU") {
  CheckRule(21, "y = com.microsoft.Gelu(a)", {}, {Wave({4})},
            Make({4}, {0.6731, 0.7442, 0.0785, -0.17}));
  CheckRule(21, "y = com.microsoft.BiasGelu(a, b)", {}, {Wave({2, 2}), Make({2}, {-3, 1})},
            Make({2, 2}, {-0.0333, 1.856, -0.0061, 0.145}));
  CheckRule(21, "y = com.microsoft.FastGelu(a)", {}, {Make({2}, {-2.5, 2.5})},
            Make({2}, {-0.0151, 2.485}));
  CheckRule(21, "y = com.microsoft.FastGelu(a, b)", {}, {Wave({2, 2}), Make({2}, {-3, 1})},
            Make({2, 2}, {-0.0331, 1.856, -0.0056, 0.145}));
  CheckRule(21, "y = com.microsoft.QuickGelu(a)", {}, {Wave({4})},
            Make({4}, {0.6793, 0.7498, 0.079, -0.1636}));
}

TEST_CASE("Normalisations with a skip or an embedding") {
  CheckRule(21, "y = com.microsoft.SkipLayerNormalization(a, b, c, d, e)", {},
            {Wave({2, 1, 3}), Wave({1, 3}, 3), Wave({3}, 6), Wave({3}, 9), Wave({3}, 12)},
            Make({2, 1, 3}, {-1.02, 0.399, -0.8207, -1.109, -1.537, 0.0413}));
  CheckRule(21, "u, , , y = com.microsoft.SkipLayerNormalization(a, b, c, , e)", {},
            {Wave({1, 1, 3}), Wave({1, 1, 3}, 3), Wave({3}, 6), Wave({3}, 12)},
            Make({1, 1, 3}, {0.5048, 0.941, 0.512}));
  CheckRule(21, "y = com.microsoft.SkipLayerNormalization(a, b, c)", {},
            {Make({1, 1, 2}, {0.001, -0.001}), Make({1, 1, 2}, {0, 0}), Make({2}, {1, 1})},
            Make({1, 1, 2}, {1, -1}));
  CheckRule(21, "y = com.microsoft.SkipSimplifiedLayerNormalization(a, b, c, d)",
            {{"epsilon", 0.5}}, {Wave({1, 2, 3}), Wave({1, 2, 3}, 3), Wave({3}, 6), Wave({3}, 9)},
            Make({1, 2, 3}, {-0.2891, -0.9949, -0.2665, -0.4218, -0.9564, -0.166}));
  CheckRule(21, "y, v = com.microsoft.EmbedLayerNormalization(a, b, c, d, e, f, g)", {},
            {Make<int32_t>({1, 2}, {2, 0}), Make<int32_t>({1, 2}, {0, 1}), Wave({3, 3}, 6),
             Wave({4, 3}, 9), Wave({2, 3}, 12), Wave({3}, 15), Wave({3}, 18)},
            Make({1, 2, 3}, {0.5369, -0.0987, 0.6173, 0.0689, -0.1058, 1.844}));
  CheckRule(21, "u, v, y = com.microsoft.EmbedLayerNormalization(a, , c, d, , f, g, , i)", {},
            {Make<int32_t>({1, 2}, {2, 0}), Wave({3, 3}, 6), Wave({4, 3}, 9), Wave({3}, 15),
             Wave({3}, 18), Make<int32_t>({1, 2}, {3, 1})},
            Make({1, 2, 3}, {0.57, 1.904, 1.487, 1.077, 1.98, 1.062}));
  CheckRule(21, "u, y = com.microsoft.EmbedLayerNormalization(a, , c, d, , f, g, h)", {},
            {Make<int32_t>({1, 3}, {2, 0, 1}), Wave({3, 3}, 6), Wave({4, 3}, 9), Wave({3}, 15),
             Wave({3}, 18), Make<int32_t>({1, 3}, {1, 0, 1})},
            Make<int32_t>({1}, {2}));
}

TEST_CASE("Fused products and convolutions") {
  CheckRule(21, "y = com.microsoft.FusedMatMul(a, b)",
            {{"transA", 1}, {"transB", 1}, {"alpha", 0.5}}, {Wave({3, 2}), Wave({2, 3}, 3)},
            Make({2, 2}, {-0.2521, 0.1486, 0.0578, -0.1333}));
  CheckRule(21, "y = com.microsoft.FusedMatMul(a, b)", {{"transBatchA", 1}, {"transBatchB", 1}},
            {Wave({1, 2, 3}), Wave({3, 2, 2}, 3)},
            Make({2, 1, 2}, {0.1871, -0.3729, 0.4563, 0.28}));
  CheckRule(21, "y = com.microsoft.FusedGemm(a, b, c)",
            {{"alpha", 2.0}, {"activation", "LeakyRelu"}, {"activation_alpha", 0.25}},
            {Wave({2, 3}), Wave({3, 2}, 3), Wave({2}, 6)},
            Make({2, 2}, {-0.2114, 0.6867, 1.786, 0.9505}));
  CheckRule(21, "y = com.microsoft.FusedConv(a, b, c, d)",
            {{"activation", "Clip"}, {"activation_params", Attribute::Floats{-0.5, 1.5}}},
            {Wave({1, 2, 3}), Wave({2, 2, 2}, 3), Wave({2}, 6), Wave({1, 2, 2}, 9)},
            Make({1, 2, 2}, {-0.5, -0.5, 1.5, 1.5}));
  CHECK_ERROR(RunNode(21, "y = com.microsoft.FusedConv(a, b)", {{"activation", "Clip"}},
                      {Wave({1, 1, 1}), Wave({1, 1, 1})}),
              "2 activation_params");
  CHECK_ERROR(RunNode(21, "y = com.microsoft.FusedGemm(a, b)", {{"activation", "Novel"}},
                      {Wave({1, 1}), Wave({1, 1})}),
              "'Novel'");
}

TEST_CASE("Attention projects its input, and takes each form of mask") {
  CheckRule(21, "y = com.microsoft.Attention(a, b, c, d)", {{"num_heads", 2}},
            {Wave({2, 3, 3}), Wave({3, 6}, 3), Wave({6}, 6), Make<int32_t>({2}, {2, 3})},
            Make({2, 3, 2}, {-0.2337, -1.343, -2.809, 0.5113, -0.2587, -1.428, -2.932, 0.7778,
                             -0.8097, -1.639, -2.917, 0.7718}));
  CheckRule(21, "y = com.microsoft.Attention(a, b, c, d)", {{"num_heads", 1}},
            {Wave({1, 3, 3}), Wave({3, 6}, 3), Wave({6}, 6), Make<int32_t>({2}, {3, 1})},
            Make({1, 3, 2}, {-1.379, -0.7401, 0.1669, 0.2077, -1.599, -0.8754}));
  CheckRule(21, "y = com.microsoft.Attention(a, b, c, d)",
            {{"num_heads", 1}, {"unidirectional", 1}, {"scale", 2.0}},
            {Wave({1, 3, 3}), Wave({3, 6}, 3), Wave({6}, 6), Make<int32_t>({1, 3}, {1, 0, 1})},
            Make({1, 3, 2}, {0.8621, 0.5196, 0.8621, 0.5196, 0.9446, 0.6356}));
  CheckRule(21, "y = com.microsoft.Attention(a, b, c, d, , f)",
            {{"num_heads", 1},
             {"qkv_hidden_sizes", Attribute::Ints{2, 2, 1}},
             {"mask_filter_value", -1.0}},
            {Wave({1, 2, 3}), Wave({3, 5}, 3), Wave({5}, 6), Make<int32_t>({1, 2, 2}, {1, 0, 0, 0}),
             Wave({1, 1, 2, 2}, 15)},
            Make({1, 2, 1}, {-0.5235, -1.768}));
  CheckRule(21, "y, v = com.microsoft.Attention(a, b, c, , e)",
            {{"num_heads", 2}, {"unidirectional", 1}},
            {Wave({1, 3, 3}), Wave({3, 6}, 3), Wave({6}, 6), Wave({2, 1, 2, 1, 1}, 12)},
            Make({1, 3, 2}, {0.7787, 0.2145, -2.292, -0.1643, 0.3686, -1.128}));
  CheckRule(
      21, "u, y = com.microsoft.Attention(a, b, c, , e)", {{"num_heads", 2}},
      {Wave({1, 1, 3}), Wave({3, 6}, 3), Wave({6}, 6), Wave({2, 1, 2, 1, 1}, 12)},
      Make({2, 1, 2, 2, 1}, {0.4202, -0.4169, 0.9906, 0.412, 0.6503, 0.8621, -0.2879, 0.5196}));
  CheckRule(21, "y = com.microsoft.QAttention(a, b, c, d, e, , g, h)", {{"num_heads", 1}},
            {Make<uint8_t>({1, 2, 2}, {1, 9, 7, 2}),
             Make<int8_t>({2, 6}, {1, -2, 3, 4, 5, -6, 6, 5, -4, 3, 2, 1}), Wave({6}, 6),
             Make({}, {0.25}), Make({6}, {0.1, 0.2, 0.3, 0.4, 0.5, 0.6}), Make<uint8_t>({}, {4}),
             Make<int8_t>({6}, {0, 0, 0, 0, 0, 0})},
            Make({1, 2, 2}, {0.3307, -3.394, -0.1267, -1.919}));
  CHECK_ERROR(RunNode(21, "y = com.microsoft.Attention(a, b)", {{"num_heads", 0}},
                      {Wave({1, 1, 1}), Wave({1, 3})}),
              "num_heads");
  CHECK_ERROR(RunNode(21, "y = com.microsoft.Attention(a, b)", {{"num_heads", 1}, {"do_rotary", 1}},
                      {Wave({1, 1, 1}), Wave({1, 3})}),
              "do_rotary");
}

TEST_CASE("MultiHeadAttention takes new keys, a past or a finished cache") {
  CheckRule(21, "y = com.microsoft.MultiHeadAttention(a, b, c, d, e, f)", {{"num_heads", 2}},
            {Wave({1, 2, 4}), Wave({1, 3, 4}, 3), Wave({1, 3, 2}, 6), Wave({10}, 9),
             Make<int32_t>({1, 3}, {1, 0, 1}), Wave({1, 2, 2, 3}, 15)},
            Make({1, 2, 2}, {-0.7176, 0.7995, -0.6095, -0.0308}));
  CheckRule(21, "y = com.microsoft.MultiHeadAttention(a, b, c)",
            {{"num_heads", 1}, {"unidirectional", 1}},
            {Wave({1, 2, 2}), Wave({1, 4, 2}, 3), Wave({1, 4, 2}, 6)},
            Make({1, 2, 2}, {0.657, 0.9894, 0.231, 0.483}));
  CheckRule(21, "y, v, w = com.microsoft.MultiHeadAttention(a, b, c, , , , g, h)",
            {{"num_heads", 1}, {"unidirectional", 1}},
            {Wave({1, 2, 2}), Wave({1, 2, 2}, 3), Wave({1, 2, 2}, 6), Wave({1, 1, 1, 2}, 18),
             Wave({1, 1, 1, 2}, 21)},
            Make({1, 2, 2}, {0.0903, -0.5729, 0.4531, 0.2218}));
  CheckRule(21, "u, v, y = com.microsoft.MultiHeadAttention(a, b, c, d, , , g, h)",
            {{"num_heads", 1}},
            {Wave({1, 1, 2}), Wave({1, 1, 2}, 3), Wave({1, 1, 2}, 6), Wave({6}, 9),
             Wave({1, 1, 1, 2}, 18), Wave({1, 1, 1, 2}, 21)},
            Make({1, 1, 2, 2}, {-0.0089, -0.8462, 1.648, 1.64}));
  CheckRule(21, "y = com.microsoft.MultiHeadAttention(a, b, c, d)", {{"num_heads", 2}},
            {Wave({1, 1, 4}), Wave({1, 2, 3, 2}, 3), Wave({1, 2, 3, 2}, 6), Wave({12}, 9)},
            Make({1, 1, 4}, {-0.0767, -0.0791, 0.214, 0.2118}));
}

TEST_CASE("ONNX Runtime's RotaryEmbedding takes a first position or all of them") {
  CheckRule(21, "y = com.microsoft.RotaryEmbedding(a, b, c, d)", {},
            {Wave({1, 2, 4}), Make<int64_t>({1}, {1}), Wave({3, 1}, 6), Wave({3, 1}, 9)},
            Make({1, 2, 4}, {1.742, 0.0582, -0.6172, -0.8899, -0.5451, 0.3994, 0.8016, 0.0552}));
  CheckRule(21, "y = com.microsoft.RotaryEmbedding(a, b, c, d)", {{"interleaved", 1}},
            {Wave({1, 1, 2, 4}), Make<int64_t>({1, 2}, {2, 0}), Wave({3, 2}, 6), Wave({3, 2}, 9)},
            Make({1, 1, 2, 4}, {-1.742, -0.0757, 0.4164, 0.4978, -0.782, 0.3381, 1.639, 0.3218}));
  CheckRule(21, "y = com.microsoft.RotaryEmbedding(a, b, c, d)",
            {{"num_heads", 1}, {"rotary_embedding_dim", 4}},
            {Wave({1, 1, 6}), Make<int64_t>({1, 1}, {2}), Wave({3, 2}, 6), Wave({3, 2}, 9)},
            Make({1, 1, 6}, {-0.9813, 0.0042, 0.6924, 0.9974, -0.9589, -0.2794}));
}

// There are 4 query heads and 2 cache heads, of 16 numbers. `expected` has the second of each 16.
void CheckGrouped(std::string_view node, Attributes attributes, const std::vector<Tensor>& inputs,
                  const Tensor& expected) {
  attributes.Set({"num_heads", 4});
  attributes.Set({"kv_num_heads", 2});
  for (const bool sizes_known : {true, false}) {
    CAPTURE(node, sizes_known);
    const Tensor y = Must(RunNode(21, node, attributes, inputs, sizes_known))[0];
    std::vector<float> samples;
    for (int64_t i = 1; i < y.size(); i += 16) samples.push_back(y.data<float>()[i]);
    CHECK_CLOSE(Tensor::FromVector(samples), expected, 6e-4);
  }
}

TEST_CASE("GroupQueryAttention keeps a length for each row of its cache") {
  CheckGrouped("y, v, w = com.microsoft.GroupQueryAttention(a, b, c, , , f, g)", {},
               {Wave({2, 2, 64}), Wave({2, 2, 32}, 3), Wave({2, 2, 32}, 6),
                Make<int32_t>({2}, {1, 0}), Make<int32_t>({}, {2})},
               Make({16}, {0.9894, 0.9894, -0.9056, -0.9056, 0.9233, 0.8053, -0.6172, -0.8123,
                           0.2538, 0.2538, 0.0354, 0.0354, 0.2538, 0.2538, 0.0354, 0.0354}));
  CheckGrouped("y, v, w = com.microsoft.GroupQueryAttention(a, b, c, d, e, f, g, h, i)",
               {{"do_rotary", 1}},
               {Wave({2, 1, 64}), Wave({2, 1, 32}, 3), Wave({2, 1, 32}, 6), Wave({2, 2, 3, 16}, 9),
                Wave({2, 2, 3, 16}, 12), Make<int32_t>({2}, {2, 1}), Make<int32_t>({}, {3}),
                Wave({6, 8}, 21), Wave({6, 8}, 24)},
               Make({8}, {-0.1027, 0.7848, -0.7524, -0.0734, 0.0372, 0.6129, -0.3315, 0.4701}));
  CheckGrouped("u, y, w = com.microsoft.GroupQueryAttention(a, b, c, d, e, f, g, h, i)",
               {{"do_rotary", 1}, {"rotary_interleaved", 1}},
               {Wave({2, 1, 64}), Wave({2, 1, 32}, 3), Wave({2, 1, 32}, 6), Wave({2, 2, 3, 16}, 9),
                Wave({2, 2, 3, 16}, 12), Make<int32_t>({2}, {2, 1}), Make<int32_t>({}, {3}),
                Wave({6, 8}, 21), Wave({6, 8}, 24)},
               Make({12}, {-1, 0.9564, -0.1641, 0.6367, -0.3878, 0.1031, 0.1848, -0.3559, 0,
                           -0.8733, 0.5954, 0}));
  CheckGrouped("y, v, w = com.microsoft.GroupQueryAttention(a, , , d, e, f, g)",
               {{"local_window_size", 2}, {"softcap", 0.5}},
               {Wave({1, 2, 128}), Wave({1, 2, 2, 16}, 9), Wave({1, 2, 2, 16}, 12),
                Make<int32_t>({1}, {3}), Make<int32_t>({}, {4})},
               Make({8}, {-0.7845, -0.7803, -0.3277, 0.3746, -0.3838, -0.4116, 0.4131, 0.1703}));
  CheckGrouped(
      "u, y, w = com.microsoft.GroupQueryAttention(a, b, c, , , f, g, h, i, j)", {{"do_rotary", 1}},
      {Wave({1, 2, 64}), Wave({1, 2, 32}, 3), Wave({1, 2, 32}, 6), Make<int32_t>({1}, {1}),
       Make<int32_t>({}, {2}), Wave({6, 8}, 21), Wave({6, 8}, 24), Make<int64_t>({1, 2}, {3, 0})},
      Make({4}, {-0.0083, -0.2015, -0.0707, 0.5634}));
  CheckGrouped(
      "y, v, w = com.microsoft.GroupQueryAttention(a, b, c, d, e, f, g, h, i, j, k, l)",
      {{"do_rotary", 1}},
      {Wave({1, 1, 64}), Wave({1, 1, 32}, 3), Wave({1, 1, 32}, 6), Wave({1, 2, 2, 16}, 9),
       Wave({1, 2, 2, 16}, 12), Make<int32_t>({1}, {2}), Make<int32_t>({}, {3}), Wave({6, 8}, 21),
       Wave({6, 8}, 24), Make<int64_t>({1, 1}, {5}), Wave({1, 4, 1, 3}, 30), Wave({4}, 33)},
      Make({4}, {-0.078, 0.5784, -0.8001, 0.3092}));
  CheckGrouped("y, v, w = com.microsoft.GroupQueryAttention(a, b, c, , , f, g)",
               {{"smooth_softmax", 1}, {"causal", 0}},
               {Wave({1, 2, 64}), Wave({1, 2, 32}, 3), Wave({1, 2, 32}, 6), Make<int32_t>({1}, {1}),
                Make<int32_t>({}, {2})},
               Make({8}, {0.1998, 0.7967, -0.6491, -0.1971, 0.4088, 0.6429, -0.4922, -0.5729}));
  for (const int32_t last : {-1, 2}) {
    CHECK_ERROR(
        RunNode(21, "y = com.microsoft.GroupQueryAttention(a, b, c, d, e, f, g)",
                {{"num_heads", 1}, {"kv_num_heads", 1}},
                {Wave({1, 1, 2}), Wave({1, 1, 2}), Wave({1, 1, 2}), Wave({1, 1, 1, 2}),
                 Wave({1, 1, 1, 2}), Make<int32_t>({1}, {last}), Tensor::Scalar<int32_t>(2)}),
        "'y'", "out of range");
  }
}

TEST_CASE("DynamicQuantizeLSTM rounds its input, and has transposed weights") {
  CheckRule(21, "y = com.microsoft.DynamicQuantizeLSTM(a, b, c, , , , , , i, j, k, l)",
            {{"hidden_size", 1}},
            {Make({2, 1, 2}, {25.5, 0.14, 0.36, 0.04}),
             Make<int8_t>({1, 2, 4}, {1, 2, -1, 1, 90, -80, 70, 60}),
             Make<int8_t>({1, 1, 4}, {9, -7, 5, 30}), Make({1, 4}, {0.01, 0.02, 0.03, 0.04}),
             Make<int8_t>({1, 4}, {0, 0, 0, 0}), Make({1}, {0.05}), Make<int8_t>({1}, {0})},
            Make({2, 1, 1, 1}, {0.3237, 0.2223}));
}

TEST_CASE("An optimised encoder layer is fused as a plain one is") {
  OnnxGraph graph;
  graph.Input("x", {"batch", "tokens", 8})
      .Input("mask", {DType::kInt32, {"batch", "tokens"}})
      .Initializer("qkv", Wave({8, 24}))
      .Initializer("qkv_bias", Wave({24}))
      .Initializer("w", Wave({8, 8}))
      .Initializer("row", Wave({8}))
      .Node("a = com.microsoft.Attention(x, qkv, qkv_bias, mask)", {{"num_heads", 2}})
      .Node("b = MatMul(a, w)")
      .Node("c = com.microsoft.SkipLayerNormalization(b, x, row, row, row)")
      .Node("d = MatMul(c, w)")
      .Node("y = com.microsoft.BiasGelu(d, row)");
  const std::string ops = OpNames(Optimized(Must(LoadProto(graph.Outputs("y").Model()))));
  CAPTURE(ops);
  CHECK(ops.find(" Attention ") != std::string::npos);
  CHECK(ops.ends_with(" FusedMatMul LayerNorm FusedMatMul"));
  for (const char* unfused : {" MatMul", "Add", "Transpose", "Softmax"})
    CHECK(ops.find(unfused) == std::string::npos);
}

// Each table has a scale and a zero point of its own. The sums are [5, 7], and normalise to [-1,
// 1].
TEST_CASE("QEmbedLayerNormalization dequantises its tables and its weights") {
  const auto bytes = [](Shape shape, std::vector<uint8_t> values) {
    return Make(std::move(shape), std::move(values));
  };
  const Tensor one = Tensor::Scalar(1.f);
  const Tensor zero = Tensor::Scalar<uint8_t>(0);
  CheckRule(21,
            "y, z = com.microsoft.QEmbedLayerNormalization(a, , b, c, , d, e, , f, g, , h, i, j, "
            "k, , l, m)",
            {},
            {Make<int32_t>({1, 1}, {1}), bytes({2, 2}, {0, 0, 10, 6}), bytes({1, 2}, {0, 2}),
             bytes({2}, {3, 4}), bytes({2}, {10, 20}), Tensor::Scalar(0.5f), Tensor::Scalar(2.f),
             one, Tensor::Scalar(0.5f), zero, zero, Tensor::Scalar<uint8_t>(1), zero},
            Make({1, 1, 2}, {3, 13}));
}

}  // namespace
}  // namespace troupe::test
