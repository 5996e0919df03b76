#include "graph/formats/onnx/control/optionals.h"

#include <utility>

#include "graph/formats/onnx/control/sequences.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// An empty optional holds an empty sequence, or the smallest tensor of its rank.
Lowered LowerOptional(Lowering& n) {
  Datum optional = n.AnyInput(0);
  n.Ignore("type");
  if (optional.is_left_out()) {
    const ValueType type = n.TypeAttribute("type");
    const Shape shape(type.tensor.dims.value_or(Dims(1)).size(), 0);
    TROUPE_ASSIGN_OR_RETURN(Tensor placeholder, Tensor::Zeros(type.tensor.dtype, shape));
    optional = type.is_sequence ? ListOf({}, type.tensor.dtype)
                                : Datum(n.Constant(std::move(placeholder)), type.narrow);
  }
  optional.present = n.Constant(Tensor::Scalar(n.has_input(0)));
  return optional;
}

Lowered LowerOptionalHasElement(Lowering& n) {
  const Value present = n.AnyInput(0).present;
  return present.is_left_out() ? n.Constant(Tensor::Scalar(n.has_input(0))) : present;
}

Lowered LowerOptionalGetElement(Lowering& n) {
  return n.has_input(0) ? ElementOf(n, n.AnyInput(0)) : Datum(n.Input(0));
}

constexpr Rule kOptionalRules[] = {
    {"Optional", LowerOptional},
    {"OptionalGetElement", LowerOptionalGetElement},
    {"OptionalHasElement", LowerOptionalHasElement},
};

}  // namespace

// An empty tensor is not checked, and a large one would be copied. So the check is on a part's
// shape, with a size added in case that is empty too.
Datum ElementOf(Emitter& e, Datum optional) {
  const Value present = std::exchange(optional.present, Value());
  const Tensor* known = e.builder().ConstantOf(present);
  if (present.is_left_out() || (known != nullptr && *known->data<bool>())) return optional;
  optional = AsRagged(e, optional);
  Value& part = optional.parts.back();
  const Value padded = e.Concat({e.ShapeOf(part), e.Ints({0})});
  const Value checked = e.Checked(padded, present, "the optional is empty");
  part = e.Reshape(part, e.Slice(checked, -1, e.Ints({0}), e.Ints({-1})));
  return optional;
}

absl::Span<const Rule> OptionalRules() { return kOptionalRules; }

}  // namespace troupe::onnx
