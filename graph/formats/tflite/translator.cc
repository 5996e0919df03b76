#include "graph/formats/tflite/translator.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "graph/formats/tflite/custom_options.h"
#include "graph/formats/tflite/lowering.h"
#include "graph/formats/tflite/quantization.h"
#include "graph/formats/tflite/tensors.h"

namespace troupe::tflite {
namespace {

// Roughly what they take in a graph; see Model::Spend.
constexpr uint64_t kBytesPerOperator = 1024;
constexpr uint64_t kBytesPerOperand = 128;

// Converters join the names of all the layers that they fuse.
std::string NodeNameFrom(const schema::Tensor& output) {
  const std::string name = NameFrom(output.name());
  return name.substr(0, name.find(';'));
}

}  // namespace

// One inlining of one subgraph. Types come from inference alone, so that a wrong annotation of an
// intermediate tensor does no harm.
class Translator::Scope {
 public:
  Scope(Translator& translator, GraphBuilder& builder, const schema::Subgraph& subgraph)
      : translator_(translator),
        model_(translator.model_),
        builder_(builder),
        subgraph_(subgraph) {}

  absl::StatusOr<Values> Translate(absl::Span<const Value> arguments) {
    TROUPE_RETURN_IF_ERROR(Define(Numbers(subgraph_.inputs()), arguments, "inputs"));
    for (uint32_t i = 0; i < Count(subgraph_.operators()); ++i) {
      const schema::Operator& op = *subgraph_.operators()->Get(i);
      TROUPE_ASSIGN_OR_RETURN(const OperatorKind kind, model_.KindOf(op));
      if (const absl::Status status = AddOperator(op, kind); !status.ok()) {
        return Annotate(status, Cat("operator ", i, " (", kind.name, ")"));
      }
    }
    return Read(Numbers(subgraph_.outputs()));
  }

 private:
  const schema::Tensor& tensor(int32_t index) const { return *subgraph_.tensors()->Get(index); }

  std::string Describe(int32_t index) const {
    return Cat("tensor ", index, " '", NameFrom(tensor(index).name()), "'");
  }

  absl::Status AddOperator(const schema::Operator& op, const OperatorKind& kind) {
    TROUPE_RETURN_IF_ERROR(model_.Spend(kBytesPerOperator));
    const absl::Span<const int32_t> results = Numbers(op.outputs());
    TROUPE_ASSIGN_OR_RETURN(const Values inputs, Read(Numbers(op.inputs())));
    TROUPE_RETURN_IF_ERROR(builder_.status());
    builder_.NameNodes(results.empty() ? "" : NodeNameFrom(tensor(results[0])));
    const Lowered outputs = kind.is_custom()
                                ? AddCustom(op, kind.name, inputs)
                                : Operator(translator_, builder_, subgraph_, op, inputs)
                                      .LowerBy(*FindLowering(kind.code));
    TROUPE_RETURN_IF_ERROR(builder_.status());
    TROUPE_RETURN_IF_ERROR(outputs.status());
    return Define(results, *outputs, "outputs",
                  kind.code == schema::Code::QUANTIZE ? "away" : "even");
  }

  Lowered AddCustom(const schema::Operator& op, const std::string& name, const Values& inputs) {
    TROUPE_ASSIGN_OR_RETURN(Attributes attributes, CustomAttributes(model_, op));
    return builder_.Op(name, inputs, std::move(attributes));
  }

  absl::Status Define(absl::Span<const int32_t> indices, absl::Span<const Value> values,
                      std::string_view role, const char* ties = "even") {
    if (indices.size() != values.size()) {
      return Invalid("it lists ", indices.size(), " ", role, " where there are ", values.size());
    }
    TROUPE_RETURN_IF_ERROR(model_.Spend(indices.size() * kBytesPerOperand));
    for (size_t i = 0; i < indices.size(); ++i) {
      const absl::StatusOr<Value> value =
          Conform(builder_, values[i], StatedType(tensor(indices[i])), ties);
      if (!value.ok()) return Annotate(value.status(), Describe(indices[i]));
      if (!values_.emplace(indices[i], *value).second) {
        return Invalid(Describe(indices[i]), " has two sources");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Values> Read(absl::Span<const int32_t> indices) {
    TROUPE_RETURN_IF_ERROR(model_.Spend(indices.size() * kBytesPerOperand));
    std::vector<Value> values(indices.size());
    for (size_t i = 0; i < indices.size(); ++i) {
      TROUPE_ASSIGN_OR_RETURN(values[i], ValueOf(indices[i]));
    }
    return Values(std::move(values));
  }

  // Operators are in the order of execution, so a tensor with no value yet must be a constant.
  absl::StatusOr<Value> ValueOf(int32_t index) {
    // Survey admits a variable only as state that starts afresh.
    if (index < 0 || tensor(index).is_variable()) return Value();
    if (const auto known = values_.find(index); known != values_.end()) return known->second;
    absl::StatusOr<Tensor> constant = ReadConstant(model_, tensor(index));
    if (!constant.ok()) return Annotate(constant.status(), Describe(index));
    return values_[index] = AddConstant(builder_, NameFrom(tensor(index).name()),
                                        *std::move(constant), StatedType(tensor(index)));
  }

  Translator& translator_;
  Model& model_;
  GraphBuilder& builder_;
  const schema::Subgraph& subgraph_;
  absl::flat_hash_map<int32_t, Value> values_;  // By tensor index.
};

absl::StatusOr<std::vector<TensorType>> Translator::StatedInputs(int subgraph) const {
  TROUPE_ASSIGN_OR_RETURN(const schema::Subgraph* stored, model_.subgraph(subgraph));
  std::vector<TensorType> types;
  for (const int32_t index : Numbers(stored->inputs())) {
    types.push_back(StatedType(*stored->tensors()->Get(index)));
  }
  return types;
}

absl::StatusOr<Values> Translator::Inline(int subgraph, GraphBuilder& builder,
                                          absl::Span<const Value> arguments) {
  if (std::ranges::count(callers_, subgraph) != 0) {
    return Unsupported("subgraph ", subgraph, " calls itself, and recursion is not supported");
  }
  if (callers_.size() > kMaxNesting) {
    return Unsupported("subgraphs are nested more than ", kMaxNesting, " deep");
  }
  TROUPE_ASSIGN_OR_RETURN(const schema::Subgraph* stored, model_.subgraph(subgraph));
  callers_.push_back(subgraph);
  const absl::Cleanup leave = [this] { callers_.pop_back(); };
  absl::StatusOr<Values> outputs = Scope(*this, builder, *stored).Translate(arguments);
  if (outputs.ok() || subgraph == 0) return outputs;
  return Annotate(outputs.status(), Cat("subgraph ", subgraph));
}

absl::StatusOr<Graph> FinishWith(GraphBuilder& builder, absl::Span<const Value> values,
                                 absl::Span<const Port> ports) {
  builder.NameNodes("");
  for (size_t i = 0; i < values.size(); ++i) {
    const bool repeated = std::ranges::count(values.first(i), values[i]) != 0;
    builder.Output(i < ports.size() ? ports[i].name : Cat("output_", i),
                   repeated ? builder.Op("Identity", {values[i]})[0] : values[i]);
  }
  return builder.Finish();
}

}  // namespace troupe::tflite
