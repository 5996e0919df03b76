#include "executor/io/port_checks.h"

#include <algorithm>
#include <utility>

#include "executor/io/run_io.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/ir/infer.h"

namespace troupe {
namespace {

absl::Status CheckType(const Tensor& tensor, const TensorType& type) {
  TROUPE_RETURN_IF_ERROR(ValidateTensor(tensor));
  const auto allows = [](const Dim& dim, int64_t size) {
    return !dim.is_constant() || dim.size() == size;
  };
  const bool fits = (type.dtype == DType::kUnknown || type.dtype == tensor.dtype()) &&
                    (!type.dims || std::ranges::equal(*type.dims, tensor.shape(), allows));
  return fits ? absl::OkStatus() : Invalid("expected ", type, " but got ", tensor.type());
}

}  // namespace

absl::Status DimSizes::Admit(const Tensor& tensor, const TensorType& type, std::string_view owner) {
  TROUPE_RETURN_IF_ERROR(CheckType(tensor, type));
  if (!type.dims) return absl::OkStatus();
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::string& name = (*type.dims)[axis].name();
    if (name.empty()) continue;
    if (const Size* known = Find(name); known == nullptr) {
      const Size size = {name, tensor.dim(axis), owner};
      if (first_sizes_.size() < kFew) {
        first_sizes_.push_back(size);
      } else {
        other_sizes_.emplace(name, size);
      }
    } else if (known->size != tensor.dim(axis)) {
      return Invalid("the dimension '", name, "' is ", tensor.dim(axis), " here but ", known->size,
                     " in '", known->owner, "'");
    }
  }
  return absl::OkStatus();
}

TensorType DimSizes::Resolve(TensorType type) const {
  if (!type.dims) return type;
  for (Dim& dim : *type.dims) {
    if (const Size* known = Find(dim.name())) dim = known->size;
  }
  return type;
}

const DimSizes::Size* DimSizes::Find(std::string_view name) const {
  const auto* found = std::ranges::find(first_sizes_, name, &Size::name);
  if (found != first_sizes_.end()) return found;
  if (other_sizes_.empty()) return nullptr;
  const auto other = other_sizes_.find(name);
  return other != other_sizes_.end() ? &other->second : nullptr;
}

absl::Status CheckInput(const Port& port, const std::type_info& type, const Tensor* tensor,
                        DimSizes& sizes) {
  if (tensor != nullptr && port.is_tensor()) {
    const absl::Status status = sizes.Admit(*tensor, port.type, port.name);
    return status.ok() ? status : Annotate(status, Cat("input '", port.name, "'"));
  }
  if (type == *port.cpp_type) return absl::OkStatus();
  if (type == typeid(void))
    return port.optional ? absl::OkStatus() : Invalid("input '", port.name, "' is missing");
  return Invalid("input '", port.name, "': expected ", *port.cpp_type, " but got ", type);
}

absl::Status CheckInputs(absl::Span<const Port> ports, absl::Span<const OpData> inputs) {
  DimSizes sizes;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i].is_tensor() && inputs[i].Get<Lent>() != nullptr) continue;
    TROUPE_RETURN_IF_ERROR(CheckInput(ports[i], inputs[i].type(), inputs[i].Get<Tensor>(), sizes));
  }
  return absl::OkStatus();
}

absl::Status CheckWithinLimits(std::string_view input, const Tensor& tensor, const Limits& limits) {
  const absl::Status status = CheckedSize(tensor.dtype(), tensor.shape(), limits).status();
  return status.ok() ? status : Annotate(status, Cat("input '", input, "'"));
}

absl::Status CheckStageOutput(size_t index, const Tensor& tensor, const TensorType& type) {
  const absl::Status status = CheckType(tensor, type);
  return status.ok() ? status : Annotate(status, Cat("output ", index));
}

}  // namespace troupe
