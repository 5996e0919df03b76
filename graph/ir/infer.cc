#include "graph/ir/infer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/base/size_limits.h"
#include "graph/ir/op_def.h"

namespace troupe {
namespace {

// In the order of AttributeKind.
constexpr std::string_view kKindNames[] = {
    "an int",  "a float",  "a string", "a list of ints", "a list of floats", "a list of strings",
    "a dtype", "a tensor", "a graph"};

std::optional<Attribute::Value> DefaultOf(const AttributeDef& def) {
  switch (def.kind) {
    case AttributeKind::kInt:
      return static_cast<int64_t>(def.number);
    case AttributeKind::kFloat:
      return static_cast<float>(def.number);
    case AttributeKind::kString:
      return std::string(def.choices.substr(0, def.choices.find('|')));
    case AttributeKind::kInts:
      return Attribute::Ints();
    case AttributeKind::kFloats:
      return Attribute::Floats();
    case AttributeKind::kStrings:
      return Attribute::Strings();
    case AttributeKind::kDType:
      return DType::kUnknown;
    default:
      return std::nullopt;  // Tensors and graphs are always required.
  }
}

bool IsAmong(std::string_view choices, std::string_view text) {
  return text.find('|') == std::string_view::npos &&
         Cat("|", choices, "|").find(Cat("|", text, "|")) != std::string::npos;
}

// Also turns an int into the float that the definition asks for.
absl::Status CheckAttribute(const AttributeDef& def, Attributes& attributes) {
  const std::string name(def.name);
  const Attribute::Value* value = attributes.Find(name);
  if (value == nullptr) {
    return def.required ? Invalid("the attribute '", name, "' is required") : absl::OkStatus();
  }
  const auto kind = static_cast<AttributeKind>(value->index());
  if (def.kind == AttributeKind::kFloat && kind == AttributeKind::kInt) {
    attributes.Set({name, static_cast<float>(std::get<int64_t>(*value))});
  } else if (def.kind != kind) {
    return Invalid("the attribute '", name, "' must be ", kKindNames[static_cast<int>(def.kind)],
                   ", not ", kKindNames[value->index()]);
  } else if (!def.choices.empty() && !IsAmong(def.choices, std::get<std::string>(*value))) {
    return Invalid("the attribute '", name, "' must be one of ", def.choices, ", not '",
                   std::get<std::string>(*value), "'");
  }
  return absl::OkStatus();
}

absl::Status CompleteAttributes(const OpDef& op, Attributes& attributes) {
  for (const Attribute& given : attributes) {
    if (given.name.empty() ||
        std::ranges::count(op.attributes, given.name, &AttributeDef::name) == 0) {
      return Invalid("there is no attribute '", given.name, "'");
    }
  }
  for (const AttributeDef& def : op.attributes) {
    if (!def.name.empty()) TROUPE_RETURN_IF_ERROR(CheckAttribute(def, attributes));
  }
  attributes = WithDefaults(op.id, std::move(attributes));
  return absl::OkStatus();
}

absl::Status CheckOperands(const NodeView& node) {
  const OpDef& op = *node.node().op;
  if (node.num_inputs() > op.max_inputs) {
    return Invalid("it takes at most ", op.max_inputs, " operands, not ", node.num_inputs());
  }
  const int required =
      op.max_inputs == kVariadic ? std::max(op.min_inputs, node.num_inputs()) : op.min_inputs;
  for (int i = 0; i < std::max(required, node.num_inputs()); ++i) {
    if (!node.has_input(i)) {
      if (i < required) return Invalid("operand ", i, " is required");
      continue;
    }
    const ValueInfo& operand = node.input_info(i);
    if (node.node().HasSubgraphs()) continue;  // Its subgraphs say what they take.
    if (!operand.is_tensor()) {
      return Invalid("operand ", i, " ('", operand.name, "') must be a tensor, not ",
                     *operand.cpp_type);
    }
    if (operand.type.dtype == DType::kUnknown) {
      return Invalid("operand ", i, " ('", operand.name,
                     "') has no dtype; give it in the stage's output_types");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ValueInfo>> InferOutputs(Inference node, const Limits& limits) {
  TROUPE_RETURN_IF_ERROR(CheckOperands(node));
  TROUPE_RETURN_IF_ERROR(node.node().op->infer(node));
  std::vector<ValueInfo> outputs = std::move(node).TakeOutputs();
  for (const ValueInfo& output : outputs) {
    if (output.is_tensor() && output.type.dtype == DType::kUnknown)
      return Invalid("an output has no dtype");
    TROUPE_RETURN_IF_ERROR(ValidateType(output.type, limits));
  }
  return outputs;
}

absl::Status ValidateQuantization(const TensorType& type) {
  const auto& [scales, zero_points, axis] = *type.quantization;
  if (scales.empty() || scales.size() != zero_points.size()) {
    return Invalid("it has ", scales.size(), " scales and ", zero_points.size(), " zero points");
  }
  for (const float scale : scales) {
    if (!(scale > 0) || std::isinf(scale))
      return Invalid("its scale ", scale, " is not positive and finite");
  }
  if (!IsInteger(type.dtype)) return Invalid("only integers can be quantised, not ", type.dtype);
  TROUPE_RETURN_IF_ERROR(VisitInteger(type.dtype, [&]<class T>(T) {
    for (const int32_t zero : type.quantization->zero_points) {
      if (!std::in_range<T>(zero))
        return Invalid("its zero point ", zero, " is out of range for ", type.dtype);
    }
    return absl::OkStatus();
  }));
  if (scales.size() == 1 || !type.dims) return absl::OkStatus();
  if (axis < 0 || axis >= std::ssize(*type.dims) ||
      !MaybeEqual((*type.dims)[axis], scales.size())) {
    return Invalid("its ", scales.size(), " scales do not match axis ", axis, " of ", *type.dims);
  }
  return absl::OkStatus();
}

}  // namespace

void Inference::AddOutput(TensorType type, std::optional<Elements> elements) {
  if (elements) {
    const std::optional<Shape> shape = type.shape();
    const bool tracked = (IsInteger(type.dtype) || type.dtype == DType::kBool) &&
                         elements->size() <= kMaxTrackedElements && shape &&
                         CheckedSize(type.dtype, *shape).value_or(-1) == std::ssize(*elements);
    if (!tracked) elements.reset();
  }
  results_.push_back({.type = std::move(type), .elements = std::move(elements)});
}

absl::Status CompleteAttributes(Node& node) {
  if (node.custom) return absl::OkStatus();
  const absl::Status status = CompleteAttributes(*node.op, node.attributes);
  return status.ok() ? status : Annotate(status, node.Describe());
}

Attributes WithDefaults(OpId op, Attributes attributes) {
  for (const AttributeDef& def : DefOf(op).attributes) {
    if (def.name.empty() || attributes.Find(def.name) != nullptr) continue;
    if (auto fallback = DefaultOf(def))
      attributes.Set({std::string(def.name), *std::move(fallback)});
  }
  return attributes;
}

absl::StatusOr<std::vector<ValueInfo>> Infer(NodeView node, const Limits& limits) {
  const Node& source = node.node();
  auto outputs = InferOutputs(Inference(std::move(node)), limits);
  if (!outputs.ok()) return Annotate(outputs.status(), source.Describe());
  if (!source.outputs.empty() && outputs->size() != source.outputs.size()) {
    return Invalid(source.Describe(), ": it has ", outputs->size(), " outputs, not ",
                   source.outputs.size());
  }
  return outputs;
}

absl::Status Reinfer(const Node& node, std::vector<ValueInfo>& values, const Limits& limits) {
  if (node.stage) return absl::OkStatus();
  TROUPE_ASSIGN_OR_RETURN(std::vector<ValueInfo> outputs,
                          Infer(NodeView::In(values, node), limits));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    ValueInfo& value = values[node.outputs[i]];
    value.type = std::move(outputs[i].type);
    value.elements = std::move(outputs[i].elements);
  }
  return absl::OkStatus();
}

absl::Status ValidateType(const TensorType& type, const Limits& limits) {
  if (type.dims) {
    Shape least;
    for (const Dim& dim : *type.dims) least.push_back(dim.is_constant() ? dim.size() : 1);
    TROUPE_RETURN_IF_ERROR(CheckedSize(type.dtype, least, limits).status());
  }
  return type.quantization ? ValidateQuantization(type) : absl::OkStatus();
}

absl::Status ValidateTensor(const Tensor& tensor) {
  const size_t element_bytes = SizeOf(tensor.dtype());
  if (element_bytes == 0) return Invalid("the tensor has no dtype");
  TROUPE_RETURN_IF_ERROR(CheckedSize(tensor.dtype(), tensor.shape()).status());
  if (tensor.size() > 0 && tensor.data() == nullptr) return Invalid("the tensor's data is null");
  if ((reinterpret_cast<uintptr_t>(tensor.data()) &
       (std::min(element_bytes, alignof(std::string)) - 1)) != 0) {
    return Invalid("the tensor's data is not aligned for ", tensor.dtype());
  }
  return absl::OkStatus();
}

std::optional<Tensor> KnownElements(const ValueInfo& value) {
  const auto is_number = [](const Element& element) { return element.number.has_value(); };
  if (!value.elements || !std::ranges::all_of(*value.elements, is_number)) return std::nullopt;
  absl::StatusOr<Tensor> tensor = Tensor::Zeros(value.type.dtype, *value.type.shape());
  if (!tensor.ok()) return std::nullopt;
  const auto fill = [&]<class T>(T) {
    T* next = tensor->mutable_data<T>();
    for (const Element& element : *value.elements) *next++ = static_cast<T>(*element.number);
    return absl::OkStatus();
  };
  const DType dtype = value.type.dtype;
  (dtype == DType::kBool ? fill(false) : VisitInteger(dtype, fill)).IgnoreError();
  return *std::move(tensor);
}

}  // namespace troupe
