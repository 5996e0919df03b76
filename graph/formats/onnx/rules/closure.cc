#include "graph/formats/onnx/rules/closure.h"

#include <string>

#include "absl/container/flat_hash_set.h"
#include "graph/formats/onnx/lowering/scope.h"

namespace troupe::onnx {
namespace {

absl::StatusOr<Graph> TrySubgraph(const BuilderOptions& options, absl::Span<const TensorType> types,
                                  GraphMaker make) {
  GraphBuilder builder(options);
  Emitter emitter(builder);
  const ValueList inputs = emitter.Inputs(types);
  TROUPE_ASSIGN_OR_RETURN(const ValueList outputs, make(emitter, inputs));
  emitter.MarkOutputs(outputs);
  return builder.Finish();
}

}  // namespace

absl::StatusOr<Closure> Closure::Of(const Scope& scope, std::initializer_list<const Body*> bodies) {
  Closure closure(scope);
  absl::flat_hash_set<std::string_view> seen;
  for (const Body* body : bodies) {
    for (const std::string& name : body->captures) {
      if (!seen.insert(name).second) continue;
      TROUPE_ASSIGN_OR_RETURN(const Value value, scope.Find(name));
      if (value.is_left_out()) {
        closure.left_out_.emplace_back(name);
      } else if (const Tensor* constant = scope.builder().ConstantOf(value)) {
        closure.constants_.emplace_back(name, *constant);
      } else {
        closure.argument_names_.emplace_back(name);
        closure.arguments_.push_back(value);
      }
    }
  }
  return closure;
}

absl::StatusOr<ValueList> Closure::Lower(const Body& body, GraphBuilder& builder,
                                         absl::Span<const Value> inputs,
                                         absl::Span<const Value> arguments) const {
  if (body.inputs.size() != inputs.size()) {
    return Invalid("its subgraph has ", body.inputs.size(), " inputs, not ", inputs.size());
  }
  Scope inner = scope_->Nested(builder);
  for (const std::string_view name : left_out_) inner.Bind(name, Value());
  for (const auto& [name, constant] : constants_) inner.Bind(name, builder.Constant(constant));
  for (size_t i = 0; i < arguments.size(); ++i) inner.Bind(argument_names_[i], arguments[i]);
  for (size_t i = 0; i < inputs.size(); ++i) inner.Bind(body.inputs[i].name, inputs[i]);
  return inner.Lower(body);
}

absl::StatusOr<Graph> MakeSubgraph(const BuilderOptions& options, std::vector<TensorType> types,
                                   GraphMaker make) {
  absl::StatusOr<Graph> exact = TrySubgraph(options, types, make);
  if (!absl::IsInvalidArgument(exact.status())) return exact;
  bool changed = false;
  for (TensorType& type : types) changed |= std::exchange(type.dims, std::nullopt).has_value();
  if (!changed) return exact;
  absl::StatusOr<Graph> vague = TrySubgraph(options, types, make);
  return vague.ok() ? vague : exact;
}

}  // namespace troupe::onnx
