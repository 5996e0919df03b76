#include "graph/formats/tflite/variables.h"

#include <algorithm>
#include <utility>

#include "graph/base/dtype.h"
#include "graph/base/status.h"
#include "graph/formats/lowering/quantized_values.h"
#include "graph/ir/infer.h"

namespace troupe::tflite {
namespace {

absl::StatusOr<Tensor> ZerosOf(const TensorType& type) {
  TROUPE_RETURN_IF_ERROR(ValidateType(type));
  Shape shape;
  for (const Dim& dim : *type.dims) shape.push_back(dim.is_constant() ? dim.size() : 1);
  TROUPE_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Zeros(type.dtype, std::move(shape)));
  if (!type.quantization) return zeros;
  TROUPE_RETURN_IF_ERROR(VisitInteger(type.dtype, [&]<class T>(T) {
    std::ranges::fill(zeros.mutable_values<T>(), static_cast<T>(type.quantization->zero_points[0]));
    return absl::OkStatus();
  }));
  return zeros;
}

// `first` in the first run, and `later` from then on.
Value AtFirst(GraphBuilder& builder, const std::string& name, Value first, Value later) {
  const Value started = builder.State(Cat(name, "/started"), Tensor::Scalar(false));
  builder.Update(started, builder.Constant(Tensor::Scalar(true)));
  return builder.Op("Select", {started, later, Stored(builder, first)});
}

}  // namespace

absl::StatusOr<Value> Variables::Read(GraphBuilder& builder, const std::string& name,
                                      const TensorType& type) {
  Variable& variable = variables_[name];
  if (!variable.current.is_left_out()) return Stored(builder, variable.current);

  const Tensor* constant = builder.ConstantOf(variable.initial);
  TROUPE_ASSIGN_OR_RETURN(const Tensor initial,
                          constant ? absl::StatusOr<Tensor>(*constant) : ZerosOf(type));
  // The state has the shape of its initial value, except along the axes that the stated type leaves
  // free.
  TensorType held = initial.type();
  for (int axis = 0; std::ssize(*type.dims) == initial.rank() && axis < initial.rank(); ++axis) {
    if (!(*type.dims)[axis].is_constant()) (*held.dims)[axis] = Dim();
  }
  variable.current = variable.state = builder.State(name, initial, held);
  if (!constant && !variable.initial.is_left_out()) {
    variable.current = AtFirst(builder, name, variable.initial, variable.state);
  }
  return variable.current;
}

bool Variables::any_in_use() const {
  return std::ranges::any_of(variables_,
                             [](const auto& entry) { return !entry.second.current.is_left_out(); });
}

void Variables::KeepAsInitial() {
  for (auto& [name, variable] : variables_) {
    if (variable.current.is_left_out() || variable.current == variable.state) continue;
    variable.initial = std::exchange(variable.current, Value());
  }
}

void Variables::Finish(GraphBuilder& builder) {
  for (const auto& [name, variable] : variables_) {
    if (variable.state.is_left_out()) continue;
    builder.NameNodes(name);
    builder.Update(variable.state, Stored(builder, variable.current));
  }
}

}  // namespace troupe::tflite
