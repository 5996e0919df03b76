#include <cmath>

#include "graph/base/dims.h"
#include "test/kernels/math/common.h"
#include "test/support/kernel_check.h"

namespace troupe::test {
namespace {

struct RecurrentSizes {
  int64_t steps = 3, batch = 2, width = 2, hidden = 2, directions = 1;
};

// The shapes of all of an Lstm's operands, with the gates of `op`.
std::vector<Shape> OperandShapes(std::string_view op, const RecurrentSizes& sizes) {
  const auto [steps, batch, width, hidden, directions] = sizes;
  const int64_t rows = hidden * (op == "Lstm" ? 4 : op == "Gru" ? 3 : 1);
  return {{steps, batch, width},
          {directions, rows, width},
          {directions, rows, hidden},
          {directions, 2 * rows},
          {batch},
          {directions, batch, hidden},
          {directions, batch, hidden},
          {directions, 3 * hidden}};
}

// Element i of operand k is 0.8 * sin(0.7 * i + k). The sequences have lengths 3 and 2.
std::vector<Tensor> WavyOperands(std::string_view op, int count, int64_t directions = 1) {
  const std::vector<Shape> shapes = OperandShapes(op, {.directions = directions});
  std::vector<Tensor> operands;
  for (int k = 0; k < count; ++k) {
    std::vector<float> values(Product(shapes[k]));
    for (size_t i = 0; i < values.size(); ++i) values[i] = 0.8 * std::sin(0.7 * i + k);
    operands.push_back(k == 4 ? Row<int32_t>({3, 2}) : Make(shapes[k], values));
  }
  return operands;
}

TEST_CASE("Recurrent layers end in the states that ONNX Runtime gives") {
  const auto check = [](const char* op, int operands, const Attributes& attributes,
                        const std::vector<float>& h) {
    INFO(op << " with " << operands << " operands");
    const int64_t directions = std::ssize(h) / 4;
    CHECK_CLOSE(Must(TryOp(op, WavyOperands(op, operands, directions), attributes))[1],
                Make({directions, 2, 2}, h), 2e-6);
  };
  const Attribute both_ways = {"direction", "bidirectional"};
  check("Rnn", 3, {}, {-0.137921f, -0.337367f, 0.452142f, 0.681682f});
  check("Rnn", 6,
        {{"direction", "reverse"},
         {"activations", Attribute::Strings{"LeakyRelu"}},
         {"activation_alpha", Attribute::Floats{0.3f}}},
        {-0.170314f, -0.279805f, -0.028023f, -0.071579f});
  check("Gru", 6, {both_ways},
        {-0.869489f, -0.596662f, -0.414679f, -0.343263f, 0.178914f, 0.151672f, 0.522662f,
         -0.238299f});
  check("Gru", 4, {{"linear_before_reset", 1}, {"clip", 0.5}},
        {-0.323731f, -0.208058f, -0.141796f, 0.069929f});
  check("Lstm", 3, {}, {0.011245f, 0.072477f, -0.084916f, -0.097385f});
  check(
      "Lstm", 8, {both_ways},
      {0.146649f, 0.155536f, 0.190963f, 0.164919f, -0.423579f, -0.037661f, -0.218064f, -0.049052f});
  check("Lstm", 7, {{"input_forget", 1}, {"clip", 0.6}},
        {0.160710f, 0.163812f, 0.139467f, 0.176093f});
}

TEST_CASE("A recurrent layer's output is zero past a sequence's end") {
  const Tensor one = Make({1, 1, 1}, {1});
  const Attribute relu = {"activations", Attribute::Strings{"Relu"}};
  const std::vector<Tensor> sums = {Make({3, 2, 1}, {1, 10, 2, 20, 3, 30}), one, one, Tensor(),
                                    Row<int32_t>({3, 2})};
  CheckExamples({
      {"Rnn", sums, {relu}, Make({3, 1, 2, 1}, {1, 10, 3, 30, 6, 0})},
      {"Rnn", sums, {relu, {"direction", "reverse"}}, Make({3, 1, 2, 1}, {6, 30, 5, 20, 3, 0})},
  });
}

TEST_CASE("A cell applies each of ONNX's activations") {
  const std::vector<Tensor> identity = {Make({1, 2, 1}, {-1, 3}), Make({1, 1, 1}, {1}),
                                        Make({1, 1, 1}, {0})};
  const auto example = [&](const char* name, float at_minus_one, float at_three) {
    const Attributes attributes = {{"activations", Attribute::Strings{name}},
                                   {"activation_alpha", Attribute::Floats{2}},
                                   {"activation_beta", Attribute::Floats{0.5}}};
    return Example{"Rnn", identity, attributes, Make({1, 1, 2, 1}, {at_minus_one, at_three})};
  };
  CheckExamples({example("Affine", -1.5, 6.5), example("LeakyRelu", -2, 3),
                 example("ThresholdedRelu", 0, 3), example("ScaledTanh", -0.9242343f, 1.8102965f),
                 example("HardSigmoid", 0, 1), example("Elu", -1.2642411f, 3),
                 example("Softsign", -0.5, 0.75), example("Softplus", 0.3132617f, 3.0485874f)},
                1e-6);
}

TEST_CASE("Recurrent layers refuse operands that do not fit") {
  std::vector<Tensor> operands = WavyOperands("Gru", 5);
  CHECK_ERROR(TryOp("Lstm", operands), "w must have shape", "[1,8,2]");
  CHECK_ERROR(TryOp("Gru", operands, {{"activations", Attribute::Strings{"Tanh", "Cube"}}}),
              "Cube");
  CHECK_ERROR(TryOp("Gru", operands, {{"clip", -1.0}}), "clip");
  operands[4] = Row<int32_t>({1, 4});
  CHECK_ERROR(TryOp("Gru", operands), "sequence 1", "length 4");
}

TEST_CASE("Fast recurrent layers hold with any operands left out") {
  const ExpectKernels kernels({"recurrent"});
  Random random(7);
  for (int trial = 0; trial < 90; ++trial) {
    const std::string_view op = random.Pick({"Lstm", "Gru", "Rnn"});
    const RecurrentSizes sizes = {random.Int(0, 4), random.Pick({1, 1, 2, 7}), random.Int(1, 20),
                                  random.Int(1, 35), random.Int(1, 2)};
    std::vector<Tensor> operands;
    for (const Shape& shape : OperandShapes(op, sizes)) {
      const bool left_out = operands.size() >= 3 && random.OneIn(operands.size() == 7 ? 2 : 3);
      operands.push_back(left_out ? Tensor() : random.Floats(shape, -0.5, 0.5));
    }
    operands[4] =
        random.OneIn(2) ? Tensor() : random.Values(DType::kInt32, {sizes.batch}, 0, sizes.steps);
    operands.resize(op == "Lstm" ? 8 : 6);
    Attributes attributes = {
        {"direction",
         sizes.directions == 2 ? "bidirectional" : random.Pick({"forward", "reverse"})},
        {"clip", random.Pick({0.0, 0.0, 0.7})}};
    if (op == "Gru") attributes.Set({"linear_before_reset", random.OneIn(2)});
    if (op == "Lstm") attributes.Set({"input_forget", random.OneIn(4)});
    if (op == "Lstm") attributes.Set({"cell_clip", random.Pick({0.0, 0.2})});
    INFO(op << " in trial " << trial);
    CheckKernels(op, operands, attributes, 1e-5, random.OneIn(4) ? 0 : Operands(1, 2, 3));
  }
}

}  // namespace
}  // namespace troupe::test
