#include "troupe/builder.h"

#include <algorithm>
#include <map>

#include "graph/dims.h"
#include "graph/draft.h"
#include "graph/infer.h"
#include "graph/op_def.h"
#include "graph/status.h"
#include "graph/tensor_access.h"
#include "graph/user_code.h"

namespace troupe {

// Turns handles into ids and back, and lets nothing reach the draft after the first error.
class GraphBuilder::Impl {
 public:
  explicit Impl(OpRegistry custom_ops) : custom_ops_(std::move(custom_ops)) {}

  const absl::Status& status() const { return status_; }

  // `change` takes the draft and returns a Status.
  template <class Change>
  void Apply(Change change) {
    if (status_.ok() && finished_)
      status_ = absl::FailedPreconditionError("the graph is finished already");
    if (!status_.ok()) return;
    absl::Status result = Guarded([&]() -> absl::Status { return change(draft_); });
    status_.Update(std::move(result));
  }

  // The same where it returns the ids of new values.
  template <class Change>
  Values Add(Change change) {
    std::vector<Value> values;
    Apply([&](Draft& draft) -> absl::Status {
      TROUPE_ASSIGN_OR_RETURN(const Draft::Ids ids, change(draft));
      for (const ValueId id : ids) values.push_back(Value(this, id));
      return absl::OkStatus();
    });
    return Values(std::move(values));
  }

  Value Declare(ValueInfo value) {
    return Add([&](Draft& draft) -> absl::StatusOr<Draft::Ids> {
      TROUPE_ASSIGN_OR_RETURN(const ValueId id, draft.Declare(std::move(value)));
      return Draft::Ids{id};
    });
  }

  // `user` names what wants the values.
  absl::StatusOr<Draft::Ids> IdsOf(absl::Span<const Value> values, std::string_view user) const {
    Draft::Ids ids;
    for (const Value value : values) {
      if (value.id_ == Value::kInvalid)
        return Invalid(user, " uses an output that its node does not have, or several as one");
      if (!value.is_left_out() && value.builder_ != this)
        return Invalid(user, " uses a value of another builder");
      ids.push_back(value.id_);
    }
    return ids;
  }
  absl::StatusOr<Draft::Ids> PresentIdsOf(absl::Span<const Value> values,
                                          std::string_view user) const {
    if (std::ranges::any_of(values, &Value::is_left_out)) return Invalid(user, " needs a value");
    return IdsOf(values, user);
  }

  const ValueInfo* Find(Value value) const {
    return !finished_ && value.builder_ == this && value.id_ >= 0 ? &draft_.value(value.id_)
                                                                  : nullptr;
  }

  // The draft's own copy would move when the next value is added.
  const Tensor* FindConstant(Value value) {
    const ValueInfo* info = Find(value);
    if (info == nullptr || !info->is_constant()) return nullptr;
    return &shown_constants_.try_emplace(value.id_, info->constant).first->second;
  }

  // Built-in operators come first: a registered one cannot change what an importer means.
  absl::StatusOr<Draft::Ids> AddOp(GraphBuilder& builder, std::string_view op,
                                   absl::Span<const Value> inputs, absl::Span<const Value> declared,
                                   Attributes attributes) {
    Node node{.name = draft_.NextNodeName(), .op = FindOp(op), .attributes = std::move(attributes)};
    const std::string user = Cat("node '", node.name, "' (", op, ")");
    TROUPE_ASSIGN_OR_RETURN(node.inputs, IdsOf(inputs, user));
    TROUPE_ASSIGN_OR_RETURN(node.outputs, PresentIdsOf(declared, user));
    if (node.op != nullptr && !node.op->fused) return draft_.AddOp(std::move(node));

    const auto found = custom_ops_.entries_.find(op);
    if (found == custom_ops_.entries_.end())
      return Unsupported(user, ": there is no such operator");
    if ((node.custom = found->second->custom)) {
      node.op = &node.custom->def;
      return draft_.AddOp(std::move(node));
    }
    const auto results =
        Guarded([&] { return found->second->expand(builder, inputs, node.attributes); });
    if (!results.ok()) return Annotate(results.status(), user);
    if (!declared.empty() && declared.size() != results->size()) {
      return Invalid(user, ": it has ", results->size(), " outputs, not ", declared.size());
    }
    for (size_t i = 0; i < declared.size(); ++i)
      builder.AddOp("Identity", {(*results)[i]}, {declared[i]});
    return PresentIdsOf(*results, user);
  }

  absl::StatusOr<Graph> Finish() {
    absl::StatusOr<Graph> graph;
    Apply([&](Draft& draft) { return (graph = draft.Finish()).status(); });
    finished_ = true;
    if (!status_.ok()) return status_;
    return graph;
  }

 private:
  Draft draft_;
  OpRegistry custom_ops_;
  std::map<ValueId, Tensor> shown_constants_;
  absl::Status status_;
  bool finished_ = false;
};

GraphBuilder::GraphBuilder(OpRegistry custom_ops)
    : impl_(std::make_unique<Impl>(std::move(custom_ops))) {}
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

Value GraphBuilder::AddInput(std::string name, const std::type_info& type) {
  const Value input = impl_->Declare({.name = std::move(name), .cpp_type = &type});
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

Values GraphBuilder::AddStage(StageOptions options,
                              std::unique_ptr<stage_internal::Function> function,
                              const std::vector<Value>& inputs) {
  return impl_->Add([&](Draft& draft) -> absl::StatusOr<Draft::Ids> {
    Node node{.name = options.name.empty() ? draft.NextNodeName() : std::move(options.name),
              .stage = std::make_shared<StageDef>()};
    node.stage->max_concurrency = function->serial ? 1 : options.max_concurrency;
    node.stage->function = std::move(function);
    TROUPE_ASSIGN_OR_RETURN(node.inputs, impl_->IdsOf(inputs, node.Describe()));
    TROUPE_ASSIGN_OR_RETURN(node.after, impl_->PresentIdsOf(options.after, node.Describe()));
    return draft.AddStage(std::move(node), options.output_types);
  });
}

Values GraphBuilder::Call(const Graph& graph, absl::Span<const Value> inputs,
                          std::string_view name) {
  return impl_->Add([&](Draft& draft) -> absl::StatusOr<Draft::Ids> {
    TROUPE_ASSIGN_OR_RETURN(const auto ids, impl_->IdsOf(inputs, Cat("the call '", name, "'")));
    return draft.Inline(GraphAccess::Ir(graph), ids, name);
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
  // Both copy, since a state may also be an output, which is the caller's to change.
  const auto copy = [](Context& context, const Tensor& tensor) {
    absl::StatusOr<Tensor> copied = context.Allocate(tensor.dtype(), tensor.shape());
    if (copied.ok()) CopyElements(tensor, *copied);
    return copied;
  };
  const auto start = [copy, owned](Context& context) { return copy(context, owned); };
  return impl_->Add([&](Draft& draft) {
    return draft.AddState(std::move(name), std::move(type),
                          std::make_unique<stage_internal::Typed<decltype(start)>>(start),
                          std::make_unique<stage_internal::Typed<decltype(copy)>>(copy), owned);
  });
}

Value GraphBuilder::AddState(std::string name, TensorType type,
                             std::unique_ptr<stage_internal::Function> read,
                             std::unique_ptr<stage_internal::Function> update) {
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

Values GraphBuilder::If(Value condition, Branch then_branch, Branch else_branch) {
  return impl_->Add([&](Draft& draft) -> absl::StatusOr<Draft::Ids> {
    Node node{.name = draft.NextNodeName(), .op = FindOp("If")};
    Draft::Captures captures;
    const auto build = [&](Branch branch) -> absl::StatusOr<Draft::Body> {
      const Draft::Scope scope = draft.OpenScope();
      TROUPE_ASSIGN_OR_RETURN(Draft::Ids results, impl_->PresentIdsOf(branch(), node.Describe()));
      return draft.CloseScope(scope, {}, std::move(results), captures);
    };
    TROUPE_ASSIGN_OR_RETURN(node.inputs, impl_->PresentIdsOf({condition}, node.Describe()));
    TROUPE_ASSIGN_OR_RETURN(Draft::Body then_body, build(then_branch));
    TROUPE_ASSIGN_OR_RETURN(Draft::Body else_body, build(else_branch));
    TROUPE_ASSIGN_OR_RETURN(const Graph then_graph,
                            draft.MakeSubgraph(std::move(then_body), captures.read));
    TROUPE_ASSIGN_OR_RETURN(const Graph else_graph,
                            draft.MakeSubgraph(std::move(else_body), captures.read));
    node.attributes = {{"then", then_graph}, {"else", else_graph}};
    node.inputs.insert(node.inputs.end(), captures.read.begin(), captures.read.end());
    node.after = std::move(captures.awaited);
    return draft.AddOp(std::move(node));
  });
}

Values GraphBuilder::While(absl::Span<const Value> initial,
                           absl::FunctionRef<Value(const Values&)> condition,
                           absl::FunctionRef<std::vector<Value>(const Values&)> body) {
  return impl_->Add([&](Draft& draft) -> absl::StatusOr<Draft::Ids> {
    Node node{.name = draft.NextNodeName(), .op = FindOp("Loop")};
    // The condition, and then the state.
    const auto tested = [&](std::vector<Value> state) -> absl::StatusOr<Draft::Ids> {
      if (state.size() != initial.size())
        return Invalid(node.Describe(), ": the body must give ", initial.size(), " values");
      state.insert(state.begin(), condition(Values(state)));
      return impl_->PresentIdsOf(state, node.Describe());
    };
    TROUPE_ASSIGN_OR_RETURN(node.inputs, tested({initial.begin(), initial.end()}));

    const Draft::Scope scope = draft.OpenScope();
    Draft::Ids parameters = {draft.AddParameter({DType::kInt64, {}}),
                             draft.AddParameter({DType::kBool, {}})};
    std::vector<Value> state;
    for (const Value value : initial) {
      TensorType type = TypeOf(value);
      if (type.dims) type.dims = Dims(type.dims->size());
      state.push_back(
          Value(impl_.get(), parameters.emplace_back(draft.AddParameter(std::move(type)))));
    }
    TROUPE_ASSIGN_OR_RETURN(Draft::Ids results, tested(body(Values(state))));
    Draft::Captures captures;
    Draft::Body cut = draft.CloseScope(scope, std::move(parameters), std::move(results), captures);
    TROUPE_ASSIGN_OR_RETURN(const Graph graph, draft.MakeSubgraph(std::move(cut), captures.read));

    node.attributes = {{"body", graph}, {"carried", initial.size()}};
    node.inputs.insert(node.inputs.begin(), kNoValue);
    node.inputs.insert(node.inputs.end(), captures.read.begin(), captures.read.end());
    node.after = std::move(captures.awaited);
    return draft.AddOp(std::move(node));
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

const Tensor* GraphBuilder::ConstantOf(Value value) const { return impl_->FindConstant(value); }

const absl::Status& GraphBuilder::status() const { return impl_->status(); }

absl::StatusOr<Graph> GraphBuilder::Finish() { return impl_->Finish(); }

}  // namespace troupe
