// Integer kernels against the interpreter, on every target.
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "test/support/int8_network.h"
#include "test/support/kernel_check.h"
#include "troupe/engine.h"

namespace troupe::test {
namespace {

using IntList = Attribute::Ints;

// Mostly one that spreads sums of `depth` products over the bytes; at times one that saturates.
float ScaleForSums(Int8Network& n, int64_t depth) {
  return 0.03f * std::sqrt(static_cast<float>(depth)) * n.random.Pick({0.05f, 1.f, 1.f, 4.f, 30.f});
}

Value PerhapsClamped(Int8Network& n, Value x) {
  if (n.random.OneIn(2)) return x;
  return n.random.OneIn(2) ? n.Relu(x) : n.Op("Clamp", {x}, {{"min", -1.5}, {"max", 6}})[0];
}

Attributes AnyWindow(Int8Network& n, const Shape& window, bool dilated = true) {
  IntList strides, dilations, pads;
  for (size_t i = 0; i < window.size(); ++i) {
    strides.push_back(n.random.Pick({1, 1, 2, 3}));
    dilations.push_back(dilated ? n.random.Pick({1, 1, 1, 2}) : 1);
  }
  for (size_t i = 0; i < 2 * window.size(); ++i) {
    pads.push_back(n.random.Int(0, window[i % window.size()] - 1));
  }
  return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
}

Shape ImagesFor(Int8Network& n, const Shape& window, int64_t channels) {
  Shape shape = {n.random.Pick({1, 1, 2})};
  for (const int64_t size : window) {
    shape.push_back(2 * size - 1 +
                    (n.random.OneIn(4) ? 0 : n.random.Int(0, window.size() == 3 ? 1 : 6)));
  }
  shape.push_back(channels);
  return shape;
}

void CheckInt8Conv(Int8Network& n, const Shape& window, int64_t groups, int64_t inputs,
                   int64_t outputs) {
  Shape weights = window;
  weights.insert(weights.begin(), groups * outputs);
  weights.push_back(inputs);
  Attributes attributes = AnyWindow(n, window);
  attributes.Set({"groups", groups});
  const Value x = n.FedBytes(ImagesFor(n, window, groups * inputs));
  const Value w = n.Weights(weights, 0);
  const Value bias = n.random.OneIn(4) ? Value() : n.Constant(n.random.Floats({weights[0]}, -3, 3));
  const Value y = PerhapsClamped(n, n.Op("Conv", {x, w, bias}, attributes));
  n.CheckBecomes(n.Quantized(y, ScaleForSums(n, Product(window) * inputs)), "QuantizedFusedConv");
}

TEST_CASE("Convolutions of bytes are within a step") {
  const ExpectKernels kernels({"int8 gemm"});
  for (int seed = 0; seed < 120; ++seed) {
    INFO("seed " << seed);
    Int8Network n(seed);
    const Shape window = n.random.OneIn(3) ? Shape{1, 1} : n.random.RandomShape(1 + seed % 3, 3);
    const int64_t groups = n.random.Pick({1, 1, 1, 3});
    const int64_t inputs = n.random.Pick({1, 3, 4, 8, 19});
    CheckInt8Conv(n, window, groups, inputs, n.random.Pick({2, 8, 16, 24, 41, 70}));
  }
}

TEST_CASE("Depthwise convolutions of bytes are within a step") {
  const ExpectKernels kernels({"int8 depthwise"});
  for (int seed = 0; seed < 120; ++seed) {
    INFO("seed " << seed);
    Int8Network n(seed);
    const Shape window = seed % 10 == 0      ? Shape{5, 1}
                         : n.random.OneIn(2) ? Shape{3, 3}
                                             : n.random.RandomShape(1 + seed % 2, 5);
    CheckInt8Conv(n, window, n.random.Pick({2, 8, 24, 37, 64, 144}), 1, 1);
  }
}

// The float product of `x` and weights that are stored either way round.
Value ByWeights(Int8Network& n, Value x, int64_t depth, int64_t columns) {
  const bool transposed = n.random.OneIn(2);
  const Value w = transposed ? n.Weights({columns, depth}, 0) : n.Weights({depth, columns}, 1);
  const Value y = n.Op("MatMul", {x, w}, {{"transpose_b", transposed}});
  return n.random.OneIn(3) ? y : n.Add(y, n.Constant(n.random.Floats({columns}, -3, 3)));
}

TEST_CASE("Matrix products by bytes are within a step, from and to bytes or floats") {
  const ExpectKernels kernels({"int8 gemm"});
  for (int seed = 0; seed < 160; ++seed) {
    INFO("seed " << seed);
    Int8Network n(seed);
    const int64_t rows = n.random.Pick<int64_t>({1, n.random.Int(2, 30), 203});
    const int64_t depth = n.random.Int(2, rows > 30 ? 20 : 150);
    const int64_t columns = n.random.Int(2, rows > 30 ? 70 : 300);
    const Value x =
        seed % 4 == 3 ? n.Fed(n.random.Floats({rows, depth})) : n.FedBytes({rows, depth});
    Value y = ByWeights(n, x, depth, columns);
    if (seed % 4 < 2) {
      y = PerhapsClamped(n, y);
      n.CheckBecomes(n.Quantized(y, ScaleForSums(n, depth)), "QuantizedFusedMatMul");
      continue;
    }
    if (n.random.OneIn(2)) y = n.Add(y, n.Fed(n.random.Floats({rows, columns})));
    if (n.random.OneIn(2)) y = n.Op(n.random.Pick({"Relu", "Gelu"}), {y});
    n.CheckBecomes(y, "QuantizedFusedMatMul", 1e-4);
  }
}

TEST_CASE("Convolutions of floats by bytes compute in float") {
  const ExpectKernels kernels({"int8 gemm"});
  for (int seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    Int8Network n(seed);
    const Shape window = seed % 2 == 0 ? Shape{1, 1} : n.random.RandomShape(2, 3);
    const int64_t groups = n.random.Pick({1, 1, 2});
    const int64_t inputs = n.random.Pick({2, 5, 50});
    Attributes attributes = seed % 2 == 0 ? Attributes() : AnyWindow(n, window);
    attributes.Set({"groups", groups});
    const Value x = n.Fed(n.random.Floats(ImagesFor(n, window, groups * inputs)));
    const Value w = n.Weights({groups * n.random.Int(1, 40), window[0], window[1], inputs}, 0);
    n.CheckBecomes(n.Op("Conv", {x, w}, attributes), "QuantizedFusedConv", 1e-4);
  }
}

// Floats of `shape` that are rounded to bytes. Their magnitude varies along the first axes.
Value FedRounded(Int8Network& n, const Shape& shape, int batch_axes) {
  Tensor x = n.random.Floats(shape);
  const int64_t slice = Product(absl::MakeSpan(shape).subspan(batch_axes));
  for (int64_t i = 0; i < x.size(); ++i) {
    x.mutable_data<float>()[i] += static_cast<float>(i / slice % 4) - 1;
  }
  return n.Rounded(n.Fed(x), batch_axes, n.random.OneIn(3));
}

TEST_CASE("Each row of a product, and each image of a convolution, may have its own scale") {
  const ExpectKernels kernels({"dynamic quantization", "int8 gemm"});
  for (int seed = 0; seed < 30; ++seed) {
    INFO("seed " << seed);
    Int8Network dense(seed);
    Shape shape = dense.random.RandomShape(seed % 3, 14);
    const int64_t depth = dense.random.Int(2, 90);
    shape.push_back(depth);
    const Value rows = FedRounded(dense, shape, seed % 3);
    dense.CheckBecomes(ByWeights(dense, rows, depth, dense.random.Int(2, 280)),
                       "DynamicQuantize QuantizedFusedMatMul", 1e-4);

    Int8Network n(seed);
    const Shape window = seed % 2 == 0 ? Shape{1, 1} : n.random.RandomShape(2, 3);
    shape = ImagesFor(n, window, 6);
    shape[0] = 3;
    const Value w = n.Weights({n.random.Int(2, 70), window[0], window[1], 6}, 0);
    const Attributes attributes = seed % 2 == 0 ? Attributes() : AnyWindow(n, window);
    n.CheckBecomes(n.Op("Conv", {FedRounded(n, shape, 1), w}, attributes),
                   "DynamicQuantize QuantizedFusedConv", 1e-4);
  }
}

TEST_CASE("A row that is rounded to bytes gives the same bits alone and among others") {
  constexpr int64_t kDepth = 8192;
  Int8Network n;
  const Value rows = n.Rounded(n.Input("x", DType::kFloat32, {"rows", kDepth}), 1);
  const Tensor weights = n.random.Values(DType::kInt8, {kDepth, 5}, 0, 127);
  const Value w = n.Op("Dequantize", {n.Constant(weights)}, {{"scales", Attribute::Floats{1e-9f}}});
  n.Output("y", n.MatMul(rows, w));
  Engine engine;
  const Executor executor = Must(engine.Prepare(Must(n.Finish())));
  const Tensor x = n.random.Floats({2, kDepth}, -1e37, 1e37);
  const Tensor both = Must(executor.Run({x}))[0];
  const Tensor first = Must(executor.Run({Tensor::Wrap({1, kDepth}, x.data<float>())}))[0];
  CHECK_CLOSE(Tensor::Wrap({1, 5}, both.data<float>()), first, 0);
}

TEST_CASE("A convolution takes in the padding before a rounding to bytes") {
  Int8Network n;
  const Value x =
      n.Op("Pad", {n.Fed(n.random.Floats({2, 6, 4}, 1, 2)), n.Ints({0, 2, 0, 0, 1, 0})});
  n.CheckBecomes(n.Op("Conv", {n.Rounded(x, 1), n.Weights({5, 3, 4}, 0)}),
                 "DynamicQuantize QuantizedFusedConv", 1e-4);
}

TEST_CASE("Scales that are not one for each row stay out of a product") {
  Int8Network n;
  n.CheckBecomes(n.MatMul(FedRounded(n, {2, 3, 8}, 1), n.Weights({8, 5}, 1)),
                 "DynamicQuantize Dequantize QuantizedFusedMatMul", 1e-4);
}

TEST_CASE("Each row of a product of floats by bytes keeps its own magnitude, and NaN") {
  Int8Network n;
  const std::vector<float> magnitudes = {1e30f, 1, NAN, 0, 1e-25f, 1e-42f};
  Tensor x = n.random.Floats({std::ssize(magnitudes), 100}, 0.5, 1);
  for (int64_t i = 0; i < x.size(); ++i) x.mutable_data<float>()[i] *= magnitudes[i / 100];
  const Value w = n.Op("Dequantize", {n.Constant(n.random.Values(DType::kInt8, {100, 9}, 1, 127))},
                       {{"scales", Attribute::Floats{0.01f}}});
  const Value to_ones = n.Fed(Make({6, 1}, {1e-30f, 1, 1, 1, 1e25f, 1}));
  n.CheckBecomes(n.Mul(n.MatMul(n.Fed(x), w), to_ones), "QuantizedFusedMatMul Mul", 1e-5);
}

TEST_CASE("The deepest sums of the largest products do not overflow, even with a large bias") {
  for (const int64_t depth : {32768, 40000}) {
    for (const float bias : {0.f, 2e9f, -3e9f}) {
      Int8Network n;
      const auto all_ones = [&](const Shape& shape) {
        return Make(shape, std::vector<uint8_t>(Product(shape), 255));
      };
      const Attributes unit = {{"scales", Attribute::Floats{1}}};
      const Value y = n.MatMul(n.Op("Dequantize", {n.Fed(all_ones({1, depth}))}, unit),
                               n.Op("Dequantize", {n.Constant(all_ones({depth, 2}))}, unit));
      n.CheckBecomes(
          n.Op("Quantize", {n.Add(y, n.Constant(bias))},
               {{"to", DType::kInt8}, {"scales", Attribute::Floats{5e7}}}),
          depth > 32768 ? "Dequantize QuantizedFusedMatMul Quantize" : "QuantizedFusedMatMul");
    }
  }
}

TEST_CASE("Layers take an empty batch, an image that is all padding, and vast dilations") {
  for (const int64_t groups : {1, 4}) {
    for (const Shape& shape : {Shape{0, 3, 3, 4}, Shape{1, 0, 2, 4}, Shape{1, 2, 2, 4}}) {
      Int8Network n;
      const int64_t reach = shape[1] == 2 ? 30000 : 2;
      const Attributes window = {{"groups", groups},
                                 {"pads", IntList{reach, reach, 1, 1}},
                                 {"dilations", IntList{reach, reach}}};
      const Value x = n.FedBytes(shape);
      const Value y = n.Op("Conv", {x, n.Weights({4, 2, 2, 4 / groups}, 0)}, window);
      n.CheckBecomes(n.Quantized(y, 0.1f), "QuantizedFusedConv");
    }
  }
}

// Exact ties and odd zero points tell apart the orders in which a kernel could round and add.
TEST_CASE("A layer whose bias is in the units of its sums is rounded exactly as Quantize does") {
  for (int seed = 0; seed < 24; ++seed) {
    Int8Network n(seed);
    const int64_t groups = seed % 2 == 0 ? 1 : 20;
    const Value x = n.FedBytes({1, 5, 7, 20}, 1);
    const Tensor bytes = n.random.Values(DType::kInt8, {20, 1, 2, 20 / groups}, -2, 2);
    const Value w = n.Op("Dequantize", {n.Constant(bytes)}, {{"scales", Attribute::Floats{1}}});
    const Value bias =
        n.Cast(n.Constant(n.random.Values(DType::kInt32, {20}, -99, 99)), DType::kFloat32);
    const Value factors = n.Constant(seed % 4 < 2 ? Tensor::Scalar(0.25f) : n.random.Floats({20}));
    const Value y = n.Mul(n.Op("Conv", {x, w, bias}, {{"groups", groups}}), factors);
    n.CheckBecomes(n.Quantized(y, 1), "QuantizedFusedConv", 0);
  }
}

TEST_CASE("Sums, differences and products of bytes are within a step, however they broadcast") {
  const ExpectKernels kernels({"int8 elementwise"});
  for (int seed = 0; seed < 120; ++seed) {
    INFO("seed " << seed);
    Int8Network n(seed);
    Shape shapes[2];
    shapes[0] = shapes[1] = {n.random.Int(2, 3), n.random.Pick({1, 4, 50}), n.random.Int(1, 100)};
    if (n.random.OneIn(2)) shapes[seed % 2][n.random.Int(0, 2)] = 1;
    const auto scale = [&] { return std::exp2(static_cast<float>(n.random.Real(-9, -1))); };
    if (seed % 4 == 3) {
      const DType dtype = n.AnyByteType();
      const Value a = n.Fed(n.AnyBytes(dtype, shapes[0]));
      const Value b = n.Fed(n.AnyBytes(dtype, shapes[1]));
      const Attributes factors = {
          {"a_factor", 4 * scale()}, {"b_factor", -4 * scale()}, {"shift", n.random.Real(-99, 99)}};
      n.CheckBecomes(n.Op("ScaledAdd", {a, b}, factors), "ScaledAdd");
      continue;
    }
    const std::string op = n.random.Pick({"Add", "Sub", "Mul"});
    const Value a = n.FedBytes(shapes[0], scale());
    const Value y = PerhapsClamped(n, n.Op(op, {a, n.FedBytes(shapes[1], scale())}));
    n.CheckBecomes(n.Quantized(y, scale()), "Quantized" + op);
  }
}

TEST_CASE("ScaledAdd rounds to even and saturates") {
  const Tensor a = Make<int8_t>({4}, {1, 3, 127, -128});
  const Tensor b = Make<int8_t>({4}, {0, 0, 127, -128});
  CHECK_CLOSE(Eval("ScaledAdd", {a, b}, {{"a_factor", 0.5}, {"shift", 2}}),
              Make<int8_t>({4}, {2, 4, 127, -128}));
  CHECK_ERROR(TryOp("ScaledAdd", {a, b}, {{"shift", NAN}}), "shift", "finite");
  CHECK_ERROR(TryOp("ScaledAdd", {Ints({1}), Ints({1})}), "int8 or uint8");
}

TEST_CASE("Pools, means and softmax of bytes are within a step") {
  const ExpectKernels kernels({"int8 pool", "int8 softmax"});
  for (int seed = 0; seed < 120; ++seed) {
    INFO("seed " << seed);
    Int8Network n(seed);
    const Shape window = n.random.RandomShape(2, 4);
    const Value x = n.FedBytes(ImagesFor(n, window, n.random.Pick({1, 3, 16, 35, 64, 130})));
    Attributes pool = AnyWindow(n, window, /*dilated=*/seed % 4 != 0);
    pool.Set({"window", IntList(window.begin(), window.end())});
    if (seed % 4 == 0) {
      n.CheckBecomes(n.Op("MaxPool", {x}, pool)[0], "MaxPool Dequantize", 0);
    } else if (seed % 4 == 1) {
      pool.Set({"count_pads", n.random.OneIn(2)});
      n.CheckBecomes(n.Quantized(n.Op("AveragePool", {x}, pool), 0.015f), "QuantizedAveragePool");
    } else if (seed % 4 == 2) {
      const IntList axes = n.random.Pick<IntList>({{1, 2}, {1}, {-2}, {1, 0}});
      n.CheckBecomes(n.Quantized(n.Op("ReduceMean", {x, n.Ints(axes)}), 0.015f),
                     "QuantizedReduceMean");
    } else {
      n.CheckBecomes(n.Quantized(n.Softmax(x), 0x1p-8f), "QuantizedSoftmax");
    }
  }
}

TEST_CASE("A softmax over a few classes for each pixel is left to the float kernel") {
  Int8Network n;
  n.CheckBecomes(n.Quantized(n.Softmax(n.FedBytes({1, 40, 40, 3})), 0x1p-8f),
                 "Dequantize Softmax Quantize");
}

TEST_CASE("Bytes are resized to within a step") {
  const ExpectKernels kernels({"linear resize"});
  for (int seed = 0; seed < 40; ++seed) {
    Int8Network n(seed);
    const DType dtype = n.AnyByteType();
    const Attributes scaling = {{"scales", Attribute::Floats{0.1f}},
                                {"zero_points", IntList{n.AnyZeroPoint(dtype)}}};
    const Shape shape = {1, n.random.Int(1, 6), n.random.Int(2, 6), n.random.Pick({1, 3, 40, 130})};
    const Value x = n.Op("Dequantize", {n.Fed(n.AnyBytes(dtype, shape))}, scaling);
    const Value sizes = n.Ints({1, n.random.Int(1, 14), n.random.Int(7, 14), shape[3]});
    Attributes result = scaling;
    result.Set({"to", dtype});
    result.Set({"plain", true});
    const Value y = n.Op("Resize", {x, sizes}, {{"mode", "linear"}});
    n.CheckBecomes(n.Op("Quantize", {y}, result), "Resize");
  }
}

TEST_CASE("Resized bytes round ties as their Quantize does") {
  for (const DType dtype : {DType::kInt8, DType::kUInt8}) {
    // As in TFLite, "away" counts from a stored 0, so it is exact only for that zero point.
    for (const auto& [ties, zero_point] : {std::pair("even", 0), {"even", 5}, {"away", 0}}) {
      Int8Network n;
      Attributes scaling = {{"scales", Attribute::Floats{0.5f}},
                            {"zero_points", IntList{zero_point}}};
      const Value x =
          n.Op("Dequantize", {n.Fed(n.random.Values(dtype, {1, 9, 9, 3}, -128, 255))}, scaling);
      const Value y =
          n.Op("Resize", {x, n.Ints({1, 18, 18, 3})}, {{"mode", "linear"}, {"ties", "odd"}});
      scaling.Set({"ties", ties});
      scaling.Set({"to", dtype});
      scaling.Set({"plain", true});
      n.CheckBecomes(n.Op("Quantize", {y}, scaling), "Resize", 0);
    }
  }
}

TEST_CASE("Bytes are not pooled where an empty axis leaves a window on padding") {
  const Attributes pools[] = {
      {{"window", {2}}, {"pads", {1, 1}}},
      {{"window", {3}}, {"pads", {1, 1}}, {"strides", {2}}, {"ceil_mode", true}}};
  for (const Attributes& pool : pools) {
    for (const int64_t size : {0, 4}) {
      Int8Network n;
      n.CheckBecomes(n.Op("MaxPool", {n.FedBytes({1, size, 3})}, pool),
                     size == 0 ? "Dequantize MaxPool" : "MaxPool Dequantize", 0);
    }
  }
}

TEST_CASE("Quantize rounds as a division does beside each tie, at any scale") {
  const ExpectKernels kernels({"quantization"});
  Random random(2);
  std::vector<float> scales = {1e-42f, 1e-38f, 1e38f};
  for (int i = 0; i < 6; ++i) scales.push_back(static_cast<float>(random.Real(0.001, 3)));
  for (const float scale : scales) {
    for (const auto& [dtype, reach] : {std::pair{DType::kInt8, 256}, {DType::kInt16, 33000}}) {
      // Each is alone in its vector, so that no neighbour brings on the division.
      std::vector<float> numbers(4096);
      for (size_t i = 0; i < numbers.size(); i += 17) {
        const float tie = (static_cast<float>(random.Int(-reach, reach)) + 0.5f) * scale;
        numbers[i] = std::nextafter(tie, random.Pick({0.f, tie, 2 * tie}));
      }
      CheckKernels("Quantize", {Tensor::FromVector(numbers)},
                   {{"scales", Attribute::Floats{scale}},
                    {"zero_points", IntList{-100}},
                    {"to", dtype},
                    {"ties", random.Pick({"even", "away"})}});
    }
  }
}

TEST_CASE("Conversions give the reference's bits, also for ties, NaN and huge values") {
  const ExpectKernels kernels({"quantization", "dynamic quantization"});
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Random random(1);
  std::vector<float> numbers = {NAN, kInfinity, -kInfinity, 3e38f, -1e10f, -0.f, 0.2499999f};
  for (int i = 0; i < 1100; ++i) numbers.push_back(static_cast<float>(random.Int(-900, 900)) / 4);
  const Tensor x = Tensor::FromVector(numbers);
  for (const DType dtype : {DType::kInt8, DType::kUInt8, DType::kInt16}) {
    for (const float scale : {0.5f, 1.f, 0.37f}) {
      Attributes attributes = {{"scales", Attribute::Floats{scale}}, {"zero_points", IntList{7}}};
      CheckKernels("Dequantize", {random.Values(dtype, {1100}, -32768, 32767)}, attributes);
      attributes.Set({"to", dtype});
      for (const char* ties : {"even", "away"}) {
        attributes.Set({"ties", ties});
        CheckKernels("Quantize", {x}, attributes);
      }
    }
  }
  for (const int64_t size : {1, 37, 3000}) {
    CheckKernels("DynamicQuantize", {random.Floats({size}, -1, 5)});
    CheckKernels("DynamicQuantize", {random.Floats({size}, -2, -1)});
    CheckKernels("DynamicQuantize", {random.Floats({size}, 0, 0)});
    for (const int batch_axes : {0, 1, 2, 3}) {
      const Attributes attributes = {{"batch_axes", batch_axes}, {"symmetric", random.OneIn(2)}};
      CheckKernels("DynamicQuantize", {random.Floats({2, 3, size}, -1, 5)}, attributes);
      CheckKernels("DynamicQuantize", {random.Floats({2, 0, size})}, attributes);
    }
  }
}

}  // namespace
}  // namespace troupe::test
