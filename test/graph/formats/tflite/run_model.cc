#include "test/graph/formats/tflite/run_model.h"

#include <numeric>
#include <utility>

#include "graph/ir/op_def.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

bool ShapeDependsOnData(const std::string& code) {
  return code == "WHERE" || code == "UNIQUE" || code == "SEGMENT_SUM";
}

void CheckOperator(const OperatorCase& example, Feed feed) {
  const FedModel fed = ModelOf(example, feed);
  const std::string file = fed.model.Serialize();
  const absl::StatusOr<Graph> graph = LoadBytes(file);
  const auto outputs = graph.ok() ? Interpret(*graph, fed.inputs) : graph.status();
  CHECK_OK(outputs);
  for (size_t i = 0; outputs.ok() && i < example.outputs.size(); ++i) {
    CHECK_CLOSE(outputs->at(i), example.outputs[i], 1e-5);
    if (feed == Feed::kConstants && !ShapeDependsOnData(example.code)) {
      CHECK(ToString(graph->outputs()[i].type) == ToString(example.outputs[i].type()));
    }
  }
}

}  // namespace

Tensor Floats(Shape shape, std::vector<float> values) {
  return Make(std::move(shape), std::move(values));
}
Tensor Int32s(Shape shape, std::vector<int32_t> values) {
  return Make(std::move(shape), std::move(values));
}
Tensor Bools(Shape shape, std::vector<bool> values) {
  return Make(std::move(shape), std::move(values));
}
Tensor List(std::vector<int32_t> values) { return Tensor::FromVector(std::move(values)); }
Tensor Number(int32_t value) { return Tensor::Scalar(value); }

Tensor Counting(Shape shape) {
  Tensor tensor = Must(Tensor::Zeros(DType::kFloat32, std::move(shape)));
  std::iota(tensor.mutable_values<float>().begin(), tensor.mutable_values<float>().end(), 0.f);
  return tensor;
}

absl::StatusOr<Graph> LoadBytes(const std::string& file, const LoadOptions& options) {
  return LoadFromMemory({reinterpret_cast<const std::byte*>(file.data()), file.size()}, options);
}

absl::Status LoadStatus(const ModelSpec& model, const LoadOptions& options) {
  return LoadBytes(model.Serialize(), options).status();
}

std::vector<Tensor> RunModel(const ModelSpec& model, const std::vector<Tensor>& inputs,
                             const LoadOptions& options) {
  const std::string file = model.Serialize();
  std::vector<Tensor> outputs = Must(Interpret(Must(LoadBytes(file, options)), inputs));
  for (Tensor& output : outputs) output = Must(output.Clone());
  return outputs;
}

FedModel ModelOf(const OperatorCase& example, Feed feed) {
  SubgraphSpec graph;
  std::vector<Tensor> fed;
  OperatorSpec op = {.code = example.code, .options = example.options};
  for (const Tensor& input : example.inputs) {
    const bool constant =
        feed == Feed::kConstants || HasOperand(example.constant_inputs, op.inputs.size());
    op.inputs.push_back(input.dtype() == DType::kUnknown ? -1 : graph.Constant(input));
    if (constant || op.inputs.back() == -1) continue;
    TensorSpec& tensor = graph.tensors.back();
    tensor.data.clear();
    if (feed == Feed::kInputsWithFreeFirstAxis && input.rank() > 0) {
      tensor.signature = tensor.shape;
      tensor.signature[0] = -1;
      tensor.shape[0] = 1;
    }
    graph.inputs.push_back(op.inputs.back());
    fed.push_back(input);
  }
  for (const Tensor& output : example.outputs) {
    op.outputs.push_back(graph.Declare({.dtype = output.dtype()}));
  }
  graph.outputs = op.outputs;
  graph.operators = {op};
  return {{{graph}}, fed};
}

void CheckOperators(const std::vector<OperatorCase>& cases) {
  for (size_t index = 0; index < cases.size(); ++index) {
    for (const Feed feed : {Feed::kConstants, Feed::kInputs, Feed::kInputsWithFreeFirstAxis}) {
      INFO("case " << index << ", " << cases[index].code << ", feed " << static_cast<int>(feed));
      CheckOperator(cases[index], feed);
    }
  }
}

}  // namespace troupe::test
