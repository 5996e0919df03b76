#include "tools/inputs.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <system_error>
#include <type_traits>
#include <utility>

#include "graph/base/dtype.h"
#include "graph/base/status.h"
#include "tools/npy.h"
#include "tools/output.h"

namespace troupe::tools {
namespace {

// Finds the port in an argument of the form NAME=FILE. Names and paths may both contain "=", so
// this takes the longest of the model's input names that fits.
const Port* PortNamedIn(absl::Span<const Port> ports, const std::string& argument) {
  const Port* longest = nullptr;
  for (const Port& port : ports) {
    if (!argument.starts_with(port.name + "=")) continue;
    if (!longest || port.name.size() > longest->name.size()) longest = &port;
  }
  return longest;
}

// The file for each port, or an empty path.
absl::StatusOr<std::vector<std::string>> AssignFiles(absl::Span<const Port> ports,
                                                     absl::Span<const std::string> arguments) {
  std::vector<std::string> files(ports.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    std::error_code ignored;
    if (const Port* port = PortNamedIn(ports, argument)) {
      std::string& file = files[port - ports.data()];
      if (!file.empty()) return Invalid("input '", port->name, "' is given twice");
      file = argument.substr(port->name.size() + 1);
      if (file.empty()) return Invalid("input '", port->name, "' is given no file");
    } else if (equals == std::string::npos || std::filesystem::exists(argument, ignored)) {
      unnamed.push_back(argument);
    } else {
      return Invalid("there is no input '", argument.substr(0, equals), "'; ", InputNames(ports));
    }
  }
  for (std::string& file : unnamed) {
    const auto vacant = std::ranges::find(files, "");
    if (vacant == files.end()) {
      return Invalid("too many inputs: got ", arguments.size(), "; ", InputNames(ports));
    }
    *vacant = std::move(file);
  }
  return files;
}

template <class Narrow>
bool Holds(double value) {
  if (std::is_floating_point_v<Narrow>) return !std::isfinite(value) || std::abs(value) <= FLT_MAX;
  return value >= INT32_MIN && value <= INT32_MAX && value == std::trunc(value);
}

template <class Narrow, class Wide>
absl::Status Convert(absl::Span<const Wide> from, absl::Span<Narrow> to) {
  for (size_t i = 0; i < from.size(); ++i) {
    if (!Holds<Narrow>(static_cast<double>(from[i]))) {
      return Invalid("element ", i, " is ", from[i], ", which does not fit ", kDTypeOf<Narrow>);
    }
    to[i] = static_cast<Narrow>(from[i]);
  }
  return absl::OkStatus();
}

// NumPy makes 64-bit arrays unless it is told otherwise, so those are narrowed to the port's type.
// Any other mismatch is left for the run to refuse.
absl::StatusOr<Tensor> NarrowedFor(const Port& port, const Tensor& tensor) {
  const DType from = tensor.dtype();
  const DType to =
      from == DType::kFloat64 && IsFedFloat32(port) ? DType::kFloat32 : port.type.dtype;
  if ((from != DType::kFloat64 && from != DType::kInt64) ||
      (to != DType::kFloat32 && to != DType::kInt32)) {
    return tensor;
  }
  TROUPE_ASSIGN_OR_RETURN(Tensor narrow, Tensor::Zeros(to, tensor.shape()));
  const absl::Status status = VisitAmong<double, int64_t>(from, [&]<class Wide>(Wide) {
    return to == DType::kFloat32 ? Convert(tensor.values<Wide>(), narrow.mutable_values<float>())
                                 : Convert(tensor.values<Wide>(), narrow.mutable_values<int32_t>());
  });
  TROUPE_RETURN_IF_ERROR(Annotate(status, Cat("input '", port.name, "'")));
  Tell(Cat("note: input '", port.name, "' was converted from ", from, " to ", to));
  return narrow;
}

}  // namespace

std::string InputNames(absl::Span<const Port> ports) {
  std::string names;
  for (const Port& port : ports) names += Cat(names.empty() ? "'" : ", '", port.name, "'");
  return Cat("the model takes ", ports.empty() ? "none" : names);
}

absl::StatusOr<std::vector<Tensor>> ReadInputs(absl::Span<const Port> ports,
                                               absl::Span<const std::string> arguments,
                                               const Limits& limits) {
  TROUPE_ASSIGN_OR_RETURN(const std::vector<std::string> files, AssignFiles(ports, arguments));
  std::vector<Tensor> inputs(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    if (files[i].empty()) continue;
    TROUPE_ASSIGN_OR_RETURN(const Tensor stored, ReadNpy(files[i], limits));
    TROUPE_ASSIGN_OR_RETURN(inputs[i], NarrowedFor(ports[i], stored));
  }
  return inputs;
}

Inputs AsInputs(absl::Span<const Tensor> tensors) {
  Inputs inputs;
  for (const Tensor& tensor : tensors) inputs.Add(IsGiven(tensor) ? OpData(tensor) : OpData());
  return inputs;
}

}  // namespace troupe::tools
