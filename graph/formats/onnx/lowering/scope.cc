#include "graph/formats/onnx/lowering/scope.h"

#include <algorithm>
#include <utility>

#include "graph/base/status.h"
#include "graph/formats/lowering/quantized_values.h"
#include "graph/ir/user_code.h"

namespace troupe::onnx {
namespace {

// The work of expanding is counted in nodes. So many values, or bytes of a name, count as one more.
constexpr int kValuesPerNode = 8;
constexpr int kNameBytesPerNode = 1024;

// The work of expanding `body` once.
int64_t ExpansionCost(const Body& body, const std::string& prefix) {
  size_t cost =
      1 + body.initializers.size() + (body.inputs.size() + body.captures.size()) / kValuesPerNode;
  for (const ModelNode& node : body.nodes) {
    cost += 1 + (node.inputs.size() + node.outputs.size()) / kValuesPerNode +
            (prefix.size() + node.name.size()) / kNameBytesPerNode;
  }
  return static_cast<int64_t>(cost);
}

absl::Status CheckExpansion(int depth, int64_t nodes, const Limits& limits) {
  // This depth also counts function calls, which are inlined and leave no subgraph, so it may
  // exceed max_nesting.
  if (const int max_depth = 3 * limits.max_nesting; depth > max_depth) {
    return Invalid("functions and subgraphs are recursive, or nested more than ", max_depth,
                   " deep (3 times max_nesting)");
  }
  if (nodes <= limits.max_nodes) return absl::OkStatus();
  return Invalid("functions, subgraphs and sequences expand to more than ", limits.max_nodes,
                 " nodes (max_nodes)");
}

// The operators that take narrow types: those that only move the elements of their first
// input, and those whose rules look at the type or need not.
constexpr std::string_view kMovers[] = {"Flatten", "Identity",  "Pad",      "Reshape",
                                        "Squeeze", "Transpose", "Unsqueeze"};
constexpr std::string_view kNarrowReaders[] = {"Cast",
                                               "CastLike",
                                               "DequantizeLinear",
                                               "Loop",
                                               "QuantizeLinear",
                                               "Shape",
                                               "Size",
                                               "com.microsoft.DequantizeLinear",
                                               "com.microsoft.GatherBlockQuantized",
                                               "com.microsoft.QuantizeLinear"};

bool IsAmong(absl::Span<const std::string_view> ops, std::string_view op) {
  return std::ranges::count(ops, op) > 0;
}

absl::Status CheckNarrowInputs(const ModelNode& node, const DatumList& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].narrow == nullptr || IsAmong(kMovers, node.op) ||
        IsAmong(kNarrowReaders, node.op))
      continue;
    return Unsupported("the input '", node.inputs[i], "' is ", inputs[i].narrow->name,
                       ", which is not supported here");
  }
  return absl::OkStatus();
}

}  // namespace

Scope Scope::Nested(GraphBuilder& builder) const {
  Scope nested(session_, builder);
  nested.opset_ = opset_;
  nested.depth_ = depth_ + 1;
  nested.arguments_ = arguments_;
  nested.prefix_ = prefix_;
  return nested;
}

// Each use of a sequence copies the list of its parts, which counts as work too.
absl::StatusOr<Datum> Scope::Find(std::string_view name) const {
  const auto found = data_.find(name);
  if (found == data_.end()) return Invalid("nothing defines the tensor '", name, "'");
  session_.expanded_nodes += std::ssize(found->second.parts) / kValuesPerNode;
  session_.expansion_status.Update(
      CheckExpansion(depth_, session_.expanded_nodes, options().limits));
  TROUPE_RETURN_IF_ERROR(session_.expansion_status);
  return found->second;
}

Value Scope::BeforeCast(std::string_view name) const {
  const auto found = before_casts_.find(name);
  return found == before_casts_.end() ? Value() : found->second;
}

// The name is cut short, because a function's constants are added again for each call.
Value Scope::NamedConstant(std::string_view name, Tensor tensor) const {
  return AddConstant(builder_, std::string(name.substr(0, 256)), std::move(tensor));
}

absl::StatusOr<DatumList> Scope::Lower(const Body& body) {
  if (depth_ > 0) session_.expanded_nodes += ExpansionCost(body, prefix_);
  session_.expansion_status.Update(
      CheckExpansion(depth_, session_.expanded_nodes, options().limits));
  TROUPE_RETURN_IF_ERROR(session_.expansion_status);
  for (const Initializer& initializer : body.initializers) {
    Bind(initializer.name,
         {NamedConstant(initializer.name, initializer.tensor), initializer.narrow});
  }
  TROUPE_RETURN_IF_ERROR(builder_.status());
  for (const ModelNode& node : body.nodes) TROUPE_RETURN_IF_ERROR(Lower(node));
  DatumList outputs;
  for (const std::string& name : body.outputs) {
    TROUPE_ASSIGN_OR_RETURN(outputs.emplace_back(), Find(name));
  }
  return outputs;
}

absl::Status Scope::Lower(const ModelNode& node) {
  builder_.NameNodes(prefix_ + node.name);
  const Lowered lowered = Dispatch(node);
  // Exceeding a limit is the fault of the whole model. It is returned as it is, since the long path
  // to this node would bury the message.
  TROUPE_RETURN_IF_ERROR(session_.expansion_status);
  if (!lowered.status.ok()) {
    // An error from the builder already names the node, but by the Troupe operator that it became.
    // It only needs the ONNX operator added.
    if (lowered.status != builder_.status()) return Annotate(lowered.status, node.Describe());
    const bool names_op =
        lowered.status.message().find(Cat("(", node.op, ")")) != std::string::npos;
    return names_op ? lowered.status : Annotate(lowered.status, node.op);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= lowered.outputs.size()) {
      return Unsupported(node.Describe(), ": output ", i, " is not supported");
    }
    if (node.op == "Cast" && !node.inputs.empty()) {
      const auto input = data_.find(node.inputs[0]);
      if (input != data_.end() && input->second.is_tensor())
        before_casts_[node.outputs[i]] = input->second.tensor();
    }
    Bind(node.outputs[i], lowered.outputs[i]);
  }
  return absl::OkStatus();
}

Lowered Scope::Dispatch(const ModelNode& node) const {
  DatumList inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i].empty()) continue;
    TROUPE_ASSIGN_OR_RETURN(inputs[i], Find(node.inputs[i]));
  }
  std::vector<NodeAttribute> attributes = AttributesOf(node);
  if (options().custom_ops.Contains(RegisteredName(node.op)))
    return CallCustom(node, inputs, attributes);
  if (const Function* function = session_.model.FindFunction(node)) {
    return Call(*function, node, inputs, std::move(attributes));
  }
  const Rule* rule = RuleFor(node.op);
  if (rule == nullptr) return Unsupported("the operator is not supported");
  const bool is_standard = node.op.find('.') == std::string::npos;
  if (is_standard && opset_ < 1)
    return Invalid("the model does not import the default operator set");
  TROUPE_RETURN_IF_ERROR(CheckNarrowInputs(node, inputs));
  const NarrowType* const moved =
      IsAmong(kMovers, node.op) && !inputs.empty() ? inputs[0].narrow : nullptr;

  Lowering lowering(*this, node, std::move(inputs), std::move(attributes));
  Lowered lowered = rule->lower(lowering);
  // Errors are reported in this order because each kind may be a mere consequence of the kinds
  // before it.
  TROUPE_RETURN_IF_ERROR(lowering.status());
  if (lowered.status.ok()) TROUPE_RETURN_IF_ERROR(lowering.CheckAllRead());
  if (!lowered.status.ok() && builder_.status().ok()) return lowered;
  TROUPE_RETURN_IF_ERROR(builder_.status());
  if (moved != nullptr) lowered.outputs[0].narrow = moved;
  return lowered;
}

Lowered Scope::Call(const Function& function, const ModelNode& node, const DatumList& inputs,
                    std::vector<NodeAttribute> arguments) const {
  for (const NodeAttribute& argument : arguments) {
    const auto& known = function.parameters;
    if (std::find(known.begin(), known.end(), argument.name) == known.end()) {
      return Invalid("the function has no attribute '", argument.name, "'");
    }
    if (argument.body != nullptr) {
      return Unsupported("passing the graph '", argument.name, "' to a function is not supported");
    }
  }
  const std::vector<BodyInput>& formals = function.body.inputs;
  if (inputs.size() > formals.size()) {
    return Invalid("the function takes ", formals.size(), " inputs, not ", inputs.size());
  }
  // A lookup takes the first attribute with the name, so the defaults go last.
  arguments.insert(arguments.end(), function.defaults.begin(), function.defaults.end());
  Scope callee = Nested(builder_);
  callee.opset_ = function.opset;
  callee.arguments_ = arguments;
  callee.prefix_ = Cat(prefix_, node.name, "/");
  for (size_t i = 0; i < formals.size(); ++i) {
    callee.Bind(formals[i].name, i < inputs.size() ? inputs[i] : Datum());
  }
  return callee.Lower(function.body);
}

Lowered Scope::CallCustom(const ModelNode& node, const DatumList& inputs,
                          const std::vector<NodeAttribute>& attributes) const {
  Attributes converted;
  for (const NodeAttribute& attribute : attributes) {
    if (!attribute.value) {
      return Unsupported("a custom operator cannot take the kind of attribute that '",
                         attribute.name, "' is");
    }
    converted.Set({attribute.name, *attribute.value});
  }
  ValueList tensors;
  for (const Datum& input : inputs) {
    if (!input.is_tensor()) return Unsupported("a custom operator can take only tensors");
    tensors.push_back(input.tensor());
  }
  const Values outputs = builder_.Op(RegisteredName(node.op), tensors, std::move(converted));
  TROUPE_RETURN_IF_ERROR(builder_.status());
  return outputs;
}

std::vector<NodeAttribute> Scope::AttributesOf(const ModelNode& node) const {
  std::vector<NodeAttribute> attributes;
  for (const NodeAttribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes.push_back(attribute);
      continue;
    }
    const auto argument =
        std::find_if(arguments_.begin(), arguments_.end(),
                     [&](const auto& given) { return given.name == attribute.reference; });
    if (argument == arguments_.end()) continue;  // The operator's own default applies.
    attributes.push_back(*argument);
    attributes.back().name = attribute.name;
  }
  return attributes;
}

}  // namespace troupe::onnx
