// Common layers must offer enough parallel items for a large machine, which the test needs no such
// machine to see.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "test/support/int8_network.h"
#include "test/support/kernel_check.h"

namespace troupe::test {
namespace {

using Build = std::function<Value(Int8Network&)>;

// The layer must be one node, whose largest loop has at least `most` items and whose other loops
// have at least `least`.
void CheckItems(std::string_view layer, int64_t most, const Build& build, int64_t least = 0) {
  Int8Network n;
  n.Output("y", build(n));
  const Graph graph = Must(n.Finish());
  for (const Isa isa : SupportedIsas()) {
    if (isa.name() == "baseline") continue;  // It may lack the kernel, and is slow.
    const std::vector<KernelUse> uses = SurveyKernels(graph, n.inputs(), isa);
    REQUIRE(uses.size() == 1);
    INFO(layer << " by " << uses[0].name << " on " << isa.name());
    REQUIRE(!uses[0].loop_items.empty());
    CHECK(std::ranges::max(uses[0].loop_items) >= most);
    CHECK(std::ranges::min(uses[0].loop_items) >= least);
  }
}

Value FloatConv(Int8Network& n, Value x, const Shape& weights, int64_t stride = 1,
                int64_t groups = 1) {
  return n.Op("Conv", {x, n.Constant(n.random.Floats(weights))},
              {{"padding", "same"}, {"strides", {stride, stride}}, {"groups", groups}});
}

Build ConvOf(int64_t size, int64_t channels, const Shape& weights, int64_t stride = 1) {
  return [=](Int8Network& n) {
    return FloatConv(n, n.FedFloats({1, size, size, channels}), weights, stride,
                     channels / weights.back());
  };
}

Build Int8ConvOf(int64_t size, int64_t channels, const Shape& weights) {
  return [=](Int8Network& n) {
    const Value x = n.FedBytes({1, size, size, channels});
    const Attributes attributes = {{"padding", "same"}, {"groups", channels / weights.back()}};
    return n.Quantized(n.Op("Conv", {x, n.Weights(weights, 0)}, attributes), 0.5f);
  };
}

Build UnaryOf(std::string_view op, const Shape& shape, const Attributes& attributes = {}) {
  return [=](Int8Network& n) { return n.Op(op, {n.FedFloats(shape)}, attributes)[0]; };
}

TEST_CASE("Products and convolutions have enough items") {
  CheckItems("dense", 100, [](Int8Network& n) {
    return n.MatMul(n.FedFloats({128, 384}), n.Constant(n.random.Floats({384, 384})));
  });
  CheckItems("batched product", 64, [](Int8Network& n) {
    return n.MatMul(n.FedFloats({4, 192, 64}), n.FedFloats({4, 64, 256}));
  });
  CheckItems("pointwise", 64, ConvOf(7, 128, {512, 1, 1, 128}));
  CheckItems("strided 3x3", 100, ConvOf(28, 32, {256, 3, 3, 32}, 2));
  CheckItems("grouped", 64, ConvOf(7, 256, {256, 1, 1, 16}));
  CheckItems("Winograd, many tiles", 24, ConvOf(56, 64, {64, 3, 3, 64}));
  CheckItems("Winograd, few tiles", 128, ConvOf(28, 128, {128, 3, 3, 128}), 64);
  CheckItems("depthwise", 64, ConvOf(7, 960, {960, 3, 3, 1}));
  CheckItems(
      "separable", 64,
      [](Int8Network& n) {
        return FloatConv(n, ConvOf(12, 256, {256, 5, 5, 1})(n), {256, 1, 1, 256});
      },
      48);
  CheckItems("int8 pointwise", 100, Int8ConvOf(14, 64, {384, 1, 1, 64}));
  CheckItems("int8 depthwise", 64, Int8ConvOf(14, 384, {384, 3, 3, 1}));
}

TEST_CASE("Attention has enough items") {
  CheckItems(
      "attention", 128,
      [](Int8Network& n) {
        const Value scores = n.MatMul(n.FedFloats({12, 128, 32}), n.FedFloats({12, 32, 128}));
        return n.MatMul(n.Softmax(scores), n.FedFloats({12, 128, 32}));
      },
      12);
}

TEST_CASE("The layers between products have enough items") {
  CheckItems("pool", 64,
             UnaryOf("MaxPool", {1, 24, 24, 128}, {{"window", {2, 2}}, {"strides", {2, 2}}}));
  CheckItems("pool along a line", 64, UnaryOf("MaxPool", {1, 2000, 32}, {{"window", {3}}}));
  CheckItems("global pool", 32, UnaryOf("AveragePool", {1, 7, 7, 2048}, {{"window", {7, 7}}}));
  CheckItems("elementwise", 128, UnaryOf("Gelu", {128, 384}));
  CheckItems("layer norm", 128, UnaryOf("LayerNorm", {128, 384}));
  CheckItems("softmax", 128, UnaryOf("Softmax", {128, 384}));
  CheckItems("transpose", 64, UnaryOf("Transpose", {512, 512}));
  CheckItems("concat", 64, [](Int8Network& n) {
    return n.Concat({n.FedFloats({1, 28, 28, 64}), n.FedFloats({1, 28, 28, 64})}, 3);
  });
  for (const char* mode : {"nearest", "linear"}) {
    CheckItems(mode, 128, [&](Int8Network& n) -> Value {
      return n.Op("Resize", {n.FedFloats({1, 6, 6, 256}), n.Ints({1, 12, 12, 256})},
                  {{"mode", mode}});
    });
  }
}

}  // namespace

}  // namespace troupe::test
