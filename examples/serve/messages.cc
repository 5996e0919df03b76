#include "examples/serve/messages.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "examples/serve/tensors.h"

namespace example {
namespace {

const inference::Parameter* FirstParameter(const inference::ModelInferRequest& request) {
  for (const inference::InputTensor& input : request.inputs()) {
    if (input.parameters_size() > 0) return &input.parameters(0);
  }
  for (const inference::RequestedOutput& output : request.outputs()) {
    if (output.parameters_size() > 0) return &output.parameters(0);
  }
  return request.parameters_size() > 0 ? &request.parameters(0) : nullptr;
}

}  // namespace

absl::StatusOr<troupe::Inputs> ReadInputs(const inference::ModelInferRequest& request) {
  if (const inference::Parameter* parameter = FirstParameter(request)) {
    return absl::UnimplementedError(
        absl::StrCat("the parameter '", parameter->key(), "' is not supported"));
  }
  const int raw_count = request.raw_input_contents_size();
  if (raw_count != 0 && raw_count != request.inputs_size()) {
    return absl::InvalidArgumentError(
        absl::StrCat(raw_count, " raw contents do not match ", request.inputs_size(), " inputs"));
  }
  troupe::Inputs inputs;
  for (int i = 0; i < request.inputs_size(); ++i) {
    const inference::InputTensor& input = request.inputs(i);
    absl::StatusOr<troupe::Tensor> tensor =
        DecodeTensor(input, raw_count > 0 ? &request.raw_input_contents(i) : nullptr);
    if (!tensor.ok()) {
      return absl::Status(tensor.status().code(),
                          absl::StrCat("input '", input.name(), "': ", tensor.status().message()));
    }
    inputs.Add(input.name(), *std::move(tensor));
  }
  return inputs;
}

std::vector<std::string> WantedOutputs(const inference::ModelInferRequest& request,
                                       const troupe::Executor& model) {
  std::vector<std::string> names;
  for (const inference::RequestedOutput& output : request.outputs()) names.push_back(output.name());
  if (names.empty()) {
    for (const troupe::Port& port : model.outputs()) names.push_back(port.name);
  }
  return names;
}

absl::Status WriteOutputs(const troupe::Outputs& outputs, const std::vector<std::string>& names,
                          inference::ModelInferResponse& response) {
  size_t bytes = 0;
  for (const std::string& name : names) {
    const troupe::Tensor tensor = outputs[name];
    bytes += EncodedSize(tensor);
    if (bytes > kMaxMessageBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("output '", name, "' takes the response past ", kMaxMessageBytes, " bytes"));
    }
    *response.add_outputs() = Describe(name, tensor.type());
    response.add_raw_output_contents(EncodeTensor(tensor));
  }
  return absl::OkStatus();
}

}  // namespace example
