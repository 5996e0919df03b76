#include "tools/job.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/builder/port_types.h"
#include "tools/inputs.h"
#include "troupe/load.h"

namespace troupe::tools {
namespace {

absl::StatusOr<Job> TimedLoad(const std::string& path, const LoadOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  TROUPE_ASSIGN_OR_RETURN(const Graph graph, Load(path, options));
  return Job{graph, {}, std::chrono::steady_clock::now() - start};
}

// The shapes that the command line gives to inputs.
std::map<std::string, Dims> GivenDims(const Arguments& arguments, absl::Span<const Port> ports,
                                      const std::vector<Tensor>& inputs) {
  std::map<std::string, Dims> dims;
  for (size_t i = 0; i < ports.size(); ++i) {
    const auto stated = std::ranges::find(arguments.shapes, ports[i].name, &NamedShape::name);
    if (stated != arguments.shapes.end()) dims[ports[i].name] = ToDims(stated->shape);
    if (IsGiven(inputs[i])) dims[ports[i].name] = ToDims(inputs[i].shape());
  }
  return dims;
}

absl::StatusOr<Graph> WithFloatPorts(const Job& job, bool dequantize) {
  PortTypes inputs;
  PortTypes outputs;
  for (size_t i = 0; i < job.inputs.size(); ++i) {
    const Port& port = job.graph.inputs()[i];
    if (job.inputs[i].dtype() == DType::kFloat32 && IsFedFloat32(port)) {
      inputs[port.name] = TensorType(DType::kFloat32);
    }
  }
  for (const Port& port : job.graph.outputs()) {
    if (dequantize && port.type.quantization) outputs[port.name] = TensorType(DType::kFloat32);
  }
  return WithPortTypes(job.graph, inputs, outputs);
}

}  // namespace

absl::StatusOr<Job> Job::From(const Arguments& arguments) {
  LoadOptions options = arguments.load;
  TROUPE_ASSIGN_OR_RETURN(Job job, TimedLoad(arguments.model, options));
  TROUPE_ASSIGN_OR_RETURN(std::vector<Tensor> inputs,
                          ReadInputs(job.graph.inputs(), arguments.inputs, options.limits));
  if (arguments.resize) {
    options.input_dims = GivenDims(arguments, job.graph.inputs(), inputs);
    TROUPE_ASSIGN_OR_RETURN(job, TimedLoad(arguments.model, options));
  }
  job.inputs = std::move(inputs);
  TROUPE_ASSIGN_OR_RETURN(job.graph, WithFloatPorts(job, arguments.dequantize));
  return job;
}

}  // namespace troupe::tools
