#include "troupe/builder.h"

#include <algorithm>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"
#include "graph/builder/builder_access.h"
#include "graph/builder/builder_impl.h"
#include "graph/ir/file_constants.h"
#include "graph/ir/infer.h"
#include "graph/ir/op_def.h"
#include "graph/ir/user_code.h"

namespace troupe {

// A registered operator takes precedence over a built-in one of the same name, so that a program
// keeps its meaning when a later release adds such an operator.
absl::StatusOr<Draft::Ids> GraphBuilder::Impl::AddOp(GraphBuilder& builder, std::string_view op,
                                                     absl::Span<const Value> inputs,
                                                     absl::Span<const Value> declared,
                                                     Attributes attributes) {
  Node node{.name = draft_.NextNodeName(), .op = FindOp(op), .attributes = std::move(attributes)};
  TROUPE_RETURN_IF_ERROR(MakeSubgraphsResident(node));  // Inference may read their constants.
  const std::string user = Cat("node '", node.name, "' (", op, ")");
  TROUPE_ASSIGN_OR_RETURN(node.inputs, IdsOf(inputs, user));
  TROUPE_ASSIGN_OR_RETURN(node.outputs, PresentIdsOf(declared, user));
  // An expansion is users' code, so it sees their replacements of built-in operators, even in an
  // importer's builder, which otherwise does not. Inside its own expansion, a name means the
  // built-in operator.
  const auto* registered = RegistryAccess::Find(custom_ops_, op);
  if (!expanding_.empty()) {
    const bool is_expanding = std::ranges::count(expanding_, GivenName(op)) > 0;
    registered =
        is_expanding ? nullptr : RegistryAccess::Find(custom_ops_, RegisteredName(Cat(op)));
  }
  if (registered == nullptr) {
    if (node.op == nullptr || node.op->fused)
      return Unsupported(user, ": there is no such operator");
    return draft_.AddOp(std::move(node));
  }
  if ((node.custom = registered->custom)) {
    node.op = &node.custom->def;
    return draft_.AddOp(std::move(node));
  }
  expanding_.push_back(GivenName(op));
  const auto results =
      Guarded([&] { return registered->expand(builder, inputs, node.attributes); });
  expanding_.pop_back();
  if (!results.ok()) return Annotate(results.status(), user);
  if (!declared.empty() && declared.size() != results->size()) {
    return Invalid(user, ": it has ", results->size(), " outputs, not ", declared.size());
  }
  TROUPE_ASSIGN_OR_RETURN(Draft::Ids ids, PresentIdsOf(*results, user));
  for (size_t i = 0; i < declared.size(); ++i) {
    TROUPE_RETURN_IF_ERROR(
        draft_.AddOp({node.name, &DefOf(OpId::kIdentity), {}, {ids[i]}, {node.outputs[i]}})
            .status());
  }
  return ids;
}

GraphBuilder::GraphBuilder(BuilderOptions options)
    : impl_(std::make_unique<Impl>(std::move(options))) {}
GraphBuilder::GraphBuilder(GraphBuilder&&) noexcept = default;
GraphBuilder& GraphBuilder::operator=(GraphBuilder&&) noexcept = default;
GraphBuilder::~GraphBuilder() = default;

Value GraphBuilder::Input(std::string name, TensorType type) {
  const Value input = Declare(std::move(name), std::move(type));
  MarkInput(input);
  return input;
}

Value GraphBuilder::Input(std::string name, DType dtype, Dims dims) {
  return Input(std::move(name), {dtype, std::move(dims)});
}

Value GraphBuilder::AddInput(std::string name, internal::CppType type) {
  const Value input =
      impl_->Declare({.name = std::move(name), .cpp_type = type.info, .copy = type.copy});
  MarkInput(input);
  return input;
}

void GraphBuilder::Output(std::string name, Value value) {
  impl_->Apply([&](Draft& draft) -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(const auto ids,
                            impl_->PresentIdsOf({value}, Cat("output '", name, "'")));
    return draft.MarkOutput(std::move(name), ids[0]);
  });
}

void GraphBuilder::MakeOptional(Value input, Tensor fallback) {
  impl_->Apply([&](Draft& draft) -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(const auto ids, impl_->PresentIdsOf({input}, "MakeOptional"));
    return draft.MakeOptional(ids[0], std::move(fallback));
  });
}

Value GraphBuilder::Constant(Tensor tensor) {
  const Value constant = Declare("constant", TensorType(tensor.dtype()));
  SetConstant(constant, std::move(tensor));
  return constant;
}

Values GraphBuilder::Op(std::string_view op, absl::Span<const Value> inputs,
                        Attributes attributes) {
  return impl_->Add(
      [&](Draft&) { return impl_->AddOp(*this, op, inputs, {}, std::move(attributes)); });
}

void GraphBuilder::AddOp(std::string_view op, absl::Span<const Value> inputs,
                         absl::Span<const Value> declared, Attributes attributes) {
  impl_->Apply([&](Draft& draft) {
    if (declared.empty())
      return Invalid("node '", draft.NextNodeName(), "' (", op, ") has no outputs");
    return impl_->AddOp(*this, op, inputs, declared, std::move(attributes)).status();
  });
}

absl::StatusOr<Node> GraphBuilder::Impl::MakeStage(const StageOptions& options,
                                                   std::unique_ptr<internal::Function> function,
                                                   absl::Span<const Value> inputs) const {
  Node node =
      StageNode(options.name.empty() ? draft_.NextNodeName() : options.name, std::move(function));
  StageDef& stage = *node.stage;
  const ConcurrencyLimit own(stage.function->serial ? 1 : options.max_concurrency);
  stage.is_serial = own.limit_ && own.limit_->capacity == 1;
  for (const auto& limit : {own.limit_, options.shared_limit.limit_}) {
    if (!limit) continue;
    if (limit->capacity < 0) return Invalid(node.Describe(), ": max_concurrency is negative");
    stage.limits.push_back(limit);
  }
  TROUPE_ASSIGN_OR_RETURN(node.inputs, IdsOf(inputs, node.Describe()));
  TROUPE_ASSIGN_OR_RETURN(node.after, PresentIdsOf(options.after, node.Describe()));
  return node;
}

Values GraphBuilder::AddStage(StageOptions options, std::unique_ptr<internal::Function> function,
                              const std::vector<Value>& inputs) {
  return impl_->Add([&](Draft& draft) -> absl::StatusOr<Draft::Ids> {
    TROUPE_ASSIGN_OR_RETURN(Node node, impl_->MakeStage(options, std::move(function), inputs));
    return draft.AddStage(std::move(node), options.output_types);
  });
}

Value GraphBuilder::AddEmit(const StageOptions& options,
                            std::unique_ptr<internal::Function> function, Value value) {
  return impl_->Add([&](Draft& draft) -> absl::StatusOr<Draft::Ids> {
    const std::type_info& named = *function->parameters[0].type;
    TROUPE_ASSIGN_OR_RETURN(Node node, impl_->MakeStage(options, std::move(function), {value}));
    if (const ValueInfo* given = impl_->Find(value); given && *given->cpp_type != named) {
      return Invalid(node.Describe(), ": its value is ", *given->cpp_type,
                     ", which must be Emit's template argument");
    }
    node.stage->role = StageDef::Role::kEmits;
    return draft.AddStage(std::move(node), {});
  });
}

Values GraphBuilder::Call(const Graph& graph, absl::Span<const Value> inputs,
                          const CallOptions& options) {
  return impl_->Add([&](Draft& draft) -> absl::StatusOr<Draft::Ids> {
    TROUPE_ASSIGN_OR_RETURN(const auto ids,
                            impl_->IdsOf(inputs, Cat("the call '", options.name, "'")));
    TROUPE_ASSIGN_OR_RETURN(const Graph callee, WithResidentConstants(graph));
    return draft.Call(callee, ids, options);
  });
}

Value GraphBuilder::State(std::string name, const Tensor& initial, TensorType type) {
  Tensor owned;
  impl_->Apply([&](Draft&) -> absl::Status {
    if (type.dtype == DType::kUnknown) type = initial.type();
    if (!Merge(type, initial.type()))
      return Invalid("state '", name, "' is ", type, " but starts as ", initial.type());
    TROUPE_RETURN_IF_ERROR(Annotate(ValidateTensor(initial), Cat("state '", name, "'")));
    TROUPE_ASSIGN_OR_RETURN(owned, initial.Clone());
    return absl::OkStatus();
  });
  // The state may also be an output of the graph, which the caller is free to modify, so both of
  // its stages copy. An executor skips them where it can prove that no copy is needed.
  const auto copy = [](Context& context, const Tensor& tensor) {
    absl::StatusOr<Tensor> copied = context.Allocate(tensor.dtype(), tensor.shape());
    if (copied.ok()) CopyElements(tensor, *copied);
    return copied;
  };
  const auto start = [copy, owned](Context& context) { return copy(context, owned); };
  return impl_->Add([&](Draft& draft) {
    return draft.AddState(std::move(name), std::move(type),
                          std::make_unique<internal::Typed<decltype(start)>>(start),
                          std::make_unique<internal::Typed<decltype(copy)>>(copy), owned);
  });
}

Value GraphBuilder::AddState(std::string name, TensorType type,
                             std::unique_ptr<internal::Function> read,
                             std::unique_ptr<internal::Function> update) {
  return impl_->Add([&](Draft& draft) {
    return draft.AddState(std::move(name), std::move(type), std::move(read), std::move(update));
  });
}

void GraphBuilder::Update(Value state, Value next) {
  impl_->Apply([&](Draft& draft) -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(const auto ids, impl_->PresentIdsOf({state, next}, "Update"));
    return draft.Update(ids[0], ids[1]);
  });
}

void GraphBuilder::NameNodes(std::string name) {
  impl_->Apply([&](Draft& draft) {
    draft.NameNodes(std::move(name));
    return absl::OkStatus();
  });
}

Value GraphBuilder::Declare(std::string name, TensorType type) {
  return impl_->Declare({.name = std::move(name), .type = std::move(type)});
}

void GraphBuilder::MarkInput(Value declared) {
  impl_->Apply([&](Draft& draft) -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(const auto ids, impl_->PresentIdsOf({declared}, "MarkInput"));
    return draft.MarkInput(ids[0]);
  });
}

void GraphBuilder::SetConstant(Value declared, Tensor tensor) {
  impl_->Apply([&](Draft& draft) -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(const auto ids, impl_->PresentIdsOf({declared}, "SetConstant"));
    return draft.SetConstant(ids[0], std::move(tensor));
  });
}

TensorType GraphBuilder::TypeOf(Value value) const {
  const ValueInfo* info = impl_->Find(value);
  return info != nullptr ? info->type : TensorType();
}

internal::CppType BuilderAccess::CppTypeOf(const GraphBuilder& builder, Value value) {
  const ValueInfo* info = builder.impl_->Find(value);
  return info != nullptr ? internal::CppType{info->cpp_type, info->copy}
                         : internal::CppType::Of<Tensor>();
}

const Tensor* GraphBuilder::ConstantOf(Value value) const { return impl_->FindConstant(value); }

const absl::Status& GraphBuilder::status() const { return impl_->status(); }

absl::StatusOr<Graph> GraphBuilder::Finish() { return impl_->Finish(); }

}  // namespace troupe
