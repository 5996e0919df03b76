#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "test/graph/formats/tflite/operator_cases.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

absl::Status RefusalOf(std::string code, OptionsSpec options, std::vector<Tensor> inputs,
                       Feed feed = Feed::kConstants) {
  return LoadStatus(
      ModelOf({std::move(code), std::move(options), std::move(inputs), {Counting({})}}, feed)
          .model);
}

TEST_CASE("TFLite's elementwise operators") { CheckOperators(ElementwiseCases()); }
TEST_CASE("TFLite's reductions and normalisations") { CheckOperators(ReductionCases()); }
TEST_CASE("TFLite's convolutions and products") { CheckOperators(LinearCases()); }
TEST_CASE("TFLite's recurrent layers") { CheckOperators(RecurrentCases()); }
TEST_CASE("TFLite's pools, resizes and block moves") { CheckOperators(SpatialCases()); }
TEST_CASE("TFLite's operators on shapes") { CheckOperators(ShapeCases()); }
TEST_CASE("TFLite's slices and pads") { CheckOperators(RegionCases()); }
TEST_CASE("TFLite's operators on indices") { CheckOperators(IndexingCases()); }
TEST_CASE("TFLite's rarer operators") { CheckOperators(RareCases()); }

TEST_CASE("A Fourier transform's result can be moved and taken apart") {
  SubgraphSpec graph;
  const auto complex = [&](const char* code, std::vector<int> operands) {
    const int result = graph.Apply(code, std::move(operands));
    graph.tensors[result].stored_type = 8;
    return result;
  };
  // The rows are padded to [1,2,3,0] and [0,1,0,0], whose spectra are [6,-2-2i,2] and [1,-i,-1].
  const Tensor x = Floats({2, 3}, {1, 2, 3, 0, 1, 0});
  const int spectrum =
      complex("RFFT2D", {graph.Input("x", DType::kFloat32, {2, 3}), graph.Constant(List({2, 4}))});
  const int flat = complex("RESHAPE", {spectrum, graph.Constant(List({-1}))});
  const int first_row = complex("RFFT2D", {0, graph.Constant(List({1, 2}))});
  graph.outputs = {graph.Apply("REAL", {flat}), graph.Apply("IMAG", {flat}),
                   graph.Apply("COMPLEX_ABS", {flat}), graph.Apply("REAL", {first_row})};
  const std::vector<Tensor> outputs = RunModel({{graph}}, {x});
  CHECK_CLOSE(outputs[0], Floats({6}, {7, -2, 1, 5, -2, 3}), 1e-5);
  CHECK_CLOSE(outputs[1], Floats({6}, {0, -3, 0, 0, -1, 0}), 1e-5);
  CHECK_CLOSE(outputs[2], Floats({6}, {7, 3.605551f, 1, 5, 2.236068f, 3}), 1e-5);
  CHECK_CLOSE(outputs[3], Floats({1, 2}, {3, -1}), 1e-5);

  graph.outputs = {graph.Apply("COMPLEX_ABS", {0})};
  CHECK_ERROR(LoadStatus({{graph}}), "one complex input");
  graph.outputs = {flat};
  CHECK_ERROR(LoadStatus({{graph}}), "COMPLEX64 tensors");
}

TEST_CASE("An unsupported option is refused by name") {
  const Tensor x = Counting({1, 1, 1, 1});
  const Tensor matrix = Counting({1, 1});
  CHECK_ERROR(RefusalOf("ADD", {"Add", {5}}, {x, x}), "ADD", "SIGN_BIT");
  CHECK_ERROR(RefusalOf("FULLY_CONNECTED", {"FullyConnected", {0, 1}}, {matrix, matrix}),
              "shuffled");
  CHECK_ERROR(RefusalOf("CONV_2D", {"Conv2D", {2, 1, 1}}, {x, x}), "CONV_2D", "padding 2");
  CHECK_ERROR(RefusalOf("MIRROR_PAD", {"MirrorPad", {2}}, {x, x}), "mode 2");
  CHECK_ERROR(RefusalOf("RESIZE_BILINEAR", {"ResizeBilinear", {0, 0, 1, 1}}, {x, List({1, 1})}),
              "align_corners");
  CHECK_ERROR(RefusalOf("TRANSPOSE", {}, {matrix, List({1, 0})}, Feed::kInputs),
              "permutation must be constant");

  OperatorCase lstm = RecurrentCases()[0];
  lstm.inputs[0] = Make<int8_t>({1, 1, 1}, {0});
  lstm.inputs[16] = matrix;
  CHECK_ERROR(RefusalOf(lstm.code, lstm.options, lstm.inputs), "projection", "int8");
  CHECK_ERROR(RefusalOf("LSTM", {"LSTM", {kTanh, 0.f, 0.f, 1}}, {matrix}), "basic kernel");
  CHECK_ERROR(RefusalOf("LSTM", {}, {Make<int8_t>({1, 1}, {0})}), "int8");
  CHECK_ERROR(RefusalOf("BIDIRECTIONAL_SEQUENCE_RNN", {}, std::vector(10, matrix)), "batch first");
}

TEST_CASE("A recurrent layer with a missing or misshapen parameter is refused") {
  const auto changed = [](std::string_view code, size_t operand, const Tensor& value) {
    std::vector<OperatorCase> cases = RecurrentCases();
    OperatorCase& layer = *std::ranges::find(cases, code, &OperatorCase::code);
    layer.inputs[operand] = value;
    return RefusalOf(layer.code, layer.options, layer.inputs);
  };
  const Tensor pair = Counting({2});
  for (const char* code : {"LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"}) {
    CAPTURE(code);
    for (const size_t operand : {1, 5, 12}) CHECK_ERROR(changed(code, operand, {}), "input gate");
    CHECK_ERROR(changed(code, 13, {}), "forget gate needs");
    CHECK_ERROR(changed(code, 15, pair), "output gate's bias has 2 elements, not 1");
    CHECK_ERROR(changed(code, 14, Counting({1, 1})), "must be a vector");
    CHECK_ERROR(changed(code, 17, pair), "no weights");
  }
  for (const size_t operand : {9, 10, 11}) CHECK_ERROR(changed("LSTM", operand, {}), "peephole");
  CHECK_ERROR(changed("LSTM", 11, pair), "peephole has 2");
  CHECK_ERROR(changed("LSTM", 21, Counting({1})), "all gates or none", "normalisation");
  CHECK_ERROR(changed("SVDF", 3, pair), "bias has 2");
  CHECK_ERROR(changed("BIDIRECTIONAL_SEQUENCE_RNN", 3, pair), "bias has 2");
}

TEST_CASE("A malformed operator is refused") {
  const Tensor x = Counting({2});
  CHECK_ERROR(RefusalOf("ADD", {}, {x}), "operator 0 (ADD)", "input 1 is missing");
  CHECK_ERROR(RefusalOf("ADD", {}, {{}, x}), "input 0 is missing");
  CHECK_ERROR(RefusalOf("ADD", {}, {x, x, x}), "3 inputs");
  CHECK_ERROR(RefusalOf("ADD", {}, {x, Counting({3})}), "ADD", "[2]", "[3]");
  CHECK_ERROR(RefusalOf("ADD", {"Mul", {kRelu}}, {x, x}), "options of another operator");
  CHECK_ERROR(RefusalOf("TOPK_V2", {}, {x, Number(1)}), "1 outputs");
  CHECK_ERROR(RefusalOf("DEQUANTIZE", {}, {List({1})}), "no scale");
  CHECK_ERROR(RefusalOf("STRIDED_SLICE", {"StridedSlice", {0, 0, 3}},
                        {x, List({0, 0}), List({0, 0}), List({1, 1})}),
              "ellipsis");
}

TEST_CASE("A constant that is too large is called by its own name") {
  SubgraphSpec graph;
  const int large = graph.Constant(Counting({100}));
  graph.tensors[large].name = "table";
  graph.outputs = {graph.Apply("NEG", {large})};
  CHECK_ERROR(LoadStatus({{graph}}, {.limits = {.max_tensor_bytes = 100}}), "tensor 'table'");
}

TEST_CASE("A RANGE of floats by a step of zero is refused") {
  const Tensor zero = Floats({}, {0});
  const OperatorCase still = {"RANGE", {}, {zero, zero, zero}, {Floats({0}, {})}};
  CHECK_ERROR(LoadStatus(ModelOf(still, Feed::kConstants).model), "cannot count");
}

TEST_CASE("Random numbers have their distributions") {
  SubgraphSpec graph;
  const int shape = graph.Constant(List({4000}));
  const int logits = graph.Constant(Floats({1, 2}, {0, std::log(3.f)}));
  graph.outputs = {
      graph.Apply("RANDOM_UNIFORM", {shape}), graph.Apply("RANDOM_STANDARD_NORMAL", {shape}),
      graph.Apply("MULTINOMIAL", {logits, graph.Constant(Number(4000))}, {}, DType::kInt64)};
  const std::string file = ModelSpec{{graph}}.Serialize();
  const std::vector<Tensor> draws = Must(Interpret(Must(LoadBytes(file)), {}));
  const double means[] = {0.5, 0, 0.75};
  const double mean_squares[] = {1.0 / 3, 1, 0.75};
  for (size_t i = 0; i < draws.size(); ++i) {
    const std::vector<double> x = ToDoubles(draws[i]);
    // The bounds are over six standard errors.
    CHECK(std::abs(std::accumulate(x.begin(), x.end(), 0.0) / 4000 - means[i]) < 0.1);
    CHECK(std::abs(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / 4000 -
                   mean_squares[i]) < 0.15);
  }
}

TEST_CASE("A long Fourier transform pads its input too") {
  SubgraphSpec graph;
  const int spectrum = graph.Apply(
      "RFFT2D", {graph.Input("x", DType::kFloat32, {2, 2}), graph.Constant(List({2, 4096}))});
  graph.tensors[spectrum].stored_type = 8;
  const auto column = [&](const char* part) {
    return graph.Apply("GATHER", {graph.Apply(part, {spectrum}), graph.Constant(Number(1024))},
                       {"Gather", {1}});
  };
  graph.outputs = {column("REAL"), column("IMAG")};
  // At a quarter of the length, a row [a, b] gives a - bi.
  const std::vector<Tensor> outputs = RunModel({{graph}}, {Floats({2, 2}, {1, 2, 4, 8})});
  CHECK_CLOSE(outputs[0], Floats({2}, {5, -3}), 1e-5);
  CHECK_CLOSE(outputs[1], Floats({2}, {-10, 6}), 1e-5);
}

}  // namespace
}  // namespace troupe::test
