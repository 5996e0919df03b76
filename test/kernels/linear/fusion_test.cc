// Which neighbours are fused into a layer, and that the result stays the same.
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "test/support/kernel_check.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

// A graph with random inputs and weights.
class Network : public GraphBuilder {
 public:
  explicit Network(uint64_t seed = 1) : random(seed) {}

  Value Fed(const Shape& shape) { return Fed(shape, Dims(shape.begin(), shape.end())); }
  Value Fed(Shape shape, Dims dims) {
    inputs_.push_back(random.Floats(std::move(shape)));
    return Input("x" + std::to_string(inputs_.size()), DType::kFloat32, std::move(dims));
  }
  Value Weights(Shape shape) { return Constant(random.Floats(std::move(shape))); }
  Value Positive(Shape shape) { return Constant(random.Floats(std::move(shape), 0.5, 2)); }

  Value Conv(Value x, const Shape& weights, Attributes attributes = {}) {
    return Op("Conv", {x, Weights(weights), Weights({weights[0]})}, std::move(attributes));
  }

  Value Activated(Value x, int64_t channels, int choice) {
    constexpr std::string_view kPlain[] = {"Relu", "HardSwish", "HardSigmoid", "Sigmoid",
                                           "Tanh", "Swish",     "Gelu",        "LeakyRelu"};
    if (choice < 8) return Op(kPlain[choice], {x});
    if (choice == 8) return Op("Gelu", {x}, {{"approximate", "tanh"}});
    if (choice == 9) return Op("Clamp", {x}, {{"min", -0.5}, {"max", 0.25}});
    return Op("PRelu", {x, Weights({channels})});
  }
  static constexpr int kActivations = 11;

  // Checks that optimising keeps the result, and returns the operators that are left.
  std::string Check(Value output) {
    Output("y", output);
    const Graph graph = Must(Finish());
    CheckKernels(graph, inputs_, 1e-4);
    return OpNames(Optimized(graph));
  }
  void CheckBecomes(Value output, std::string_view ops) { CHECK(Check(output) == ops); }

  Random random;

 private:
  std::vector<Tensor> inputs_;
};

TEST_CASE("Batch normalisation is fused into the weights") {
  const auto normalized = [](Network& n, Value x) {
    return n.Add(n.Weights({1, 5}),
                 n.Mul(n.Div(n.Sub(x, n.Weights({5})), n.Positive({5})), n.Positive({})));
  };
  for (const std::string_view op : {"Conv", "ConvTranspose"}) {
    Network n;
    n.CheckBecomes(normalized(n, n.Op(op, {n.Fed({1, 6, 3}), n.Weights({5, 2, 3})})), op);
  }
  for (const bool transposed : {false, true}) {
    Network n;
    const Value w = n.Weights(transposed ? Shape{5, 3} : Shape{3, 5});
    n.CheckBecomes(normalized(n, n.Op("MatMul", {n.Fed({4, 3}), w}, {{"transpose_b", transposed}})),
                   "FusedMatMul");
  }
}

TEST_CASE("What is not per channel stays outside a layer") {
  Network n;
  const Value y = n.MatMul(n.Fed({3, 3}), n.Weights({3, 3}));
  SECTION("a scale for each row") { n.CheckBecomes(n.Mul(y, n.Weights({3, 1})), "MatMul Mul"); }
  SECTION("a higher rank") { n.CheckBecomes(n.Add(y, n.Weights({1, 1, 3})), "MatMul Add"); }
  SECTION("subtraction from a constant") { n.CheckBecomes(n.Sub(n.Weights({3}), y), "MatMul Sub"); }
  SECTION("division by zero") { n.CheckBecomes(n.Div(y, n.Constant(0)), "MatMul Div"); }
  SECTION("a residual that broadcasts") { n.CheckBecomes(n.Add(y, n.Fed({1, 3})), "MatMul Add"); }
  SECTION("a residual that might") {
    n.CheckBecomes(n.Add(y, n.Fed({1, 3}, {Dim(), 3})), "MatMul Add");
  }
  SECTION("a residual made from the layer") {
    n.CheckBecomes(n.Add(y, n.Op("Sin", {y})), "MatMul Sin Add");
  }
  SECTION("a result that is also an output") {
    n.Output("sums", y);
    n.CheckBecomes(n.Relu(y), "MatMul Relu");
  }
}

TEST_CASE("Only zeros on spatial axes are fused into a convolution's padding") {
  Network n;
  const auto padded = [&](std::vector<int64_t> pads, float value,
                          const std::string& mode = "constant") {
    const int64_t channels = 3 + pads.back();
    const Value x = n.Op("Pad", {n.Fed({1, 5, 4, 3}), n.Ints(std::move(pads)), n.Constant(value)},
                         {{"mode", mode}});
    return n.Conv(x, {4, 3, 3, channels}, {{"pads", {1, 0, 0, 1}}});
  };
  SECTION("zeros") { n.CheckBecomes(padded({0, 1, 2, 0, 0, 0, 1, 0}, 0), "Conv"); }
  SECTION("ones") { n.CheckBecomes(padded({0, 1, 2, 0, 0, 0, 1, 0}, 1), "Pad Conv"); }
  SECTION("edges") { n.CheckBecomes(padded({0, 1, 2, 0, 0, 0, 1, 0}, 0, "edge"), "Pad Conv"); }
  SECTION("cropping") { n.CheckBecomes(padded({0, -1, 2, 0, 0, 0, 1, 0}, 0), "Pad Conv"); }
  SECTION("channels") { n.CheckBecomes(padded({0, 1, 2, 0, 0, 0, 1, 1}, 0), "Pad Conv"); }
}

TEST_CASE("Transposes of the last two axes become flags") {
  Network n;
  const Value a = n.Transpose(n.Fed({2, 5, 3}), {0, 2, 1});
  n.CheckBecomes(n.MatMul(a, n.Transpose(n.Fed({2, 4, 5}), {0, 2, 1})), "MatMul");
}

TEST_CASE("Residuals and activations are fused into every kind of layer") {
  const ExpectKernels kernels({"gemm", "batched gemm", "gemm conv", "depthwise", "separable"});
  for (int seed = 0; seed < 8 * Network::kActivations; ++seed) {
    CAPTURE(seed);
    Network n(seed);
    const int kind = seed % 8;
    const int64_t in = kind == 7 ? 900 : n.random.Pick({3, 16, 21, 40});
    const int64_t out = kind == 2 ? in : n.random.Pick({2, 9, 24, 67});
    const int64_t height = kind == 7 ? 1 : n.random.Int(1, 5);
    const int64_t width = n.random.Int(1, kind == 7 ? 7 : 20);
    const Value x = n.Fed({1, height, width, in});
    const auto depthwise = [&] {
      return n.Conv(x, {in, 3, 3, 1}, {{"groups", in}, {"padding", "same"}});
    };
    const auto layer = [&]() -> std::pair<Value, std::string> {
      if (kind == 0) return {n.Conv(x, {out, 1, 1, in}), "FusedConv"};
      if (kind == 1) return {n.Conv(x, {out, 3, 3, in}, {{"padding", "same"}}), "FusedConv"};
      if (kind == 2) return {depthwise(), "FusedConv"};
      if (kind == 3) return {n.Conv(depthwise(), {out, 1, 1, in}), "SeparableConv"};
      if (kind == 4) {
        return {n.Conv(n.Activated(depthwise(), in, seed % 7), {out, 1, 1, in}), "SeparableConv"};
      }
      const Value w = kind == 5 ? n.Fed({height, in, out}) : n.Weights({in, out});
      return {n.Add(n.MatMul(x, w), n.Weights({out})), "FusedMatMul"};
    };
    auto [y, fused] = layer();
    if (!n.random.OneIn(4)) {
      const int64_t missing = n.random.OneIn(2) ? 0 : n.random.Int(1, out - 1);
      Value residual = n.Fed({1, height, width, out - missing});
      if (missing > 0) residual = n.Op("Pad", {residual, n.Ints({0, 0, 0, 0, 0, 0, 0, missing})});
      y = n.Add(residual, y);
    }
    n.CheckBecomes(n.Activated(y, out, seed / 8), fused);
  }
}

TEST_CASE("Residuals and activations are fused into convolutions along a line") {
  const ExpectKernels kernels({"gemm conv", "line winograd"});
  for (int choice = 0; choice < 2 * Network::kActivations; ++choice) {
    CAPTURE(choice);
    Network n(choice);
    const int64_t channels = choice % 2 == 0 ? 1 : 20;
    const Value x = n.Fed({1, 150, channels});
    const Value y = n.Conv(x, {channels, 5, channels}, {{"padding", "same"}});
    n.CheckBecomes(n.Activated(n.Add(y, n.Fed({1, 150, channels})), channels, choice / 2),
                   "FusedConv");
  }
}

TEST_CASE("A layer reaches past views that keep its channels") {
  Network n;
  const Value y = n.MatMul(n.Fed({6, 3}), n.Weights({3, 4}));
  SECTION("kept") {
    n.CheckBecomes(n.Relu(n.Add(n.Reshape(y, {2, 3, 4}), n.Weights({1, 1, 4}))),
                   "FusedMatMul Reshape");
  }
  SECTION("regrouped") {
    n.CheckBecomes(n.Add(n.Reshape(y, {4, 6}), n.Weights({6})), "MatMul Reshape Add");
  }
  SECTION("not for a residual") {
    n.CheckBecomes(n.Add(n.Reshape(y, {2, 3, 4}), n.Fed({2, 3, 4})), "MatMul Reshape Add");
  }
}

TEST_CASE("Batch normalisation before a layer is one pass, or part of a pointwise one") {
  Network n;
  Value y = n.Fed({2, 5, 7, 19});
  for (int i = 0; i < 2; ++i) y = n.Add(n.Mul(y, n.Weights({1, 1, 1, 19})), n.Weights({19}));
  SECTION("alone") { n.CheckBecomes(n.Relu(y), "FusedConv"); }
  SECTION("joined") { n.CheckBecomes(n.Conv(n.Relu(y), {8, 1, 1, 19}), "SeparableConv"); }
}

TEST_CASE("A product with one-hot rows is a look-up") {
  Network n;
  const Value ids = n.Cast(n.Mul(n.Fed({40, 1}), n.Constant(7)), DType::kInt32);
  const auto embedded = [&](std::vector<int32_t> classes) {
    const Value hot = n.Op("Equal", {ids, n.Constant(Make<int32_t>({1, 4}, std::move(classes)))});
    return n.MatMul(n.Cast(hot, DType::kFloat32), n.Weights({4, 3}));
  };
  SECTION("in order") { n.CheckBecomes(embedded({0, 1, 2, 3}), "Mul Cast Squeeze Clamp Gather"); }
  SECTION("not in order") { n.CheckBecomes(embedded({0, 1, 1, 3}), "Mul Cast Equal Cast MatMul"); }
}

TEST_CASE("A narrowing convolution reads the parts of a Concat") {
  Network n;
  const Value joined =
      n.Concat({n.Fed({1, 6, 5, 20}), n.Fed({1, 6, 5, 3}), n.Fed({1, 6, 5, 9})}, 3);
  SECTION("directly") {
    n.CheckBecomes(n.Op("LeakyRelu", {n.Conv(joined, {4, 1, 1, 32})}),
                   "FusedConv FusedConv FusedConv");
  }
  SECTION("unless it is too wide") { n.CheckBecomes(n.Conv(joined, {5, 1, 1, 32}), "Concat Conv"); }
  SECTION("and so does a pool that shrinks") {
    n.CheckBecomes(n.Op("MaxPool", {joined}, {{"window", {2, 2}}, {"strides", {2, 2}}}),
                   "MaxPool MaxPool MaxPool Concat");
  }
}

TEST_CASE("A pointwise convolution is done before its input is enlarged") {
  Network n;
  const auto enlarged = [&](int64_t channels, const char* mode) -> Value {
    const Value x = n.Fed({2, 3, 4, channels}, {"n", 3, 4, channels});
    const Value sizes = n.Concat({n.Op("Shape", {x}, {{"end", 1}}), n.Ints({6, 9, channels})}, 0);
    return n.Op("Resize", {x, sizes}, {{"mode", mode}});
  };
  const auto plain = [&] { return n.Fed({2, 6, 9, 5}, {"n", 6, 9, 5}); };
  const auto kernels_of = [&](Value x, int64_t channels, bool activates = true) {
    const Value y = n.Conv(x, {12, 1, 1, channels});
    return absl::StrReplaceAll(n.Check(activates ? n.Op("Tanh", {y}) : y),
                               {{"Shape ", ""}, {"Gather ", ""}, {"Concat ", ""}});
  };
  SECTION("as one part of a Concat") {
    const Value first = plain();
    const Value middle = enlarged(20, "linear");
    CHECK(kernels_of(n.Concat({first, middle, plain()}, 3), 30) == "Conv Resize FusedConv");
  }
  SECTION("as several") {
    const Value first = enlarged(16, "nearest");
    const Value middle = plain();
    CHECK(kernels_of(n.Concat({first, middle, enlarged(13, "cubic")}, 3), 34) ==
          "Conv Resize Conv Resize Add FusedConv");
  }
  SECTION("alone") { CHECK(kernels_of(enlarged(20, "linear"), 20, false) == "Conv Resize"); }
  SECTION("with an activation, if pixels are only repeated") {
    CHECK(kernels_of(enlarged(20, "nearest"), 20) == "FusedConv Resize");
  }
  SECTION("but not if they are blended") {
    CHECK(kernels_of(enlarged(20, "linear"), 20) == "Resize FusedConv");
  }
  SECTION("nor if that widens a narrow image") {
    CHECK(kernels_of(enlarged(3, "nearest"), 3) == "Resize FusedConv");
  }
}

TEST_CASE("A convolution keeps its results after every kind of enlarging") {
  for (const std::string coordinates :
       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
        "tf_half_pixel_for_nn", "tf_half_pixel_align_corners", "tf_crop_and_resize"}) {
    for (const char* mode : {"nearest", "linear", "cubic"}) {
      for (const bool by_scales : {false, true}) {
        INFO(coordinates << ", " << mode << (by_scales ? ", by scales" : ", to sizes"));
        Network n;
        // All axes are listed, so a mode that shifts an axis of unchanged size shifts the channels.
        const Value x =
            n.Fed({1, 3, 4, 6}, by_scales ? Dims{"n", Dim(), "w", 6} : Dims{1, 3, 4, 6});
        const Value sizes = by_scales ? Value() : n.Ints({1, 7, 9, 6});
        const Value scales =
            by_scales ? n.Constant(Tensor::FromVector<float>({1.f, 2.5f, 2.f, 1.f})) : Value();
        const Value roi =
            n.Constant(Tensor::FromVector<float>({0.f, -0.5f, 0.f, 0.f, 1.f, 1.f, 1.5f, 1.f}));
        const Value large = n.Op("Resize", {x, sizes, scales, roi},
                                 {{"mode", mode},
                                  {"coordinates", coordinates},
                                  {"rounding", "round_prefer_ceil"},
                                  {"exclude_outside", by_scales}});
        const bool commutes =
            coordinates != "tf_half_pixel_align_corners" && coordinates != "tf_crop_and_resize";
        n.CheckBecomes(n.Conv(large, {4, 1, 1, 6}), commutes ? "Conv Resize" : "Resize Conv");
      }
    }
  }
}

TEST_CASE("Group norms and enlargements may be empty, of free sizes, and outputs themselves") {
  for (const Shape& shape : {Shape{2, 3, 5, 8}, Shape{0, 3, 5, 8}, Shape{1, 1, 1, 8}}) {
    INFO(ToString(shape));
    Network n;
    const Value image = n.Fed(shape, {"n", Dim(), Dim(), 8});
    const Value x = n.Op("Transpose", {image}, {{"perm", {0, 3, 1, 2}}});
    const Value scaled = n.Mul(n.Op("LayerNorm", {x}, {{"axis", 2}}), n.Weights({8, 1, 1}));
    n.Output("scaled", scaled);
    const Value shifted = n.Add(scaled, n.Weights({8, 1, 1}));
    const Value small = n.Op("Transpose", {shifted}, {{"perm", {0, 2, 3, 1}}});
    const Value large =
        n.Op("Resize", {small, Value(), n.Constant(Tensor::FromVector<float>({2.f, 2.f}))},
             {{"axes", {1, -2}}});
    n.Output("large", large);
    const std::string ops = n.Check(n.Conv(n.Concat({large, large}, -1), {4, 1, 1, 16}));
    CHECK(ops.find("GroupNorm") != std::string::npos);
    CHECK(ops.find("Concat") == std::string::npos);
  }
}

TEST_CASE("A channels-first group normalisation between layers is one channels-last kernel") {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    Network n(seed);
    const int64_t groups = n.random.Int(1, 8);
    const int64_t channels = groups * n.random.Int(8 / groups + 1, 11);
    const int64_t height = n.random.Int(1, 40);
    const int64_t width = n.random.Int(2, 30);
    INFO(groups << " groups of " << channels << " channels, " << height << " by " << width);
    // A mean far from zero shows a variance that loses its digits.
    const Value image = n.Fed({2, height, width, channels}, {"n", height, width, channels});
    const Value x = n.Op("Transpose", {n.Add(image, n.Constant(20.0f))}, {{"perm", {0, 3, 1, 2}}});
    Value y = n.Op("Reshape", {x, n.Ints({0, groups, -1})}, {{"copy_zeros", true}});
    y = n.Op("LayerNorm", {y}, {{"axis", 2}});
    y = n.Mul(y, n.Positive({groups, 1}));
    y = n.Add(y, n.Weights({groups, 1}));
    y = n.Op("Reshape", {y, n.Op("Shape", {x})});
    y = n.Mul(y, n.Weights({channels, 1, 1}));
    y = n.Add(y, n.Weights({1, channels, 1, 1}));
    y = n.Activated(y, channels, seed % 8 == 7 ? 9 : static_cast<int>(seed % 8));
    n.CheckBecomes(n.Op("Transpose", {y}, {{"perm", {0, 2, 3, 1}}}), "Add GroupNorm");
  }
}

TEST_CASE("Normalisations that only resemble one by groups keep their results") {
  Network n;
  const Value x = n.Op("Transpose", {n.Fed({2, 4, 12, 12})}, {{"perm", {0, 3, 1, 2}}});
  const auto normalized = [&](std::vector<int64_t> shape) -> Value {
    return n.Op("LayerNorm", {n.Reshape(x, std::move(shape))}, {{"axis", 2}});
  };
  const auto is_recognised = [&](Value y) {
    return n.Check(y).find("GroupNorm") != std::string::npos;
  };
  SECTION("groups that cut channels") {
    CHECK_FALSE(is_recognised(n.Reshape(normalized({2, 8, -1}), {2, 12, 4, 12})));
  }
  SECTION("groups that span images") {
    CHECK_FALSE(is_recognised(n.Reshape(normalized({1, 3, -1}), {2, 12, 4, 12})));
  }
  SECTION("another shape afterwards") {
    CHECK_FALSE(is_recognised(n.Reshape(normalized({2, 3, -1}), {2, 12, 12, 4})));
  }
  SECTION("a scale along the width, which stays a node") {
    CHECK(is_recognised(n.Mul(n.Reshape(normalized({2, 3, -1}), {2, 12, 4, 12}), n.Weights({12}))));
  }
}

TEST_CASE("Convolutions absorb what follows their Concat") {
  Network n;
  const Value x = n.Fed({1, 5, 4, 3});
  const Value first = n.Conv(x, {4, 2, 2, 3});
  const Value joined = n.Op("Concat", {first, n.Conv(x, {7, 2, 2, 3})}, {{"axis", 3}});
  const Value y = n.Op("Swish", {n.Add(n.Mul(joined, n.Weights({11})), n.Weights({1, 1, 1, 11}))});
  const auto split = [&](std::vector<int64_t> sizes) -> Value {
    const Value list = n.Constant(Ints(std::move(sizes)));
    const auto parts = n.Op("Split", {y, list}, {{"axis", -1}, {"count", 2}});
    return n.Op("Concat", {parts[1], parts[0]}, {{"axis", -1}});
  };
  SECTION("all of it") { n.CheckBecomes(y, "FusedConv FusedConv Concat"); }
  SECTION("a Split into the same parts") {
    n.CheckBecomes(split({4, 7}), "FusedConv FusedConv Concat");
  }
  SECTION("but not another Split") {
    n.CheckBecomes(split({7, 4}), "FusedConv FusedConv Concat Split Concat");
  }
  SECTION("nor if a part has another reader") {
    n.Output("first", first);
    n.CheckBecomes(y, "Conv Conv Concat FusedConv");
  }
}

TEST_CASE("A dilated depthwise convolution adds its residual") {
  Network n;
  const Value x = n.Fed({1, 3, 23, 21});
  const Attributes dilated = {{"groups", 21}, {"dilations", {3, 3}}, {"padding", "same"}};
  n.CheckBecomes(n.Op("Swish", {n.Add(n.Conv(x, {21, 3, 3, 1}, dilated), x)}), "FusedConv");
}

TEST_CASE("A few wide groups become separate convolutions") {
  const ExpectKernels kernels({"winograd"});
  Network n;
  const Attributes grouped = {{"groups", 2}, {"padding", "same"}};
  n.CheckBecomes(n.Relu(n.Conv(n.Fed({1, 12, 12, 64}), {66, 3, 3, 32}, grouped)),
                 "Split FusedConv FusedConv Concat");
}

TEST_CASE("A depth multiplier repeats the channels") {
  Network n;
  n.CheckBecomes(n.Conv(n.Fed({1, 6, 5, 7}), {21, 3, 3, 1}, {{"groups", 7}}), "Gather Conv");
}

TEST_CASE("A large maximum goes axis by axis") {
  for (const Attribute& padding : {Attribute{"pads", {1, 2, 3, 0}}, Attribute{"padding", "same"}}) {
    Network n;
    const Attributes attributes = {{"window", {5, 4}}, {"dilations", {1, 2}}, padding};
    n.CheckBecomes(n.Op("MaxPool", {n.Fed({2, 7, 30, 3})}, attributes), "MaxPool MaxPool");
  }
}

TEST_CASE("A residual of unknown size is fused if the layer kept that size") {
  Network n;
  const Value x = n.Conv(n.Fed({1, 9, 4}, {Dim(), Dim(), 4}), {4, 2, 4}, {{"strides", {2}}});
  SECTION("kept") {
    n.CheckBecomes(n.Add(x, n.Conv(x, {4, 3, 4}, {{"pads", {1, 1}}})), "Conv FusedConv");
  }
  SECTION("shrunk") { n.CheckBecomes(n.Add(x, n.Conv(x, {4, 4, 4})), "Conv Conv Add"); }
}

TEST_CASE("A separable block may add its own input") {
  Network n;
  const Value x = n.Fed({2, 30, 26, 8});
  const Value filtered = n.Conv(x, {8, 5, 5, 1}, {{"groups", 8}, {"padding", "same"}});
  n.CheckBecomes(n.Add(x, n.Conv(filtered, {8, 1, 1, 8})), "SeparableConv");
}

TEST_CASE("A separable block of few pixels and many channels, which takes two loops") {
  const ExpectKernels kernels({"separable"});
  for (const int activation : {0, 5}) {
    Network n;
    const Value x = n.Fed({1, 9, 11, 197});
    const Value filtered = n.Conv(x, {197, 3, 3, 1}, {{"groups", 197}, {"padding", "same"}});
    const Value y = n.Conv(n.Activated(filtered, 197, activation), {197, 1, 1, 197});
    n.CheckBecomes(n.Activated(n.Add(x, y), 197, activation), "SeparableConv");
  }
}

TEST_CASE("Attention over long heads, whose keys come in many chunks") {
  const ExpectKernels kernels({"attention"});
  for (const auto& [queries, keys] : {std::pair(301, 450), std::pair(30, 5000)}) {
    Network n;
    const Value scores = n.MatMul(n.Fed({3, queries, 8}), n.Fed({3, 8, keys}));
    n.CheckBecomes(n.MatMul(n.Softmax(scores), n.Fed({3, keys, 19})), "Attention");
  }
}

TEST_CASE("Attention takes in its transposes, scales and mask") {
  const ExpectKernels kernels({"attention", "reference"});
  for (int seed = 0; seed < 40; ++seed) {
    CAPTURE(seed);
    Network n(seed);
    const int64_t heads = n.random.Int(2, 3);
    const int64_t queries = n.random.Pick({2, 5, 27, 50, 130});
    const int64_t keys = n.random.Pick({2, 7, 16, 83});
    const int64_t depth = n.random.Pick({2, 8, 20});
    const Value q = n.Transpose(n.Fed({2, queries, heads, depth}), {0, 2, 1, 3});
    const Value k = n.random.OneIn(2) ? n.Transpose(n.Fed({2, keys, heads, depth}), {0, 2, 3, 1})
                                      : n.Fed({2, 1, depth, keys});
    const Value v = n.random.OneIn(2) ? n.Transpose(n.Fed({2, keys, heads, 19}), {0, 2, 1, 3})
                                      : n.Transpose(n.Fed({1, heads, 3, keys}), {0, 1, 3, 2});
    Value scores = n.Div(n.MatMul(n.Mul(n.Constant(3), q), k), n.Constant(2));
    if (seed % 4 != 0) {
      const Shape masks[] = {{2, 1, 1, keys}, {queries, keys}, {heads, queries, 1}};
      scores = n.Add(n.Fed(masks[seed % 4 - 1]), scores);
    }
    const Value y = n.MatMul(n.Softmax(scores), v);
    n.CheckBecomes(n.random.OneIn(2) ? y : n.Transpose(y, {0, 2, 1, 3}), "Attention");
  }
}

TEST_CASE("A scale and shift of no rows gives no rows") {
  Network n;
  const Value x = n.Fed({1, 0, 16}, {1, "rows", 16});
  n.CheckBecomes(n.Add(n.Mul(x, n.Weights({16})), n.Weights({16})), "Conv");
}

TEST_CASE("Attention as exporters vary it") {
  Network n;
  const Value scores = n.MatMul(n.Fed({6, 2, 4}), n.Fed({6, 4, 3}));
  const Value v = n.Fed({6, 3, 4});
  SECTION("with the batch split for the mask") {
    const Value masked = n.Add(n.Reshape(scores, {2, 3, 2, 3}), n.Fed({2, 1, 1, 3}));
    n.CheckBecomes(n.MatMul(n.Reshape(n.Softmax(masked), {6, 2, 3}), v), "Attention");
  }
  SECTION("with zeros for a query that sees no key") {
    constexpr float kHidden = -std::numeric_limits<float>::infinity();
    const Value mask = n.Constant(Make({2, 3}, {0, kHidden, 0, kHidden, kHidden, kHidden}));
    const Value weights = n.Softmax(n.Add(scores, mask));
    n.CheckBecomes(n.MatMul(n.Op("Select", {n.Op("IsNaN", {weights}), n.Constant(0), weights}), v),
                   "Attention");
  }
  SECTION("not along another axis") {
    n.CheckBecomes(n.MatMul(n.Softmax(scores, 1), v), "MatMul Softmax MatMul");
  }
  SECTION("not if the weights are wanted too") {
    const Value weights = n.Softmax(scores);
    n.Output("weights", weights);
    n.CheckBecomes(n.MatMul(weights, v), "MatMul Softmax MatMul");
  }
}

TEST_CASE("A Transpose that reveals a rank is not absorbed, since Attention needs that") {
  Network n;
  const Value x = n.Transpose(n.Op("Squeeze", {n.Fed({2, 4, 1, 3}, {"n", 4, 1, "t"})}), {0, 2, 1});
  const auto project = [&] { return n.MatMul(x, n.Weights({4, 4})); };
  const Value scores = n.MatMul(project(), n.Transpose(project(), {0, 2, 1}));
  n.CheckBecomes(n.MatMul(n.Softmax(scores), project()),
                 "Squeeze Transpose MatMul MatMul MatMul Attention");
}

TEST_CASE("A scale that would make the weights overflow stays apart") {
  Network n;
  const Value small =
      n.MatMul(n.Op("Sigmoid", {n.Fed({3, 2})}), n.Constant(Make({2, 1}, {1.25, -1.25})));
  n.CheckBecomes(n.Mul(small, n.Constant(-std::numeric_limits<float>::max())),
                 "Sigmoid MatMul Mul");
}

}  // namespace
}  // namespace troupe::test
