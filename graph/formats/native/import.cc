// Imports a .troupe file. Nothing in it is trusted: its graph goes through the validating builder
// like any other model's.
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/formats/common/importer.h"
#include "graph/formats/native/file.h"
#include "graph/formats/native/header.h"
#include "graph/ir/infer.h"
#include "graph/ir/op_def.h"
#include "graph/ir/user_code.h"
#include "troupe/builder.h"

namespace troupe::native {
namespace {

// The memory that a value of this type takes, apart from its name.
uint64_t FootprintOf(const TensorType& type) {
  uint64_t bytes = sizeof(ValueInfo);
  for (const Dim& dim : type.dims.value_or(Dims())) bytes += dim.name().size();
  if (type.quantization)
    bytes += type.quantization->scales.size() * (sizeof(float) + sizeof(int32_t));
  return bytes;
}

bool IsPublicOp(std::string_view name) {
  const OpDef* const op = FindOp(name);
  return op != nullptr && !op->fused;
}

template <class T>
absl::StatusOr<Attribute::Value> AsAttributeValue(absl::StatusOr<T> read) {
  if (!read.ok()) return read.status();
  return Attribute::Value(*std::move(read));
}

template <class T>
absl::StatusOr<T> SoleMember(const absl::StatusOr<std::vector<T>>& list) {
  if (!list.ok()) return list.status();
  if (list->size() != 1) return Invalid("it has ", list->size(), " numbers, not one");
  return list->front();
}

class GraphReader {
 public:
  GraphReader(File& file, BuilderOptions options)
      : file_(file),
        options_(std::move(options)),
        constants_(ListOf(file.model().constants()).size()) {}

  absl::Status CountOperators(const schema::Graph& graph, ModelSummary& summary) {
    for (const schema::Node* node : ListOf(graph.nodes())) {
      const std::string_view kind = TextOf(node->kind());
      if (kind != kBuiltin && kind != kCustom) continue;
      TROUPE_ASSIGN_OR_RETURN(const std::string op, file_.Read(node->op()));
      ++summary.operators[op];
      if (!(kind == kBuiltin ? IsPublicOp(op) : options_.custom_ops.Contains(RegisteredName(op)))) {
        summary.unsupported.insert(op);
      }
      for (const schema::Attribute* attribute : ListOf(node->attributes())) {
        if (attribute->graph())
          TROUPE_RETURN_IF_ERROR(CountOperators(*attribute->graph(), summary));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Port>> ReadInputs(const schema::Graph& graph) {
    std::vector<Port> inputs;
    for (const schema::Input* stored : ListOf(graph.inputs())) {
      Port& input = inputs.emplace_back(Port{.optional = stored->is_optional()});
      TROUPE_ASSIGN_OR_RETURN(input.name, file_.Read(stored->name()));
      TROUPE_ASSIGN_OR_RETURN(input.type, file_.Read(stored->type()));
    }
    return inputs;
  }

  // `inputs` are those of ReadInputs, perhaps with other dimensions.
  absl::StatusOr<Graph> ReadGraph(const schema::Graph& graph, const std::vector<Port>& inputs) {
    Building building{GraphBuilder(options_)};
    GraphBuilder& builder = building.builder;
    for (size_t i = 0; i < inputs.size(); ++i) {
      building.values.push_back(builder.Input(inputs[i].name, inputs[i].type));
      if (!inputs[i].optional) continue;
      TROUPE_ASSIGN_OR_RETURN(Tensor fallback, file_.Read(graph.inputs()->Get(i)->fallback()));
      builder.MakeOptional(building.values.back(), std::move(fallback));
    }
    TROUPE_ASSIGN_OR_RETURN(const std::vector<uint32_t> constants, file_.Read(graph.constants()));
    for (const uint32_t position : constants) {
      TROUPE_ASSIGN_OR_RETURN(const Graph constant, ConstantAt(position));
      TROUPE_RETURN_IF_ERROR(
          Number(building, builder.Call(constant, {}), constant.outputs()[0].name));
    }
    for (const schema::Node* node : ListOf(graph.nodes())) {
      TROUPE_RETURN_IF_ERROR(ReadNode(*node, building));
    }
    for (const schema::Output* output : ListOf(graph.outputs())) {
      TROUPE_ASSIGN_OR_RETURN(std::string name, file_.Read(output->name()));
      TROUPE_ASSIGN_OR_RETURN(const Value value, building.Find(output->value(), name));
      builder.Output(std::move(name), value);
    }
    return builder.Finish();
  }

 private:
  struct Building {
    absl::StatusOr<Value> Find(int32_t number, std::string_view reader) const {
      if (number == -1) return Value();
      if (number >= 0 && number < std::ssize(values)) return values[number];
      return Invalid("'", reader, "' reads value ", number, ", but only ", values.size(),
                     " come before it");
    }

    GraphBuilder builder;
    std::vector<Value> values;  // By their numbers in the file.
  };

  // Appends `values` to those that later nodes can refer to by number, and charges their types and
  // names to the allowance.
  absl::Status Number(Building& building, absl::Span<const Value> values, std::string_view name) {
    TROUPE_RETURN_IF_ERROR(building.builder.status());
    for (const Value value : values) {
      TROUPE_RETURN_IF_ERROR(
          file_.Spend(name.size() + FootprintOf(building.builder.TypeOf(value))));
      building.values.push_back(value);
    }
    return absl::OkStatus();
  }

  // Returns a graph whose only output is the constant. Calling a graph keeps the identity of its
  // constants, so all uses of this one, in any subgraph, share their packed weights.
  absl::StatusOr<Graph> ConstantAt(uint32_t position) {
    if (position >= constants_.size()) {
      return Invalid("there is no constant ", position, " among the ", constants_.size());
    }
    if (constants_[position]) return *constants_[position];
    const schema::Constant& stored = *file_.model().constants()->Get(position);
    TROUPE_ASSIGN_OR_RETURN(const std::string name, file_.Read(stored.name()));
    const absl::StatusOr<Tensor> tensor = file_.Read(stored.tensor());
    if (!tensor.ok()) return Annotate(tensor.status(), Cat("tensor '", name, "'"));
    TensorType type = tensor->type();
    TROUPE_ASSIGN_OR_RETURN(type.quantization, file_.Read(stored.quantization()));

    GraphBuilder builder({.limits = options_.limits});
    const Value value = builder.Declare(name, std::move(type));
    builder.SetConstant(value, *tensor);
    builder.Output(name, value);
    TROUPE_ASSIGN_OR_RETURN(constants_[position], builder.Finish());
    return *constants_[position];
  }

  absl::Status ReadNode(const schema::Node& node, Building& building) {
    TROUPE_ASSIGN_OR_RETURN(const std::string name, file_.Read(node.name()));
    TROUPE_ASSIGN_OR_RETURN(const std::vector<int32_t> numbers, file_.Read(node.inputs()));
    std::vector<Value> inputs;
    for (const int32_t number : numbers) {
      TROUPE_ASSIGN_OR_RETURN(inputs.emplace_back(), building.Find(number, name));
    }
    building.builder.NameNodes(name);
    const absl::StatusOr<Values> outputs = AddNode(node, name, inputs, building.builder);
    if (!outputs.ok()) return Annotate(outputs.status(), Cat("node '", name, "'"));
    TROUPE_RETURN_IF_ERROR(Number(building, *outputs, name));
    if (outputs->size() == node.num_outputs()) return absl::OkStatus();
    return Invalid("node '", name, "' has ", outputs->size(), " outputs, but had ",
                   node.num_outputs(), " when it was saved");
  }

  absl::StatusOr<Values> AddNode(const schema::Node& node, const std::string& name,
                                 absl::Span<const Value> inputs, GraphBuilder& builder) {
    const std::string_view kind = TextOf(node.kind());
    if (kind == kState) {
      TROUPE_ASSIGN_OR_RETURN(TensorType type, file_.Read(node.type()));
      TROUPE_ASSIGN_OR_RETURN(const Tensor initial, file_.Read(node.initial()));
      TROUPE_RETURN_IF_ERROR(file_.Spend(initial.size_bytes()));
      return Values({builder.State(name, initial, std::move(type))});
    }
    if (kind == kUpdate) {
      if (inputs.size() != 2) return Invalid("an update takes 2 values, not ", inputs.size());
      builder.Update(inputs[0], inputs[1]);
      return Values();
    }
    if (kind != kBuiltin && kind != kCustom) return Unsupported("there is no kind '", kind, "'");

    Attributes attributes;
    for (const schema::Attribute* stored : ListOf(node.attributes())) {
      TROUPE_ASSIGN_OR_RETURN(std::string key, file_.Read(stored->name()));
      absl::StatusOr<Attribute::Value> value = ReadAttribute(*stored);
      if (!value.ok()) return Annotate(value.status(), Cat("attribute '", key, "'"));
      attributes.Set({std::move(key), *std::move(value)});
    }
    const std::string op(TextOf(node.op()));
    // In a file an absent attribute has its default. To the builder it may mean more, as a seed
    // does.
    if (const OpDef* const def = kind == kBuiltin ? FindOp(op) : nullptr)
      attributes = WithDefaults(def->id, std::move(attributes));
    // A later release may have a built-in operator with the name of a custom one.
    return builder.Op(kind == kCustom ? RegisteredName(op) : op, inputs, std::move(attributes));
  }

  absl::StatusOr<Attribute::Value> ReadAttribute(const schema::Attribute& stored) {
    const std::string_view kind = TextOf(stored.kind());
    if (kind == "int") return AsAttributeValue(SoleMember(file_.Read(stored.ints())));
    if (kind == "ints") return AsAttributeValue(file_.Read(stored.ints()));
    if (kind == "float") return AsAttributeValue(SoleMember(file_.Read(stored.floats())));
    if (kind == "floats") return AsAttributeValue(file_.Read(stored.floats()));
    if (kind == "string") return AsAttributeValue(file_.Read(stored.text()));
    if (kind == "dtype") return AsAttributeValue(DTypeNamed(TextOf(stored.text())));
    if (kind == "tensor") return AsAttributeValue(file_.Read(stored.tensor()));
    if (kind == "strings") {
      TROUPE_ASSIGN_OR_RETURN(const Tensor tensor, file_.Read(stored.tensor()));
      const absl::Span<const std::string> strings = tensor.values<std::string>();
      return Attribute::Value(Attribute::Strings(strings.begin(), strings.end()));
    }
    if (kind != "graph") return Unsupported("there is no kind '", kind, "'");
    if (stored.graph() == nullptr) return Invalid("its graph is missing");
    TROUPE_ASSIGN_OR_RETURN(const std::vector<Port> inputs, ReadInputs(*stored.graph()));
    return AsAttributeValue(ReadGraph(*stored.graph(), inputs));
  }

  File& file_;
  const BuilderOptions options_;
  std::vector<std::optional<Graph>> constants_;
};

}  // namespace
}  // namespace troupe::native

namespace troupe {

absl::StatusOr<Graph> ImportNative(const ModelFile& source, const LoadOptions& options,
                                   ModelSummary& summary) {
  TROUPE_ASSIGN_OR_RETURN(native::File file, native::File::Verify(source.contents));
  const native::schema::Graph& graph = *file.model().graph();
  native::GraphReader reader(file, BuilderOptionsOf(options));
  TROUPE_RETURN_IF_ERROR(reader.CountOperators(graph, summary));
  TROUPE_ASSIGN_OR_RETURN(summary.inputs, reader.ReadInputs(graph));
  for (const native::schema::Output* output : native::ListOf(graph.outputs())) {
    TROUPE_ASSIGN_OR_RETURN(summary.outputs.emplace_back().name, file.Read(output->name()));
  }
  summary.format = Cat("Troupe, version ", file.version());
  TROUPE_RETURN_IF_ERROR(summary.CheckSupported());
  if (!options.signature.empty()) return Invalid("a .troupe file has no signatures");
  TROUPE_RETURN_IF_ERROR(OverrideDims(options, summary.inputs));
  return reader.ReadGraph(graph, summary.inputs);
}

}  // namespace troupe
