// Resource variables. A handle is lowered to a constant that holds the variable's name.
#include <string>

#include "graph/formats/tflite/lowering.h"
#include "graph/formats/tflite/translator.h"

namespace troupe::tflite {
namespace {

using schema::Code;

Lowered LowerVarHandle(Operator& op) {
  const auto& options = op.options<schema::VarHandleOptions>();
  const std::string container = NameFrom(options.container());
  const std::string name = Cat(container, container.empty() ? "" : "/", NameFrom(options.name()));
  return Only(op.builder().Constant(Tensor::Scalar(name)));
}

absl::StatusOr<std::string> VariableName(Operator& op) {
  const Tensor* handle = op.builder().ConstantOf(op.input(0));
  if (handle && handle->values<std::string>().size() == 1) return *handle->data<std::string>();
  return Invalid("input 0 does not come from VAR_HANDLE");
}

Lowered LowerReadVariable(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const std::string name, VariableName(op));
  TROUPE_ASSIGN_OR_RETURN(const Value value,
                          op.translator().ReadVariable(op.builder(), name, op.StatedOutput()));
  return Only(value);
}

Lowered LowerAssignVariable(Operator& op) {
  TROUPE_ASSIGN_OR_RETURN(const std::string name, VariableName(op));
  op.translator().variables().Assign(name, op.input(1));
  return Values();
}

Lowered LowerCallOnce(Operator& op) {
  Variables& variables = op.translator().variables();
  if (variables.any_in_use()) return Unsupported("it must come before any use of a variable");
  const schema::CallOnceOptions* options = op.stored().options_as_CallOnceOptions();
  if (!options) return Invalid("it names no subgraph");
  TROUPE_RETURN_IF_ERROR(op.translator().Inline(options->subgraph(), op.builder(), {}).status());
  variables.KeepAsInitial();
  return Values();
}

constexpr Lowering kVariableLowerings[] = {
    {.code = Code::ASSIGN_VARIABLE,
     .min_inputs = 2,
     .max_inputs = 2,
     .lower = LowerAssignVariable,
     .has_outputs = false},
    {.code = Code::CALL_ONCE, .lower = LowerCallOnce, .has_outputs = false},
    {Code::READ_VARIABLE, 1, 1, LowerReadVariable},
    {Code::VAR_HANDLE, 0, 0, LowerVarHandle},
};

}  // namespace

absl::Span<const Lowering> VariableLowerings() { return kVariableLowerings; }

}  // namespace troupe::tflite
