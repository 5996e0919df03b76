#include <string>
#include <utility>
#include <vector>

#include "test/graph/formats/tflite/operator_cases.h"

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
  lstm.inputs[21] = Counting({1});
  CHECK_ERROR(RefusalOf(lstm.code, lstm.options, lstm.inputs), "layer normalisation");
  lstm.inputs[16] = matrix;
  CHECK_ERROR(RefusalOf(lstm.code, lstm.options, lstm.inputs), "projection");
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

}  // namespace
}  // namespace troupe::test
