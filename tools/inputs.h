// A model's inputs, from the command line.
#ifndef TROUPE_TOOLS_INPUTS_H_
#define TROUPE_TOOLS_INPUTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/graph.h"
#include "troupe/io.h"
#include "troupe/limits.h"
#include "troupe/tensor.h"

namespace troupe::tools {

// A tensor for each port, which is `Tensor()` if none was given. Each argument is [NAME=]FILE, and
// those without a name fill the other ports in order.
absl::StatusOr<std::vector<Tensor>> ReadInputs(absl::Span<const Port> ports,
                                               absl::Span<const std::string> arguments,
                                               const Limits& limits);

// Whether the command converts float32 data for this input.
inline bool IsFedFloat32(const Port& port) {
  return port.type.quantization || port.type.dtype == DType::kFloat16;
}

inline bool IsGiven(const Tensor& tensor) { return tensor.dtype() != DType::kUnknown; }

// For errors: "the model takes 'a', 'b'".
std::string InputNames(absl::Span<const Port> ports);

// The tensors as the inputs of a run, leaving out those that were not given.
Inputs AsInputs(absl::Span<const Tensor> tensors);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_INPUTS_H_
