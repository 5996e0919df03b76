// What attention takes in, and the passes that merge nodes around it.
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "test/graph/passes/encoder.h"
#include "test/support/kernel_check.h"

namespace troupe::test {
namespace {

class FedGraph : public GraphBuilder {
 public:
  explicit FedGraph(uint64_t seed = 1) : random(seed) {}

  Value Fed(Tensor tensor) {
    const Value input = Input(Cat("x", inputs_.size()), tensor.dtype(),
                              Dims(tensor.shape().begin(), tensor.shape().end()));
    inputs_.push_back(std::move(tensor));
    return input;
  }
  Value Floats(Shape shape) { return Fed(random.Floats(std::move(shape))); }
  Value Weights(Shape shape) { return Constant(random.Floats(std::move(shape))); }

  // Checks the results, and returns the operators that computed them.
  std::string Check(Value output, double tolerance = 1e-4) {
    Output("y", output);
    const Graph graph = Must(Finish());
    CheckKernels(graph, inputs_, tolerance);
    return OpNames(Optimized(graph));
  }

  Random random;

 private:
  std::vector<Tensor> inputs_;
};

TEST_CASE("Attention skips the keys that a mask hides") {
  const ExpectKernels kernels({"attention"});
  for (int seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    FedGraph g(seed);
    const int64_t queries = g.random.Pick({1, 3, 5, 17, 61, 100});
    const int64_t keys = queries + g.random.Pick({1, 40, 270});
    const int64_t window = g.random.Pick({1, 20, 1000});
    const float low = g.random.Pick({-1e4f, -1e9f, -std::numeric_limits<float>::infinity()});
    Tensor mask = g.random.Floats({queries, keys});
    for (int64_t i = 0; i < mask.size(); ++i) {
      const int64_t age = keys - queries + i / keys - i % keys;
      if (age < 0 || age >= window) mask.mutable_data<float>()[i] = low;
    }
    const int64_t depth = g.random.Pick({1, 5, 16});
    const Value query = g.Floats({2, queries, depth});
    const Value key = g.Floats({2, keys, depth});
    const Value scores = g.Op("MatMul", {query, key}, {{"transpose_b", true}});
    const Value weights = g.Softmax(g.Add(scores, g.Fed(mask)));
    CHECK(g.Check(g.MatMul(weights, g.Floats({2, keys, g.random.Pick({1, 16, 37})}))) ==
          "Attention");
  }
}

TEST_CASE("A mask is exact, even for huge scores and for a NaN that it replaces") {
  for (const int64_t queries : {2, 9}) {
    for (const bool fills : {false, true}) {
      FedGraph g;
      // The last score is 20,000 and the others are near 0.
      Tensor keys = g.random.Floats({1, 6, 1});
      keys.mutable_data<float>()[5] = 20000;
      if (fills) keys.mutable_data<float>()[2] = std::numeric_limits<float>::quiet_NaN();
      const Value scores =
          g.Op("MatMul", {g.Fed(g.random.Floats({1, queries, 1}, 1, 1)), g.Fed(keys)},
               {{"transpose_b", true}});
      const Value mask = g.Fed(Make({1, 6}, {0, 0, -1e4, 0, 0, -1e4}));
      const Value masked = fills ? g.Op("Select", {g.Op("Less", {mask, g.Constant(0)})[0],
                                                   g.Constant(-1e30f), scores})[0]
                                 : g.Add(scores, mask);
      CHECK(g.Check(g.MatMul(g.Softmax(masked), g.Floats({1, 6, 3}))).ends_with("Attention"));
    }
  }
}

TEST_CASE("Heads that share their keys and values read them in place") {
  const ExpectKernels kernels({"attention"});
  for (const int64_t queries : {1, 9}) {
    for (const int64_t shared : {1, 2}) {
      FedGraph g;
      const auto repeated = [&] {
        const Value split = g.Op("Unsqueeze", {g.Floats({2, shared, 140, 8}), g.Ints({2})});
        return g.Reshape(g.Op("Expand", {split, g.Ints({1, 1, 3, 1, 1})}), {2, 3 * shared, 140, 8});
      };
      const Value query = g.Floats({2, 3 * shared, queries, 8});
      const Value weights = g.Softmax(g.MatMul(query, g.Transpose(repeated(), {0, 1, 3, 2})));
      CHECK(g.Check(g.MatMul(weights, repeated())) == "Attention");
    }
  }
}

TEST_CASE("Attention takes in a transpose that is written between two reshapes") {
  FedGraph g;
  const Value query = g.Floats({2, 3, 6, 4});
  const Value flat = g.Reshape(g.Floats({2, 3, 7, 4}), {6, 7, 4});
  const Value key = g.Reshape(g.Transpose(flat, {0, 2, 1}), {2, 3, 4, 7});
  const Value weights = g.Softmax(g.MatMul(query, key));
  CHECK(g.Check(g.MatMul(weights, g.Floats({2, 3, 7, 4}))) == "Attention");
}

TEST_CASE("A Select on the scores is a mask only if its filler absorbs any score") {
  for (const float filler : {-1e30f, -5.f}) {
    FedGraph g;
    const Value query = g.Floats({2, 6, 4});
    const Value scores = g.MatMul(query, g.Floats({2, 4, 2}));
    const Value hidden = g.Fed(g.random.Values(DType::kBool, {2, 6, 2}, 0, 1));
    const Value weights = g.Softmax(g.Op("Select", {hidden, g.Constant(filler), scores}));
    CHECK(g.Check(g.MatMul(weights, g.Floats({2, 2, 4}))) ==
          (filler < -5 ? "Select Attention" : "MatMul Select Softmax MatMul"));
  }
}

TEST_CASE("The projections of one input become one product") {
  for (int seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    FedGraph g(seed);
    const bool is_cross = g.random.OneIn(3);
    const bool is_quantized = g.random.OneIn(3);
    const bool by_rows = g.random.OneIn(2);
    const int64_t key_heads = g.random.Pick({1, 3});
    const auto source = [&](int64_t length) -> Value {
      const Value x = g.Floats({2, length, 10});
      return is_quantized ? g.Op("Dequantize", g.Op("DynamicQuantize", {x}))[0] : x;
    };
    const auto project = [&](Value x, int64_t heads, std::vector<int64_t> perm) {
      const Shape shape = by_rows ? Shape{heads * 4, 10} : Shape{10, heads * 4};
      const Value w =
          !is_quantized
              ? g.Weights(shape)
              : g.Op("Dequantize", {g.Constant(g.random.Values(DType::kInt8, shape, -127, 127))},
                     {{"scales", std::vector{static_cast<float>(g.random.Real(0.002, 0.01))}},
                      {"zero_points", {0}}})[0];
      Value y = g.Op("MatMul", {x, w}, {{"transpose_b", by_rows}});
      if (g.random.OneIn(2)) y = g.Add(y, g.Weights({heads * 4}));
      return g.Transpose(g.Reshape(y, {2, -1, heads, 4}), std::move(perm));
    };
    const Value x = source(7);
    const Value query = project(is_cross ? source(5) : x, 3, {0, 2, 1, 3});
    const Value weights = g.Softmax(g.MatMul(query, project(x, key_heads, {0, 2, 3, 1})));
    const std::string ops = g.Check(g.MatMul(weights, project(x, key_heads, {0, 2, 1, 3})));
    CAPTURE(ops);
    // With one head, a transpose is a view, which attention does not take in.
    if (key_heads > 1) CHECK((ops.find("MatMul") == ops.rfind("MatMul")) != is_cross);
  }
}

TEST_CASE("Attention reads the parts of one product in place") {
  for (int seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    FedGraph g(seed);
    const Value all = g.Floats({2, 7, 36});
    const Value stacked = g.Transpose(g.Reshape(all, {2, 7, 3, 3, 4}), {2, 0, 3, 1, 4});
    const Values columns = g.Op("Split", {all}, {{"axis", -1}, {"count", 3}});
    const Values layers = g.Op("Split", {stacked}, {{"count", 3}});
    const auto part = [&](int64_t i) {
      const Value forms[] = {g.Transpose(g.Reshape(columns[i], {2, 7, 3, 4}), {0, 2, 1, 3}),
                             g.Op("Squeeze", {layers[i], g.Ints({0})}),
                             g.Op("Gather", {stacked, g.Constant(Tensor::Scalar(i))})};
      return forms[seed % 3];
    };
    const int64_t first = g.random.Int(0, 2);
    const Value query = part(first);
    const Value weights =
        g.Softmax(g.MatMul(query, g.Transpose(part((first + 1) % 3), {0, 1, 3, 2})));
    const std::string ops = g.Check(g.MatMul(weights, part((first + 2) % 3)));
    CAPTURE(ops);
    CHECK((ops == "Reshape Attention" || ops == "Reshape Reshape Attention"));
  }
}

TEST_CASE("The two halves of a gated layer become one product") {
  const ExpectKernels kernels({"gemm", "glu"});
  for (int seed = 0; seed < 8; ++seed) {
    FedGraph g(seed);
    const int64_t width = g.random.Pick({1, 19, 1100});
    const Value x = g.Floats({2, 3, 6});
    const Value up = g.MatMul(x, g.Weights({6, width}));
    const Value sums = g.MatMul(x, g.Weights({6, width}));
    const Value biased = g.Add(sums, g.Weights({width}));
    const Value gates[] = {g.Op("Swish", {biased}, {{"alpha", 1.5}}), g.Op("Sigmoid", {biased}),
                           g.Op("Gelu", {biased}),
                           g.Op("Gelu", {biased}, {{"approximate", "tanh"}})};
    const Value gate = gates[seed % 4];
    CHECK(g.Check(seed < 4 ? g.Mul(gate, up) : g.Mul(up, gate)) == "FusedMatMul Glu");
  }
}

TEST_CASE("Equal nodes are merged") {
  FedGraph g;
  const Value x = g.Floats({3, 4});
  const auto both = [&](Value a, Value b) { return g.Check(g.Op("Max", {a, b})); };
  const auto shifted = [&](float by) { return g.Op("Sin", {g.Add(x, g.Constant(by))}); };
  const auto elu = [&](double alpha) { return g.Op("Elu", {x}, {{"alpha", alpha}}); };
  SECTION("in chains") { CHECK(both(shifted(2), shifted(2)) == "Add Sin Max"); }
  SECTION("with equal lists of indices") {
    const auto spread = [&] { return g.Op("Gather", {x, g.Ints(std::vector<int64_t>(128, 2))}); };
    CHECK(both(spread(), spread()) == "Gather Max");
  }
  SECTION("not with other constants") {
    CHECK(both(shifted(2), shifted(3)) == "Add Sin Add Sin Max");
  }
  SECTION("not with other attributes") { CHECK(both(elu(1), elu(1.0000002)) == "Elu Elu Max"); }
  SECTION("not if they draw noise") {
    const Value shape = g.Ints({3});
    g.Output("y", g.Sub(g.Op("Noise", {shape}), g.Op("Noise", {shape})));
    CHECK(OpNames(Optimized(Must(g.Finish()))) == "Noise Noise Sub");
  }
}

TEST_CASE("An Expand moves past elementwise nodes, and goes if they broadcast anyway") {
  for (int seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    FedGraph g(seed);
    const auto some_of = [&](Shape shape) {
      for (int64_t& size : shape) size = g.random.OneIn(2) ? 1 : size;
      shape.erase(shape.begin(), shape.begin() + g.random.Int(0, 2));
      return shape;
    };
    const Value expanded = g.Op("Expand", {g.Floats(some_of({2, 1, 4})), g.Ints({2, 3, 4})});
    const Value y = g.Op("Cos", {g.Sub(g.Constant(2), expanded)});
    if (seed % 3 == 0) CHECK(g.Check(y) == "Sub Cos Expand");
    if (seed % 3 == 1) CHECK(g.Check(g.Mul(y, g.Floats({2, 3, 4}))) == "Sub Cos Mul");
    if (seed % 3 == 2) g.Check(g.Mul(y, g.Floats(some_of({5, 2, 3, 4}))));
  }
}

}  // namespace
}  // namespace troupe::test
