// The ONNX importer's entry point. It summarises the model, declares its inputs and outputs, and
// has the rules lower its nodes.
#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "graph/base/status.h"
#include "graph/formats/common/importer.h"
#include "graph/formats/onnx/control/optionals.h"
#include "graph/formats/onnx/control/sequences.h"
#include "graph/formats/onnx/lowering/scope.h"
#include "graph/formats/onnx/model/input_groups.h"
#include "graph/formats/onnx/model/reader.h"
#include "graph/formats/onnx/rules/narrowing.h"
#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

// Whether an exporter meant no more than "unknown" by this name.
bool IsPlaceholder(const std::string& name) {
  constexpr std::string_view kWords[] = {"dim", "dynamic", "nan", "none", "null", "unk", "unknown"};
  if (std::ranges::none_of(name, [](unsigned char c) { return c >= 'A'; })) return true;
  return std::ranges::count(kWords, absl::AsciiStrToLower(name)) > 0;
}

// Dimensions of one name must agree in every run. Other runtimes do not check that, so there are
// files that call all unknown sizes "?", or an image's height and width both "size".
TensorType WithoutMisleadingNames(TensorType type) {
  if (!type.dims) return type;
  const Dims stated = *type.dims;
  for (Dim& dim : *type.dims) {
    if (!dim.is_named()) continue;
    if (IsPlaceholder(dim.name()) || std::ranges::count(stated, dim) > 1) dim = Dim();
  }
  return type;
}

// CLIP calls the number of its texts and that of its images both "batch", though nothing needs them
// to be equal. So a name is shared only within a group of inputs that are used together. The first
// group keeps it, and each other one puts the name of an input before it.
void SeparateNamesByGroup(const Body& graph, std::vector<Port>& inputs) {
  const std::vector<size_t> groups = GroupInputs(graph);
  absl::flat_hash_map<std::string, absl::flat_hash_map<size_t, std::string>> names;
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::optional<Dims>& dims = inputs[i].type.dims;
    if (!dims) continue;
    for (Dim& dim : *dims) {
      if (!dim.is_named()) continue;
      auto& by_group = names[dim.name()];
      const std::string own = by_group.empty() ? dim.name() : Cat(inputs[i].name, ".", dim.name());
      dim = by_group.try_emplace(groups[i], own).first->second;
    }
  }
}

// Counts the operators of the graph, its subgraphs and the functions that they call.
void CountOperators(const Model& model, const OpRegistry& custom_ops, ModelSummary& summary) {
  std::vector<const Body*> bodies = {&model.graph};
  absl::flat_hash_set<const Function*> seen;
  while (!bodies.empty()) {
    const Body* body = bodies.back();
    bodies.pop_back();
    for (const ModelNode& node : body->nodes) {
      ++summary.operators[node.op];
      if (custom_ops.Contains(node.op)) continue;
      if (const Function* function = model.FindFunction(node)) {
        if (seen.insert(function).second) bodies.push_back(&function->body);
      } else if (FindRule(node.op) == nullptr) {
        summary.unsupported.insert(node.op);
      }
      for (const NodeAttribute& attribute : node.attributes) {
        if (attribute.body != nullptr) bodies.push_back(attribute.body.get());
      }
    }
  }
}

bool IsMap(const BodyInput& input) {
  return input.type.ok() && input.type->keys != DType::kUnknown;
}

// A map is fed as two vectors.
void AddPorts(const BodyInput& input, const TensorType& type, std::vector<Port>& ports) {
  if (!IsMap(input)) return ports.push_back({input.name, type});
  const Dims entries = {Cat(input.name, ".size")};
  ports.push_back({Cat(input.name, ".keys"), {input.type->keys, entries}});
  ports.push_back({Cat(input.name, ".values"), {type.dtype, entries}});
}

// Finds the outputs that come from a ZipMap, perhaps through Identity nodes.
void NoteLabelledOutputs(const Body& graph, ModelSummary& summary) {
  absl::flat_hash_map<std::string_view, Tensor> labels;
  for (const ModelNode& node : graph.nodes) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    if (node.op == "Identity" && labels.contains(node.inputs[0])) {
      const Tensor passed = labels[node.inputs[0]];
      labels[node.outputs[0]] = passed;
    }
    if (node.op != "ai.onnx.ml.ZipMap") continue;
    for (const NodeAttribute& attribute : node.attributes) {
      const auto take = [&](const auto* list) {
        if (list != nullptr && !list->empty()) labels[node.outputs[0]] = Tensor::FromVector(*list);
      };
      if (!attribute.value) continue;
      take(std::get_if<Attribute::Ints>(&*attribute.value));
      take(std::get_if<Attribute::Strings>(&*attribute.value));
    }
  }
  for (const std::string& name : graph.outputs) {
    if (labels.contains(name)) summary.labelled_outputs[name] = labels[name];
  }
}

void Summarize(const Model& model, const OpRegistry& custom_ops, ModelSummary& summary) {
  summary.format = Cat("ONNX, opset ", model.opset);
  summary.properties = model.properties;
  summary.metadata = model.metadata;
  for (const BodyInput& input : model.graph.inputs) {
    if (IsMap(input)) summary.map_inputs.insert(input.name);
    AddPorts(input, input.type.value_or(ValueType()).tensor, summary.inputs);
  }
  for (const std::string& name : model.graph.outputs) summary.outputs.push_back({name});
  NoteLabelledOutputs(model.graph, summary);
  CountOperators(model, custom_ops, summary);
}

absl::StatusOr<std::vector<Port>> InputPorts(const Body& graph) {
  std::vector<Port> inputs;
  for (const BodyInput& input : graph.inputs) {
    if (!input.type.ok()) return Annotate(input.type.status(), Cat("input '", input.name, "'"));
    if (input.type->is_sequence)
      return Unsupported("input '", input.name, "': sequences are supported only inside a model");
    inputs.push_back({input.name, WithoutMisleadingNames(input.type->tensor)});
  }
  SeparateNamesByGroup(graph, inputs);
  std::vector<Port> ports;
  for (size_t i = 0; i < inputs.size(); ++i) AddPorts(graph.inputs[i], inputs[i].type, ports);
  return ports;
}

// An optional input must be given, and one of a narrow type is rounded to it.
void BindInputs(const Body& graph, absl::Span<const Port> ports, Scope& scope) {
  Emitter e(scope.builder());
  const Port* port = ports.data();
  const auto next = [&] {
    const Port& own = *port++;
    return e.builder().Input(own.name, own.type);
  };
  for (const BodyInput& input : graph.inputs) {
    Datum datum = next();
    e.builder().NameNodes(input.name);
    if (IsMap(input)) {
      datum = Datum(Datum::Form::kMap, {datum.tensor(), next()});
    } else if (input.type->narrow != nullptr) {
      datum = Narrowed(e, datum.tensor(), *input.type->narrow, {.saturate = false});
    }
    if (input.type->is_optional) datum.present = e.Constant(Tensor::Scalar(true));
    scope.Bind(input.name, std::move(datum));
  }
}

// A sequence of known length gives an output for each item.
absl::Status BindOutputs(const Body& graph, const DatumList& outputs, GraphBuilder& builder,
                         ModelSummary& summary) {
  Emitter e(builder);
  ValueList tensors;
  std::vector<std::string> names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = graph.outputs[i];
    builder.NameNodes(name);
    const absl::StatusOr<Datum> output = AsListIfCounted(e, ElementOf(e, outputs[i]));
    if (!output.ok()) return Annotate(output.status(), Cat("output '", name, "'"));
    if (!output->is_tensor() && (output->form != Datum::Form::kList || output->parts.empty())) {
      return Unsupported("output '", name,
                         "': maps, and sequences that are empty or of unknown length, are "
                         "supported only inside a model");
    }
    if (!output->is_tensor()) summary.sequence_outputs[name] = output->parts.size();
    for (size_t item = 0; item < output->parts.size(); ++item) {
      tensors.push_back(output->parts[item]);
      names.push_back(output->is_tensor() ? name : Cat(name, ".", item));
    }
  }
  builder.NameNodes("");
  e.MarkOutputs(tensors, names);
  return absl::OkStatus();
}

absl::StatusOr<Graph> BuildGraph(const Model& model, const LoadOptions& options,
                                 ModelSummary& summary) {
  if (!options.signature.empty()) return Invalid("an ONNX model has no signatures");
  TROUPE_ASSIGN_OR_RETURN(std::vector<Port> inputs, InputPorts(model.graph));
  TROUPE_RETURN_IF_ERROR(OverrideDims(options, inputs));

  Session session{model, BuilderOptionsOf(options), FindRule};
  GraphBuilder builder(session.options);
  Scope scope(session, builder);
  BindInputs(model.graph, inputs, scope);
  TROUPE_ASSIGN_OR_RETURN(const DatumList outputs, scope.Lower(model.graph));
  TROUPE_RETURN_IF_ERROR(BindOutputs(model.graph, outputs, builder, summary));
  return builder.Finish();
}

}  // namespace
}  // namespace troupe::onnx

namespace troupe {

absl::StatusOr<Graph> ImportOnnx(const ModelFile& file, const LoadOptions& options,
                                 ModelSummary& summary) {
  TROUPE_ASSIGN_OR_RETURN(const onnx::Model model,
                          onnx::ReadModel(file.contents, file.read_beside));
  onnx::Summarize(model, options.custom_ops, summary);
  TROUPE_RETURN_IF_ERROR(summary.CheckSupported());
  TROUPE_RETURN_IF_ERROR(model.unsupported_tensor);
  TROUPE_ASSIGN_OR_RETURN(const Graph graph, onnx::BuildGraph(model, options, summary));
  summary.outputs.assign(graph.outputs().begin(), graph.outputs().end());
  return graph;
}

}  // namespace troupe
