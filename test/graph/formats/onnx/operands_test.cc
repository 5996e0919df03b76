// A node of each rule that is more than a change of name. Only the standard's cases have expected
// values; here the rule must give one answer however much it is told about its operands.
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "graph/base/status.h"
#include "test/graph/formats/onnx/writer.h"

namespace troupe::test {
namespace {

std::map<std::string, Tensor> NamedOperands() {
  Random random(1);
  return {
      {"half", Tensor::Scalar(0.5f)},
      {"eight", Tensor::Scalar(8.0f)},
      {"pair", Make({2}, {0.5, 2})},
      {"row", random.Floats({4})},
      {"square", random.Floats({2, 2})},
      {"matrix", random.Floats({2, 4})},
      {"cube", random.Floats({2, 2, 4})},
      {"image", random.Floats({1, 2, 4, 4})},
      {"deep", random.Floats({1, 4, 2, 2})},
      {"filters", random.Floats({2, 1, 2, 2})},
      {"grid", random.Floats({1, 3, 3, 2})},
      {"columns", random.Floats({1, 4, 4})},
      {"theta", random.Floats({1, 2, 3})},
      {"signal", random.Floats({1, 8, 1})},
      {"scores", random.Floats({1, 2, 4})},
      {"scales", Make({4}, {1, 1, 2, 0.5})},
      {"rnn_w", random.Floats({1, 2, 4})},
      {"rnn_r", random.Floats({1, 2, 2})},
      {"gru_w", random.Floats({1, 6, 4})},
      {"gru_r", random.Floats({1, 6, 2})},
      {"lstm_w", random.Floats({2, 8, 4})},
      {"lstm_r", random.Floats({2, 8, 2})},
      {"mask", Make<bool>({4}, {true, false, true, true})},
      {"bytes", random.Values(DType::kUInt8, {1, 2, 4, 4}, 0, 7)},
      {"byte", Tensor::Scalar(uint8_t{3})},
      {"one", Tensor::Scalar(int64_t{1})},
      {"four", Tensor::Scalar(int64_t{4})},
      {"first", Ints({1})},
      {"twos", Ints({2, 2})},
      {"threes", Ints({3, 3})},
      {"zeros", Ints({0, 0})},
      {"labels", Ints({1, 0})},
      {"sizes", Ints({1, 2, 3, 3})},
      {"places", Make<int64_t>({2, 2}, {1, 0, 0, 1})},
      {"peaks", random.Values(DType::kInt64, {1, 4, 2, 2}, 0, 15)},
  };
}

struct NodeExample {
  std::string text;
  Attributes attributes;
  int opset = 23;
};

std::vector<NodeExample> NodeExamples() {
  using List = Attribute::Ints;
  const List twos = {2, 2};
  const List pads = {1, 0, 0, 1};
  return {
      {"y = AffineGrid(theta, sizes)", {{"align_corners", 1}}},
      {"y = ArgMax(cube)", {{"axis", 1}, {"keepdims", 0}, {"select_last_index", 1}}},
      {"y = Attention(image, image, image, mask)", {{"is_causal", 1}, {"softcap", 2.0}}},
      {"y = AveragePool(image)",
       {{"kernel_shape", twos}, {"pads", pads}, {"count_include_pad", 1}}},
      {"y = Bernoulli(matrix)", {{"dtype", 6}, {"seed", 1.0}}},
      {"y = BitShift(bytes, byte)", {{"direction", "LEFT"}}},
      {"y = BlackmanWindow(four)", {{"periodic", 0}, {"output_datatype", 11}}},
      {"y = CastLike(matrix, byte)"},
      {"y = Clip(matrix, half, eight)"},
      {"y = Col2Im(columns, threes, twos)", {{"strides", List{1, 1}}, {"dilations", List{1, 1}}}},
      {"y = Compress(matrix, mask)", {{"axis", 1}}},
      {"y = Constant()", {{"value_ints", twos}}},
      {"y = ConstantOfShape(twos)", {{"value", Make<int32_t>({1}, {7})}}},
      {"y = Conv(image, filters, pair)", {{"group", 2}, {"dilations", twos}, {"pads", pads}}},
      {"y = ConvInteger(bytes, bytes, byte, byte)",
       {{"auto_pad", "SAME_LOWER"}, {"strides", twos}}},
      {"y = ConvTranspose(image, filters)",
       {{"group", 2}, {"strides", twos}, {"output_padding", List{1, 0}}}},
      {"y = CumSum(matrix, one)", {{"exclusive", 1}, {"reverse", 1}}},
      {"y = DFT(signal, four)", {{"axis", 1}, {"onesided", 1}}, 17},
      {"y = DepthToSpace(deep)", {{"blocksize", 2}, {"mode", "CRD"}}},
      {"x, y = Dropout(matrix, half)"},
      {"y, scale, zero = DynamicQuantizeLinear(matrix)"},
      {"y = Einsum(square, cube)", {{"equation", "ii,...ij->j..."}}},
      {"y = Expand(pair, twos)"},
      {"y = EyeLike(matrix)", {{"k", 1}, {"dtype", 7}}},
      {"y = Flatten(cube)", {{"axis", 2}}},
      {"y = GRU(cube, gru_w, gru_r)",
       {{"hidden_size", 2}, {"layout", 1}, {"linear_before_reset", 1}}},
      {"y = GatherElements(matrix, places)", {{"axis", 1}}},
      {"y = GatherND(cube, places)", {{"batch_dims", 0}}},
      {"y = Gemm(matrix, matrix, pair)", {{"transB", 1}, {"alpha", 2.0}, {"beta", 0.5}}},
      {"y = GlobalAveragePool(image)"},
      {"y = GridSample(image, grid)", {{"mode", "cubic"}, {"padding_mode", "reflection"}}},
      {"y = HardSigmoid(matrix)", {{"alpha", 0.5}, {"beta", 0.25}}},
      {"y = Hardmax(cube)", {{"axis", 1}}, 11},
      {"y = InstanceNormalization(image, pair, pair)", {{"epsilon", 0.1}}},
      {"y = IsInf(matrix)", {{"detect_negative", 0}}},
      {"y = LRN(deep)", {{"size", 3}, {"alpha", 0.5}, {"beta", 0.5}, {"bias", 2.0}}},
      {"x, h, y = LSTM(cube, lstm_w, lstm_r, , labels)",
       {{"direction", "bidirectional"}, {"clip", 3.0}}},
      {"x, mean, y = LayerNormalization(cube, row, row)", {{"axis", -1}, {"stash_type", 1}}},
      {"y = MatMul(square, cube)"},
      {"y = MatMulInteger(bytes, bytes, byte, byte)"},
      {"x, y = MaxPool(image)",
       {{"kernel_shape", twos}, {"strides", List{3, 3}}, {"ceil_mode", 1}}},
      {"y = MaxUnpool(deep, peaks)", {{"kernel_shape", twos}, {"strides", twos}, {"pads", pads}}},
      {"y = Mean(matrix, row, half)"},
      {"y = MeanVarianceNormalization(image)", {{"axes", List{0, 2}}}},
      {"y = MelWeightMatrix(one, four, four, half, eight)"},
      {"y = Mod(places, twos)", {{"fmod", 1}}},
      {"y = NegativeLogLikelihoodLoss(matrix, labels, row)", {{"ignore_index", 0}}},
      {"y = NonMaxSuppression(columns, scores, four, half)", {{"center_point_box", 1}}},
      {"y = NonZero(mask)"},
      {"y = OneHot(places, four, pair)", {{"axis", 1}}},
      {"y = PRelu(matrix, row)"},
      {"y = Pad(matrix, sizes, half)", {{"mode", "constant"}}},
      {"y = Pow(matrix, four)"},
      {"y = RNN(cube, rnn_w, rnn_r)",
       {{"activations", Attribute::Strings{"Affine"}}, {"activation_alpha", Attribute::Floats{2}}}},
      {"y = Range(half, eight, half)"},
      {"y = ReduceL2(cube, first)", {{"keepdims", 0}}},
      {"y = ReduceLogSumExp(cube)", {{"axes", List{0, 2}}}, 13},
      {"y = Resize(image, , scales)", {{"mode", "linear"}, {"antialias", 1}}},
      {"y = Resize(image, scales, , threes)",
       {{"axes", List{2, 3}}, {"coordinate_transformation_mode", "tf_crop_and_resize"}}},
      {"y = ReverseSequence(cube, labels)", {{"batch_axis", 0}, {"time_axis", 1}}},
      {"y = RoiAlign(grid, matrix, zeros)",
       {{"output_height", 2}, {"sampling_ratio", 2}, {"spatial_scale", 2.0}}},
      {"y = STFT(signal, one, row, four)", {{"onesided", 1}}},
      {"y = ScatterND(square, places, pair)", {{"reduction", "mul"}}},
      {"y = Selu(matrix)", {{"alpha", 2.0}, {"gamma", 3.0}}},
      {"y = Shrink(matrix)", {{"lambd", 0.25}, {"bias", 1.0}}},
      {"y = Size(cube)"},
      {"y = Slice(matrix, labels, threes, labels, twos)"},
      {"y, z = SoftmaxCrossEntropyLoss(matrix, labels)", {{"reduction", "sum"}}},
      {"y = Softsign(matrix)"},
      {"y = SpaceToDepth(image)", {{"blocksize", 2}}},
      {"x, y = Split(matrix, twos)", {{"axis", 1}}},
      {"y = ThresholdedRelu(matrix)", {{"alpha", 0.25}}},
      {"y = Tile(matrix, twos)"},
      {"x, y = TopK(matrix, first)", {{"axis", 1}, {"largest", 0}}},
      {"y = Transpose(cube)", {{"perm", List{2, 0, 1}}}},
      {"y = Trilu(cube, one)", {{"upper", 0}}},
      {"x, firsts, y, counts = Unique(peaks)", {{"axis", 1}, {"sorted", 0}}},
      {"y = Upsample(image, scales)", {{"mode", "nearest"}}, 9},
  };
}

enum class Told { kValues, kShapes, kLastSizes };

Tensor RunExample(const NodeExample& example, Told told) {
  static const std::map<std::string, Tensor> operands = NamedOperands();
  const std::set<std::string> names = absl::StrSplit(example.text.substr(example.text.find('(')),
                                                     absl::ByAnyChar("(, )"), absl::SkipEmpty());
  OnnxGraph graph;
  std::vector<Tensor> inputs;
  for (const std::string& name : names) {
    if (told == Told::kValues) {
      graph.Initializer(name, operands.at(name));
      continue;
    }
    TensorType type = inputs.emplace_back(operands.at(name)).type();
    for (int i = 0; told == Told::kLastSizes && i < inputs.back().rank() - 1; ++i)
      (*type.dims)[i] = Cat(name, i);
    graph.Input(name, type);
  }
  return Must(RunProto(
      graph.Node(example.text, example.attributes).Outputs("y").Model(example.opset), inputs))[0];
}

TEST_CASE("A rule gives the same for constants, for inputs and for inputs of free sizes") {
  for (const NodeExample& example : NodeExamples()) {
    CAPTURE(example.text);
    const Tensor expected = RunExample(example, Told::kValues);
    CHECK_CLOSE(RunExample(example, Told::kShapes), expected, 1e-5);
    CHECK_CLOSE(RunExample(example, Told::kLastSizes), expected, 1e-5);
  }
}

}  // namespace
}  // namespace troupe::test
