// The builder's Call: a graph is copied in, and its arguments are converted to what it takes.
#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/builder/draft.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/conversion.h"

namespace troupe {
namespace {

// Prefixes the node's name with the call's. Nodes in its subgraphs are renamed too, since they also
// appear in errors and traces.
void NameAfterCall(Node& node, std::string_view call) {
  node.name = Cat(call, "/", node.name);
  if (!node.HasSubgraphs()) return;
  for (const Attribute& attribute : Attributes(node.attributes)) {
    const auto* subgraph = std::get_if<Graph>(&attribute.value);
    if (subgraph == nullptr) continue;
    GraphIr renamed = GraphAccess::Ir(*subgraph);
    for (Node& inner : renamed.nodes) NameAfterCall(inner, call);
    node.attributes.Set({attribute.name, GraphAccess::Wrap(std::move(renamed))});
  }
}

// Whether a callee whose input shapes are known only at run time is better run as a subgraph, which
// is planned once for each shape, than inlined, where every node would be bound as it fires.
// Starting a subgraph costs about as much as binding a few nodes. Half of each limit is left for
// the subgraphs that the user asks for.
bool PaysAsSubgraph(const Graph& callee, const Limits& limits) {
  constexpr size_t kFewNodes = 4;
  const GraphIr& ir = GraphAccess::Ir(callee);
  const auto is_typed = [](const Port& port) { return port.type.dtype != DType::kUnknown; };
  return ir.nodes.size() > kFewNodes && ir.total_nodes <= limits.max_nodes / 2 &&
         ir.nesting < limits.max_nesting / 2 && !ir.has_effects && !ir.outputs.empty() &&
         std::ranges::all_of(callee.outputs(), is_typed);
}

// A stage's sizes have no names, but the passes must know which of a model's inputs agree, as an
// encoder's ids and mask do. So a subgraph keeps its callee's names, and each of its plans checks
// them. The call's name keeps them apart from the caller's.
TensorType WithNamesOf(const TensorType& port, std::string_view call, TensorType argument) {
  if (!port.dims) return argument;
  Dims& dims = argument.dims ? *argument.dims : argument.dims.emplace(port.dims->size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Dim& stated = (*port.dims)[axis];
    if (stated.is_named() && !dims[axis].is_constant()) dims[axis] = Cat(call, "/", stated.name());
  }
  return argument;
}

bool HasBatchAxis(const TensorType& type) {
  return !type.dims || (!type.dims->empty() && !type.dims->front().is_constant());
}

Attributes BatchAttributes(const Batching& batching) {
  return {{attr::kMaxRows, batching.max_rows},
          {attr::kMaxDelayUs, absl::ToInt64Microseconds(batching.max_delay)},
          {attr::kPadAxis, batching.pad_axis},
          {attr::kBuckets, batching.buckets}};
}

}  // namespace

absl::StatusOr<Draft::Ids> Draft::Call(const Graph& callee, const Ids& arguments,
                                       const CallOptions& options) {
  const GraphIr& ir = GraphAccess::Ir(callee);
  const std::string call = options.name.empty() ? Cat("call", NextNodeName()) : options.name;
  // This narrows the arguments' types to what the callee fixes.
  TROUPE_ASSIGN_OR_RETURN(const Ids passed, PassArguments(ir, arguments, call));
  if (options.batching) return CallBatched(callee, arguments, passed, call, *options.batching);
  if (PaysAsSubgraph(callee, graph_.limits) &&
      std::ranges::any_of(arguments, [&](ValueId id) { return IsShapedByStage(id); }) &&
      std::ranges::none_of(arguments, [&](ValueId id) { return graph_.MayBeMissing(id); })) {
    return CallAsSubgraph(ir, passed, call);
  }
  return Inline(ir, passed, call);
}

absl::StatusOr<Draft::Ids> Draft::CallAsSubgraph(const GraphIr& callee, Ids passed,
                                                 const std::string& call) {
  const Scope scope = OpenScope();
  Ids operands;
  Ids parameters;
  for (size_t i = 0; i < passed.size(); ++i) {
    if (passed[i] == kNoValue || !value(passed[i]).is_tensor() || value(passed[i]).is_constant())
      continue;
    const GraphInput& input = callee.inputs[i];
    TensorType type = WithNamesOf(callee.values[input.value].type, call, value(passed[i]).type);
    parameters.push_back(
        AddParameter({.name = Cat(call, "/", input.name), .type = std::move(type)}));
    operands.push_back(std::exchange(passed[i], parameters.back()));
  }
  TROUPE_ASSIGN_OR_RETURN(Ids results, Inline(callee, passed, call));
  Captures captures;
  Body body = CloseScope(scope, std::move(parameters), std::move(results), captures);
  TROUPE_ASSIGN_OR_RETURN(const Graph subgraph, MakeSubgraph(std::move(body), captures.read));
  operands.insert(operands.end(), captures.read.begin(), captures.read.end());
  return AddOp({call, &DefOf(OpId::kCall), {{attr::kCallee, subgraph}}, std::move(operands)});
}

absl::StatusOr<Draft::Ids> Draft::CallBatched(const Graph& callee, const Ids& given, Ids passed,
                                              const std::string& call, const Batching& batching) {
  const GraphIr& ir = GraphAccess::Ir(callee);
  Node node{.name = call, .op = &DefOf(OpId::kBatch), .attributes = BatchAttributes(batching)};
  if (batching.pad_values.size() > passed.size())
    return Invalid(node.Describe(), ": it has more pad values than inputs");

  const Scope scope = OpenScope();
  Ids parameters;
  std::vector<float> pad_values;
  for (size_t i = 0; i < passed.size(); ++i) {
    const Port& port = callee.inputs()[i];
    if (passed[i] == kNoValue) continue;
    if (port.is_tensor() && HasBatchAxis(port.type)) {
      parameters.push_back(AddParameter({.name = port.name, .type = port.type}));
      node.inputs.push_back(std::exchange(passed[i], parameters.back()));
      pad_values.push_back(i < batching.pad_values.size() ? batching.pad_values[i] : 0);
      continue;
    }
    const ValueId unconverted = i < given.size() && given[i] != kNoValue ? given[i] : passed[i];
    if (!value(unconverted).is_constant()) {
      return Invalid(node.Describe(), ": input '", port.name,
                     "' has no free first dimension to join on, and is not given a constant");
    }
    // A batch serves many requests, so its body cannot capture a value from any one of them. It
    // gets its own copy of the constant, and converts that.
    const ValueId copy = AddValue(value(unconverted), Source::kConstant);
    TROUPE_ASSIGN_OR_RETURN(passed[i], PassArgument(ir, ir.inputs[i], copy, call));
  }
  TROUPE_ASSIGN_OR_RETURN(Ids results, Inline(ir, passed, call));
  Captures none;
  Body cut = CloseScope(scope, std::move(parameters), std::move(results), none);
  TROUPE_ASSIGN_OR_RETURN(const Graph body, MakeSubgraph(std::move(cut), {}));
  node.attributes.Set({attr::kBody, body});
  node.attributes.Set({attr::kPadValues, std::move(pad_values)});
  return AddOp(std::move(node));
}

// Whether the value comes from a stage and has a size that is known only once the stage has fired.
// Sizes that are numbers, or that an input names, are known when a run starts.
bool Draft::IsShapedByStage(ValueId id) const {
  if (id == kNoValue || sources_[id] != Source::kStage || !value(id).is_tensor()) return false;
  const auto is_known = [&](const Dim& dim) { return dim.is_constant() || IsNamedByInput(dim); };
  const std::optional<Dims>& dims = value(id).type.dims;
  return !dims || !std::ranges::all_of(*dims, is_known);
}

absl::StatusOr<Draft::Ids> Draft::Inline(const GraphIr& callee, const Ids& passed,
                                         std::string_view call) {
  for (const ValueInfo& value : callee.values) {
    if (!value.is_constant()) continue;
    const absl::Status fits =
        CheckedSize(value.type.dtype, value.constant.shape(), graph_.limits).status();
    if (!fits.ok()) return Annotate(fits, Cat("tensor '", value.name, "' of '", call, "'"));
  }
  Ids ours(callee.values.size(), kNoValue);
  for (size_t i = 0; i < passed.size(); ++i) ours[callee.inputs[i].value] = passed[i];
  const auto translate = [&](ValueId& id) {
    if (id == kNoValue) return;
    // Constants keep their identities, so that their packed forms are shared.
    if (ours[id] == kNoValue && callee.values[id].is_constant()) {
      ours[id] = AddValue(callee.values[id], Source::kConstant);
    }
    id = ours[id];
  };

  for (const Node& theirs : callee.nodes) {
    Node node = theirs;
    NameAfterCall(node, call);
    node.outputs.clear();
    std::ranges::for_each(node.inputs, translate);
    std::ranges::for_each(node.after, translate);
    std::erase(node.after, kNoValue);
    std::vector<TensorType> types;
    if (node.stage) {
      for (const ValueId id : theirs.outputs) types.push_back(WithoutNames(callee.values[id].type));
    }
    TROUPE_ASSIGN_OR_RETURN(const Ids outputs, theirs.stage ? AddStage(std::move(node), types)
                                                            : AddOp(std::move(node)));
    for (size_t i = 0; i < outputs.size(); ++i) ours[theirs.outputs[i]] = outputs[i];
  }

  Ids results;
  for (const GraphOutput& output : callee.outputs) translate(results.emplace_back(output.value));
  return results;
}

absl::StatusOr<Draft::Ids> Draft::PassArguments(const GraphIr& callee, Ids arguments,
                                                std::string_view call) {
  if (arguments.size() > callee.inputs.size()) {
    return Invalid("'", call, "' takes ", callee.inputs.size(), " inputs, not ", arguments.size());
  }
  arguments.resize(callee.inputs.size(), kNoValue);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const GraphInput& input = callee.inputs[i];
    const auto argument = PassArgument(callee, input, arguments[i], call);
    if (!argument.ok())
      return Annotate(argument.status(), Cat("input '", input.name, "' of '", call, "'"));
    arguments[i] = *argument;
  }
  return arguments;
}

absl::StatusOr<ValueId> Draft::PassArgument(const GraphIr& callee, const GraphInput& input,
                                            ValueId argument, std::string_view call) {
  const ValueInfo& wanted = callee.values[input.value];
  if (argument == kNoValue) {
    if (!input.optional) return Invalid("it is required");
    if (!input.has_fallback()) return kNoValue;
    ValueInfo fallback = ValueInfo::OfConstant(input.fallback);
    fallback.type.quantization = wanted.type.quantization;
    return AddValue(std::move(fallback), Source::kConstant);
  }
  if (const ValueInfo& given = value(argument); *given.cpp_type != *wanted.cpp_type) {
    return Invalid("it takes ", *wanted.cpp_type, " but '", given.name, "' is ", *given.cpp_type);
  }
  return Convert(argument, wanted.type, Cat(call, "/", input.name));
}

absl::StatusOr<ValueId> Draft::Convert(ValueId id, const TensorType& port,
                                       const std::string& name) {
  ValueInfo& given = graph_.values[id];
  const bool is_untyped = given.type.dtype == DType::kUnknown;
  TensorType needed = is_untyped ? port : given.type;
  needed.dims = WithoutNames(port).dims;
  std::optional<TensorType> both = Merge(given.type, needed);
  if (!both || !CanConvert(*both, port)) {
    const bool lacks_scale = both && IsNumber(both->dtype) && IsNumber(port.dtype);
    return Invalid("it takes ", port, " but '", given.name, "' is ", given.type,
                   lacks_scale ? "; integers without a scale are not converted" : "");
  }
  // Each run checks the tensors that stages and callers give, so their types can safely be narrowed
  // to what the port takes. A subgraph must not narrow an outer value, though, since a run may
  // never enter it.
  const bool is_checked = sources_[id] == Source::kStage || sources_[id] == Source::kInput;
  if (is_untyped || (is_checked && id >= first_value_in_scope_)) given.type = *std::move(both);

  while (!SameElements(value(id).type, port)) {
    TROUPE_ASSIGN_OR_RETURN(id, ConvertOneStep(id, port, name));
  }
  return id;
}

absl::StatusOr<ValueId> Draft::ConvertOneStep(ValueId id, const TensorType& port,
                                              const std::string& name) {
  ConversionStep step = FirstConversionStep(value(id).type, port);
  Ids& forms = conversions_[id];
  // Conversions that were made inside a subgraph cannot be reused once it is closed. Closing it
  // cleared their sources.
  std::erase_if(forms, [&](ValueId form) { return sources_[form] == Source::kNone; });
  for (const ValueId form : forms) {
    if (SameElements(value(form).type, step.result)) return form;
  }
  TROUPE_ASSIGN_OR_RETURN(const Ids converted,
                          AddExactOp({name, &DefOf(step.op), std::move(step.attributes), {id}}));
  return forms.emplace_back(converted[0]);
}

}  // namespace troupe
