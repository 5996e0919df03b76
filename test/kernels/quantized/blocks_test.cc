// Weights that stay compact: integers in blocks, and 16-bit floats.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "graph/base/bit_packing.h"
#include "test/support/kernel_check.h"
#include "test/support/ops.h"
#include "troupe/engine.h"

namespace troupe::test {
namespace {

TEST_CASE("Integers of any width are packed with their lowest bits first") {
  Random random(1);
  for (int bits = 1; bits <= 8; ++bits) {
    std::vector<uint8_t> integers(21);
    for (uint8_t& integer : integers) integer = random.Int(0, (1 << bits) - 1);
    std::vector<uint8_t> expected(PackedBytes(21, bits));
    for (int bit = 0; bit < 21 * bits; ++bit) {
      expected[bit / 8] |= (integers[bit / bits] >> bit % bits & 1) << bit % 8;
    }
    std::vector<uint8_t> packed(expected.size());
    std::vector<uint8_t> unpacked(21);
    PackBits(integers.data(), 21, bits, packed.data());
    UnpackBits(packed.data(), 21, bits, unpacked.data());
    CHECK(packed == expected);
    CHECK(unpacked == integers);
  }
}

TEST_CASE("DequantizeBlocks gives each block its own scale") {
  const Tensor integers = Make<uint8_t>({2}, {0x21, 0x0f});
  const Tensor scales = Make({2}, {2, -1});
  const auto with = [](const Attributes& more) {
    Attributes attributes = {{"bits", 4}, {"size", 3}, {"block", 2}};
    for (const Attribute& attribute : more) attributes.Set(attribute);
    return attributes;
  };
  const auto eval = [&](const std::vector<Tensor>& operands, const Attributes& more = {}) {
    return Eval("DequantizeBlocks", operands, with(more));
  };
  CHECK_CLOSE(eval({integers, scales}, {{"zero_point", 8}}), Make({3}, {-14, -12, -7}));
  CHECK_CLOSE(eval({integers, scales, Make<uint8_t>({2}, {1, 5})}), Make({3}, {0, 2, -10}));
  CHECK_CLOSE(eval({integers, scales, Tensor(), Make({2}, {10, 20})}), Make({3}, {12, 14, 5}));
  const Tensor steps = Make<int8_t>({2}, {2, -1});
  CHECK_CLOSE(eval({integers, steps, Tensor(), steps, Make({1}, {3}), Make({1}, {10})},
                   {{"unit_blocks", 2}}),
              Make({3}, {26, 32, -55}));
  CHECK_CLOSE(eval({integers, scales}, {{"bits", 2}, {"levels", Attribute::Floats{5, 6, 7, 8}}}),
              Make({3}, {12, 10, -7}));

  std::vector<Tensor> lookup(7);
  lookup[0] = Make<uint8_t>({2, 2}, {0, 0, 0x21, 0x0f});
  lookup[1] = Make({2, 2}, {1, 1, 2, -1});
  lookup[6] = Make<int64_t>({2}, {-1, 0});
  CHECK_CLOSE(eval(lookup), Make({2, 3}, {2, 4, -15, 0, 0, 0}));
  lookup[6] = Make<int64_t>({}, {2});
  CHECK_ERROR(TryOp("DequantizeBlocks", lookup, with({})), "index 2");

  CHECK_ERROR(TryOp("DequantizeBlocks", {integers, scales}, with({{"size", 5}})), "3 bytes");
  CHECK_ERROR(TryOp("DequantizeBlocks", {integers, scales}, with({{"block", 1}})), "scales", "[3]");
  CHECK_ERROR(TryOp("DequantizeBlocks", {integers, scales}, with({{"bits", 9}})), "bits");
  CHECK_ERROR(TryOp("DequantizeBlocks", {integers, steps}, with({})), "scales", "float32");
}

TEST_CASE("RoundBlocks rounds to steps of each block's largest magnitude") {
  const float nan = std::nanf("");
  CHECK_CLOSE(
      Eval("RoundBlocks", {Make({2, 5}, {127, 2.5, -254, 3, 0, nan, 1, 0, 0, 0})}, {{"block", 2}}),
      Make({2, 5}, {127, 2, -254, 4, 0, nan, nan, 0, 0, 0}));
}

Value RandomBlockWeights(GraphBuilder& b, Random& random, int64_t rows, int64_t size, int64_t block,
                         bool may_have_levels) {
  const int64_t bits = random.Pick({2, 4, 4, 5, 6, 8});
  const int64_t blocks = (size + block - 1) / block;
  const auto floats = [&](int64_t count, double most) {
    const DType stored = random.Pick({DType::kFloat32, DType::kFloat16, DType::kBFloat16});
    return b.Op("Cast", {b.Constant(random.Values(stored, {rows, count}, -most, most))},
                {{"to", DType::kFloat32}})[0];
  };
  const auto integers = [&](DType dtype, int64_t count, double least, double most) {
    return b.Constant(random.Values(dtype, {rows, count}, least, most));
  };
  const double scale = 0.3 / (1 << bits);
  std::vector<Value> operands(6);
  operands[0] = integers(DType::kUInt8, PackedBytes(size, bits), 0, 255);
  operands[1] = floats(blocks, scale);
  Attributes attributes = {{"bits", bits},
                           {"size", size},
                           {"block", block},
                           {"zero_point", random.Pick<int64_t>({0, 1 << (bits - 1)})}};
  const int64_t kind = random.Int(0, 4);
  if (kind == 0) operands[2] = integers(DType::kUInt8, blocks, 0, (1 << bits) - 1);
  if (kind == 1) operands[3] = floats(blocks, 0.1);
  if (kind == 2 && block <= 32 && block < size) {
    for (const int i : {1, 3}) operands[i] = integers(DType::kInt8, blocks, -128, 127);
    for (const int i : {4, 5}) operands[i] = floats((blocks + 3) / 4, scale / 100);
    attributes.Set({"unit_blocks", 4});
  }
  if (kind == 3 && bits <= 4 && may_have_levels) {
    const Tensor levels = random.Floats({1 << bits}, -8, 8);
    attributes.Set({"levels", Attribute::Floats(levels.values<float>().begin(),
                                                levels.values<float>().end())});
  }
  return b.Op("DequantizeBlocks", operands, attributes);
}

// Checks a layer of `x` by `weights`, and that its last row has the same bits when it is alone.
void CheckCompactLayer(GraphBuilder& b, Random& random, Value weights, int64_t columns,
                       int64_t depth, int64_t input_block) {
  const int64_t rows = random.Pick({1, 2, 3, 4, 5, 8, 13});
  Value x = b.Input("x", {DType::kFloat32, Dims{Dim("rows"), depth}});
  const Value residual = b.Input("residual", {DType::kFloat32, Dims{Dim("rows"), columns}});
  if (input_block > 0) x = b.Op("RoundBlocks", {x}, {{"block", input_block}});
  Value y = b.Op("MatMul", {x, weights}, {{"transpose_b", true}});
  if (random.OneIn(2)) y = b.Op("Add", {y, b.Constant(random.Floats({columns}))});
  if (random.OneIn(2)) y = b.Op("Add", {y, residual});
  if (random.OneIn(2)) y = b.Op(random.Pick({"Relu", "Tanh"}), {y});
  b.Output("y", y);
  const Graph graph = Must(b.Finish());
  const std::vector<Tensor> inputs = {random.Floats({rows, depth}), random.Floats({rows, columns})};
  CheckKernels(graph, inputs, 1e-4);

  const auto last_row = [&](const Tensor& matrix) {
    return Tensor::Wrap(DType::kFloat32, {1, matrix.dim(1)},
                        matrix.data<float>() + (rows - 1) * matrix.dim(1));
  };
  const Isa isa = TestableIsas()[random.Int(0, std::ssize(TestableIsas()) - 1)];
  const Tensor all = RunKernels(graph, inputs, isa, Precision::k32).outputs[0];
  CHECK(SameBits(last_row(all),
                 RunKernels(graph, {last_row(inputs[0]), last_row(inputs[1])}, isa, Precision::k32)
                     .outputs[0]));
}

TEST_CASE("Products by weights in blocks, at random shapes") {
  const ExpectKernels kernels({"block gemm", "8-bit block gemm"});
  for (int seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t columns = random.Pick({1, 7, 40, 64, 90});
    const int64_t depth = random.Pick({9, 32, 96, 250, 288, 544, 800});
    const int64_t block = random.Pick({16, 32, 32, 96, 128, 512, 1000});
    const int64_t input_block = random.Pick<int64_t>({0, 0, block, 32});
    GraphBuilder b;
    const Value weights = RandomBlockWeights(b, random, columns, depth, block, input_block == 0);
    CheckCompactLayer(b, random, weights, columns, depth, input_block);
  }
}

TEST_CASE("A table in blocks that is also multiplied is held once") {
  const ExpectKernels kernels({"block lookup"});
  for (int seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t rows = random.Pick({7, 90, 300});
    GraphBuilder b;
    const Value table = RandomBlockWeights(b, random, rows, random.Pick({40, 96, 250}),
                                           random.Pick({16, 32, 512}), /*may_have_levels=*/true);
    const Value x = b.Op("Gather", {table, b.Input("ids", DType::kInt32, {2, 3})});
    b.Output("x", x);
    b.Output("y", b.Op("MatMul", {x, table}, {{"transpose_b", true}}));
    const auto most = static_cast<double>(rows);
    CheckKernels(Must(b.Finish()), {random.Values(DType::kInt32, {2, 3}, -most, most - 1)}, 1e-4);
  }

  const auto bytes_held = [](bool looks_up) {
    Random random(1);
    GraphBuilder b;
    const Value table = RandomBlockWeights(b, random, 640, 256, 32, /*may_have_levels=*/false);
    const Value x = looks_up ? b.Op("Gather", {table, b.Input("ids", DType::kInt64, {1})})[0]
                             : b.Input("x", DType::kFloat32, {1, 256});
    b.Output("y", b.Op("MatMul", {x, table}, {{"transpose_b", true}}));
    Engine engine({.threads = 1});
    const Executor executor = Must(engine.Prepare(Must(b.Finish())));
    const int64_t bytes = engine.counters().bytes_held;
    if (looks_up) CHECK_ERROR(executor.Run({Make<int64_t>({1}, {640})}), "640");
    return bytes;
  };
  CHECK(bytes_held(true) == bytes_held(false));
}

TEST_CASE("Products by 16-bit weights, at random shapes") {
  const ExpectKernels kernels({"half gemm"});
  for (int seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const int64_t columns = random.Pick({256, 270});
    const int64_t depth = random.Pick({256, 300});
    const double most = seed % 4 < 2 ? 0.2 : 1e-4;  // The second includes subnormal numbers.
    GraphBuilder b;
    const Value halves = b.Constant(random.Values(
        seed % 2 == 0 ? DType::kFloat16 : DType::kBFloat16, {columns, depth}, -most, most));
    CheckCompactLayer(b, random, b.Op("Cast", {halves}, {{"to", DType::kFloat32}}), columns, depth,
                      0);
  }
}

TEST_CASE("Weights in blocks that no fast kernel takes are widened once") {
  Random random(1);
  GraphBuilder b;
  const Value weights = RandomBlockWeights(b, random, 5, 40, 8, true);
  b.Output("y", b.Op("MatMul", {b.Input("x", DType::kFloat32, {1, 40}), weights},
                     {{"transpose_b", true}}));
  CHECK(OpNames(Optimized(Must(b.Finish()))) == "MatMul");
}

TEST_CASE("A table in blocks is gathered before it is dequantised") {
  Random random(1);
  GraphBuilder b;
  const Value table = RandomBlockWeights(b, random, 50, 70, 32, true);
  b.Output("y", b.Op("Gather", {table, b.Input("ids", {DType::kInt64, Dims{3}})}, {{"axis", 0}}));
  const Graph graph = Must(b.Finish());
  CHECK(OpNames(Optimized(graph)).ends_with("Gather DequantizeBlocks"));
  CheckKernels(graph, {Ints({49, 0, -2})});
}

TEST_CASE("Compact weights stay small in memory") {
  constexpr int64_t kSide = 512;
  Random random(1);
  const auto bytes_for = [&](const auto& weights) {
    GraphBuilder b;
    b.Output("y", b.Op("MatMul", {b.Input("x", {DType::kFloat32, Dims{1, kSide}}), weights(b)},
                       {{"transpose_b", true}}));
    Engine engine;
    return Must(engine.Prepare(Must(b.Finish()))).counters().bytes_held;
  };
  CHECK(bytes_for([&](GraphBuilder& b) -> Value {
          return b.Op("Cast", {b.Constant(random.Values(DType::kFloat16, {kSide, kSide}, -1, 1))},
                      {{"to", DType::kFloat32}});
        }) == 2 * kSide * kSide);
  CHECK(
      bytes_for([&](GraphBuilder& b) -> Value {
        const Value scales = b.Constant(random.Values(DType::kFloat16, {kSide, kSide / 32}, -1, 1));
        return b.Op("DequantizeBlocks",
                    {b.Constant(random.Values(DType::kUInt8, {kSide, kSide / 2}, 0, 255)),
                     b.Op("Cast", {scales}, {{"to", DType::kFloat32}})[0]},
                    {{"bits", 4}, {"size", kSide}, {"block", 32}});
      }) == kSide * kSide / 32 * 18);
}

}  // namespace
}  // namespace troupe::test
