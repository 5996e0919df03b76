#include "executor/request/request_io.h"

#include <algorithm>
#include <string>
#include <variant>

#include "executor/io/io_access.h"
#include "executor/io/port_checks.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"
#include "graph/ir/infer.h"

namespace troupe {
namespace {

absl::Status CheckBuffer(const Port& port, const Tensor& buffer) {
  if (!port.is_tensor()) return Invalid("it is ", *port.cpp_type, ", which takes no buffer");
  if (port.type.dtype != DType::kUnknown && port.type.dtype != buffer.dtype()) {
    return Invalid("it is ", port.type, " but its buffer is ", buffer.type());
  }
  return ValidateTensor(buffer);
}

}  // namespace

absl::Status RequestIo::ArrangeInputs(const PortNames& ports, Inputs given) {
  TROUPE_ASSIGN_OR_RETURN(input_data_, IoAccess::Arrange(ports, std::move(given)));
  inputs = absl::MakeSpan(input_data_);
  return absl::OkStatus();
}

absl::Status RequestIo::ArrangeOutputs(const PortNames& ports,
                                       absl::Span<const WantedOutput> wanted) {
  output_data_.resize(ports.size());
  outputs = absl::MakeSpan(output_data_);
  if (wanted.empty()) return absl::OkStatus();
  unwanted_outputs_.assign(ports.size(), 1);
  output_buffers_.resize(ports.size());
  for (const auto& [output, buffer] : wanted) {
    const auto* name = std::get_if<std::string>(&output);
    const size_t position = name != nullptr ? ports.PositionOf(*name) : std::get<size_t>(output);
    if (position >= ports.size())
      return Invalid("there is no output ", name != nullptr ? Cat("'", *name, "'") : Cat(position));
    if (std::exchange(unwanted_outputs_[position], 0) == 0)
      return Invalid("output '", ports[position], "' is asked for twice");
    output_buffers_[position] = buffer;
  }
  if (wanted.size() < ports.size()) unwanted = unwanted_outputs_;
  buffers = output_buffers_;
  return absl::OkStatus();
}

absl::Status RequestIo::CheckPorts(const Graph& graph) const {
  DimSizes sizes;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const Tensor* const input = tensor(i);
    TROUPE_RETURN_IF_ERROR(
        CheckInput(graph.inputs()[i], input != nullptr ? typeid(Tensor) : type(i), input, sizes));
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffer(i) == nullptr) continue;
    const Port& port = graph.outputs()[i];
    if (absl::Status status = CheckBuffer(port, buffers[i]); !status.ok())
      return Annotate(status, Cat("output '", port.name, "'"));
  }
  return absl::OkStatus();
}

int64_t RequestIo::InputBytes() const {
  int64_t bytes = 0;
  for (size_t i = 0; i < std::max(inputs.size(), lent_inputs.size()); ++i) {
    if (const Tensor* const input = tensor(i))
      bytes += static_cast<int64_t>(input->size_bytes()) + CharactersIn(*input);
  }
  return bytes;
}

void RequestIo::DropInputs() {
  input_data_.clear();
  output_buffers_.clear();
}

}  // namespace troupe
