#include "graph/formats/tflite/translator.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "graph/base/size_limits.h"
#include "graph/formats/lowering/emitter.h"
#include "graph/formats/lowering/quantized_values.h"
#include "graph/formats/tflite/ignored_scales.h"
#include "graph/formats/tflite/lowering.h"
#include "graph/formats/tflite/model/custom_options.h"
#include "graph/formats/tflite/model/tensors.h"
#include "graph/ir/op_def.h"
#include "graph/ir/user_code.h"

namespace troupe::tflite {
namespace {

// Roughly the memory that each takes in a graph, which is charged to the model's allowance.
constexpr uint64_t kBytesPerOperator = 1024;
constexpr uint64_t kBytesPerOperand = 128;

// Converters join the names of all the layers that they fuse with semicolons. The node takes the
// first.
std::string NodeNameFrom(const schema::Tensor& output) {
  const std::string name = NameFrom(output.name());
  return name.substr(0, name.find(';'));
}

}  // namespace

// Inlines one subgraph into a builder, once. Types come from inference alone, so that a wrong
// annotation of an intermediate tensor does no harm.
class Translator::Scope {
 public:
  Scope(Translator& translator, GraphBuilder& builder, const schema::Subgraph& subgraph)
      : translator_(translator),
        model_(translator.model_),
        builder_(builder),
        subgraph_(subgraph) {}

  absl::StatusOr<Values> Translate(absl::Span<const Value> arguments) {
    const absl::Span<const int32_t> inputs = Numbers(subgraph_.inputs());
    TROUPE_RETURN_IF_ERROR(Define(inputs, arguments, "inputs"));
    for (size_t i = 0; i < inputs.size(); ++i) {
      const absl::Span<const int32_t> stated = Numbers(tensor(inputs[i]).shape());
      const std::optional<Shape> shape = builder_.TypeOf(arguments[i]).shape();
      if (!shape || !std::ranges::equal(*shape, stated)) is_resized_ = true;
    }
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
    const Lowered outputs = kind.is_custom() ? AddCustom(op, kind.name, inputs)
                                             : AddBuiltin(op, *FindLowering(kind.code), inputs);
    TROUPE_RETURN_IF_ERROR(builder_.status());
    TROUPE_RETURN_IF_ERROR(outputs.status());
    return Define(results, *outputs, "outputs",
                  kind.code == schema::Code::QUANTIZE ? "away" : "even");
  }

  Lowered AddCustom(const schema::Operator& op, const std::string& name, const Values& inputs) {
    TROUPE_ASSIGN_OR_RETURN(Attributes attributes, CustomAttributes(model_, op));
    return builder_.Op(RegisteredName(name), inputs, std::move(attributes));
  }

  Lowered AddBuiltin(const schema::Operator& op, const Lowering& lowering, const Values& inputs) {
    const ComplexUse use = ComplexUseOf(lowering.code);
    const absl::Span<const int32_t> operands = Numbers(op.inputs());
    std::vector<Value> imaginary(inputs.begin(), inputs.end());
    for (size_t i = 0; i < operands.size(); ++i) {
      if (imaginary_.contains(operands[i])) imaginary[i] = imaginary_[operands[i]];
    }
    const bool takes_complex = !std::ranges::equal(imaginary, inputs);
    const auto lower = [&](absl::Span<const Value> given) { return Apply(op, lowering, given); };
    if (use.takes && !use.gives) {
      if (!takes_complex || inputs.size() != 1) return Invalid("it takes one complex input");
      return lower({inputs[0], imaginary[0]});
    }
    TROUPE_ASSIGN_OR_RETURN(const Values outputs, lower(inputs));
    if (use.gives && !use.takes) return KeepImaginary(op, Only(outputs[0]), Only(outputs[1]));
    if (!takes_complex) return KeepStates(operands, lowering.state_inputs, outputs);
    TROUPE_ASSIGN_OR_RETURN(const Values other_parts, lower(imaginary));
    return KeepImaginary(op, outputs, other_parts);
  }

  Lowered Apply(const schema::Operator& op, const Lowering& lowering,
                absl::Span<const Value> given) {
    const absl::Span<const int32_t> results = Numbers(op.outputs());
    const TensorType first = results.empty() ? TensorType() : StatedType(tensor(results[0]));
    std::vector<Value> inputs;
    for (const Value x : given)
      inputs.push_back(AsOperatorReads(builder_, lowering.code, x, first));
    Lowered lowered = Operator(translator_, builder_, subgraph_, op, inputs).LowerBy(lowering);
    if (!lowered.ok() || !CopiesStoredIntegers(lowering.code)) return lowered;
    // The outputs have the first one's scale by now, and the others may state their own.
    std::vector<Value> outputs(lowered->begin(), lowered->end());
    for (size_t i = 1; i < std::min(outputs.size(), results.size()); ++i) {
      if (StatedType(tensor(results[i])).quantization == first.quantization) continue;
      outputs[i] = Stored(builder_, outputs[i]);
    }
    return Values(std::move(outputs));
  }

  Lowered KeepImaginary(const schema::Operator& op, const Values& real, const Values& imaginary) {
    const absl::Span<const int32_t> results = Numbers(op.outputs());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!IsComplex(tensor(results[i]))) return Invalid(Describe(results[i]), " must be complex");
      imaginary_[results[i]] = imaginary[i];
    }
    return real;
  }

  // A stateful operator's lowering returns its new states after its outputs. This assigns those to
  // the operands that are variables, and returns only the outputs.
  Lowered KeepStates(absl::Span<const int32_t> operands, uint64_t states, const Values& outputs) {
    const Value* const rest = outputs.end() - std::popcount(states);
    const Value* next = rest;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (i >= 64 || (states >> i & 1) == 0) continue;
      const Value value = *next++;
      if (operands[i] < 0 || !tensor(operands[i]).is_variable()) continue;
      TROUPE_RETURN_IF_ERROR(Define({operands[i]}, {value}, "states"));
    }
    return Values(std::vector<Value>(outputs.begin(), rest));
  }

  absl::Status Define(absl::Span<const int32_t> indices, absl::Span<const Value> values,
                      std::string_view role, const char* ties = "even") {
    if (indices.size() != values.size()) {
      return Invalid("it lists ", indices.size(), " ", role, " where there are ", values.size());
    }
    TROUPE_RETURN_IF_ERROR(model_.Spend(indices.size() * kBytesPerOperand));
    for (size_t i = 0; i < indices.size(); ++i) {
      const schema::Tensor& stored = tensor(indices[i]);
      const absl::StatusOr<Value> value = Conform(builder_, values[i], StatedType(stored), ties);
      if (!value.ok()) return Annotate(value.status(), Describe(indices[i]));
      if (stored.is_variable()) {
        translator_.variables().Assign(VariableName(indices[i]), *value);
      } else if (!values_.emplace(indices[i], *value).second) {
        return Invalid(Describe(indices[i]), " has two sources");
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Values> Read(absl::Span<const int32_t> indices) {
    TROUPE_RETURN_IF_ERROR(model_.Spend(indices.size() * kBytesPerOperand));
    std::vector<Value> values(indices.size());
    for (size_t i = 0; i < indices.size(); ++i) {
      if (indices[i] < 0) continue;
      const absl::StatusOr<Value> value = ValueOf(indices[i]);
      if (!value.ok()) return Annotate(value.status(), Describe(indices[i]));
      values[i] = *value;
    }
    return Values(std::move(values));
  }

  // Operators are in the order of execution, so a tensor with no value yet must be a constant.
  absl::StatusOr<Value> ValueOf(int32_t index) {
    const schema::Tensor& stored = tensor(index);
    if (stored.is_variable()) return ValueOfVariable(index);
    if (const auto known = values_.find(index); known != values_.end()) return known->second;
    TROUPE_ASSIGN_OR_RETURN(Tensor constant, ReadConstant(model_, stored));
    return values_[index] = AddConstant(builder_, NameFrom(stored.name()), std::move(constant),
                                        StatedType(stored));
  }

  // The first axis of a recurrent state is the batch. The file gives it a fixed size, so it is made
  // free if the inputs have been resized.
  absl::StatusOr<Value> ValueOfVariable(int32_t index) {
    TensorType type = StatedType(tensor(index));
    if (is_resized_ && type.dims->size() == 2) type.dims->front() = Dim();
    TROUPE_ASSIGN_OR_RETURN(const Value value,
                            translator_.ReadVariable(builder_, VariableName(index), type));
    return Conform(builder_, value, type);
  }

  // The index is part of the name, because several tensors may have the same name.
  std::string VariableName(int32_t index) const {
    return Cat(NameFrom(tensor(index).name()), "#", index);
  }

  Translator& translator_;
  Model& model_;
  GraphBuilder& builder_;
  const schema::Subgraph& subgraph_;
  absl::flat_hash_map<int32_t, Value> values_;  // By tensor index.
  // Of a complex tensor, `values_` has the real part and this has the other.
  absl::flat_hash_map<int32_t, Value> imaginary_;
  bool is_resized_ = false;  // Whether the inputs may have other shapes than the file states.
};

absl::StatusOr<Value> Translator::ReadVariable(GraphBuilder& builder, const std::string& name,
                                               const TensorType& type) {
  Shape least;
  for (const Dim& dim : *type.dims) least.push_back(std::max<int64_t>(dim.size(), 1));
  TROUPE_ASSIGN_OR_RETURN(const int64_t count, CheckedSize(type.dtype, least));
  TROUPE_RETURN_IF_ERROR(model_.Spend(count * SizeOf(type.dtype)));
  return variables_.Read(builder, name, type);
}

absl::StatusOr<std::vector<Port>> Translator::StatedInputs(int subgraph) const {
  TROUPE_ASSIGN_OR_RETURN(const schema::Subgraph* stored, model_.subgraph(subgraph));
  std::vector<Port> ports;
  for (const int32_t index : Numbers(stored->inputs())) {
    const schema::Tensor& tensor = *stored->tensors()->Get(index);
    ports.push_back({NameFrom(tensor.name()), StatedType(tensor)});
  }
  return ports;
}

absl::StatusOr<Values> Translator::Inline(int subgraph, GraphBuilder& builder,
                                          absl::Span<const Value> arguments) {
  if (std::ranges::count(callers_, subgraph) != 0) {
    return Unsupported("subgraph ", subgraph, " calls itself, and recursion is not supported");
  }
  TROUPE_RETURN_IF_ERROR(CheckNesting(std::ssize(callers_), options_.limits));
  TROUPE_ASSIGN_OR_RETURN(const schema::Subgraph* stored, model_.subgraph(subgraph));
  callers_.push_back(subgraph);
  const absl::Cleanup leave = [this] { callers_.pop_back(); };
  absl::StatusOr<Values> outputs = Scope(*this, builder, *stored).Translate(arguments);
  if (outputs.ok() || callers_.size() == 1) return outputs;
  return Annotate(outputs.status(), Cat("subgraph ", subgraph));
}

absl::StatusOr<Graph> FinishWith(GraphBuilder& builder, absl::Span<const Value> values,
                                 absl::Span<const Port> ports) {
  builder.NameNodes("");
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  Emitter(builder).MarkOutputs(values, names);
  return builder.Finish();
}

}  // namespace troupe::tflite
