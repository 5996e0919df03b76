#include "graph/formats/native/writer.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graph/base/status.h"
#include "graph/formats/native/header.h"
#include "graph/formats/native/replace_file.h"
#include "graph/ir/ir.h"
#include "graph/ir/op_def.h"
#include "graph/ir/user_code.h"
#include "native_schema_generated.h"

namespace troupe::native {
namespace {

using flatbuffers::Offset;

template <class T>
std::string_view BytesOf(const T& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string_view PaddingAfter(uint64_t size) {
  static constexpr char kZeros[kAlignment] = {};
  return {kZeros, -size % kAlignment};
}

absl::Status CheckSavable(const GraphIr& graph) {
  for (const Node& node : graph.nodes) {
    const bool is_code = node.stage && node.stage->role != StageDef::Role::kUpdatesState &&
                         !node.stage->is_tensor_state();
    if (is_code) return Unsupported(node.Describe(), " is code, which a file cannot hold");
    if (node.op != nullptr && node.op->fused) {
      return Unsupported(node.Describe(), " cannot be saved");
    }
    for (const Attribute& attribute : node.attributes) {
      const auto* subgraph = std::get_if<Graph>(&attribute.value);
      if (subgraph == nullptr) continue;
      TROUPE_RETURN_IF_ERROR(Annotate(CheckSavable(GraphAccess::Ir(*subgraph)), node.Describe()));
    }
  }
  for (const ValueInfo& value : graph.values) {
    if (value.is_tensor()) continue;
    return Unsupported("'", value.name, "' is a C++ value (", *value.cpp_type,
                       "), which a file cannot hold");
  }
  return absl::OkStatus();
}

// Whether a built-in operator's node would mean the same without the attribute.
bool IsDefault(const OpDef& op, const Attribute& attribute) {
  const AttributeDef& def = *std::ranges::find(op.attributes, attribute.name, &AttributeDef::name);
  const auto is_default = [&]<class T>(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {  // Comparing bytes tells -0.0 from 0.0.
      return BytesOf(value) == BytesOf(static_cast<T>(def.number));
    } else if constexpr (std::is_same_v<T, std::string>) {
      return value == def.choices.substr(0, def.choices.find('|'));
    } else if constexpr (requires { value.empty(); }) {
      return value.empty();
    } else {
      return false;
    }
  };
  return !def.required && std::visit(is_default, attribute.value);
}

// The part of the file that holds the tensors' elements. It points at the graph's memory, so that
// saving copies no weights.
class DataSection {
 public:
  struct Range {
    uint64_t offset;
    uint64_t size;
  };

  // Tensors with equal bytes share one range, unless the reader will copy or check each of them.
  // The reader limits that work in proportion to the file's size, so sharing could make it refuse a
  // valid file.
  Range Add(const Tensor& tensor, bool is_copied) {
    if (tensor.dtype() == DType::kString) return Append(Encode(tensor.values<std::string>()));
    const std::string_view bytes(tensor.data<char>(), tensor.size_bytes());
    if (is_copied || tensor.dtype() == DType::kBool) return Append(bytes);
    const auto [entry, is_new] = stored_.try_emplace(bytes);
    if (is_new) entry->second = Append(bytes);
    return entry->second;
  }

  uint64_t size() const { return size_; }
  const std::vector<std::string_view>& pieces() const { return pieces_; }

 private:
  std::string_view Encode(absl::Span<const std::string> strings) {
    std::string& encoded = encoded_strings_.emplace_back();
    for (const std::string& text : strings) encoded.append(BytesOf<uint64_t>(text.size())) += text;
    return encoded;
  }

  Range Append(std::string_view bytes) {
    size_ += pieces_.emplace_back(PaddingAfter(size_)).size();
    pieces_.push_back(bytes);
    return {std::exchange(size_, size_ + bytes.size()), bytes.size()};
  }

  std::vector<std::string_view> pieces_;
  std::deque<std::string> encoded_strings_;
  absl::flat_hash_map<std::string_view, Range> stored_;
  uint64_t size_ = 0;
};

// Makes the flatbuffer. Each part is added in a statement of its own, since C++ does not order a
// call's arguments and the bytes must not depend on the compiler.
class Describer {
 public:
  explicit Describer(DataSection& data) : data_(data) {}

  // The result lasts as long as the describer.
  absl::StatusOr<std::string_view> Describe(const GraphIr& graph) {
    const auto root = AddGraph(graph);
    buffer_.Finish(schema::CreateModel(buffer_, root, AddList(constants_)));
    if (!HasRoomFor(0)) {
      return absl::ResourceExhaustedError(
          Cat("apart from its tensors, the graph is past the limit of ", kMaxDescriptionBytes,
              " bytes"));
    }
    return std::string_view(reinterpret_cast<const char*>(buffer_.GetBufferPointer()),
                            buffer_.GetSize());
  }

 private:
  // FlatBuffers aborts the process if a buffer overflows. So once the limit is reached nothing more
  // is added, and Describe reports the error.
  bool HasRoomFor(uint64_t bytes) {
    is_full_ = is_full_ || buffer_.GetSize() + bytes > kMaxDescriptionBytes;
    return !is_full_;
  }

  Offset<flatbuffers::String> AddText(std::string_view text) {
    if (text.empty() || !HasRoomFor(text.size())) return {};
    return buffer_.CreateSharedString(text.data(), text.size());
  }

  template <class T>
  Offset<flatbuffers::Vector<T>> AddList(const std::vector<T>& list) {
    if (!HasRoomFor(list.size() * sizeof(T))) return {};
    return buffer_.CreateVector(list);
  }

  Offset<schema::Quantization> AddQuantization(const std::optional<Quantization>& quantization) {
    if (!quantization) return {};
    const auto scales = AddList(quantization->scales);
    const auto zero_points = AddList(quantization->zero_points);
    return schema::CreateQuantization(buffer_, scales, zero_points, quantization->axis);
  }

  Offset<schema::Type> AddType(const TensorType& type) {
    std::vector<Offset<schema::Dim>> dims;
    for (const Dim& dim : type.dims.value_or(Dims())) {
      dims.push_back(schema::CreateDim(buffer_, dim.size(), AddText(dim.name())));
    }
    const auto list = type.dims ? AddList(dims) : 0;
    const auto quantization = AddQuantization(type.quantization);
    return schema::CreateType(buffer_, AddText(ToString(type.dtype)), list, quantization);
  }

  Offset<schema::Tensor> AddTensor(const Tensor& tensor, bool is_copied = false) {
    if (tensor.dtype() == DType::kUnknown) return {};
    const auto [offset, size] = data_.Add(tensor, is_copied);
    const auto shape = AddList(std::vector(tensor.shape().begin(), tensor.shape().end()));
    return schema::CreateTensor(buffer_, AddText(ToString(tensor.dtype())), shape, offset, size);
  }

  // Returns its position among the model's constants.
  uint32_t AddConstant(const ValueInfo& value) {
    const auto [entry, is_new] =
        constant_positions_.try_emplace(value.constant_id, constants_.size());
    if (is_new) {
      const auto tensor = AddTensor(value.constant);
      const auto quantization = AddQuantization(value.type.quantization);
      constants_.push_back(
          schema::CreateConstant(buffer_, AddText(value.name), tensor, quantization));
    }
    return entry->second;
  }

  // An attribute's value, in the fields of its table.
  struct Fields {
    std::string_view kind;
    Offset<flatbuffers::Vector<int64_t>> ints;
    Offset<flatbuffers::Vector<float>> floats;
    Offset<flatbuffers::String> text;
    Offset<schema::Tensor> tensor;
    Offset<schema::Graph> graph;
  };
  Fields FieldsOf(int64_t x) { return {.kind = "int", .ints = AddList(std::vector{x})}; }
  Fields FieldsOf(float x) { return {.kind = "float", .floats = AddList(std::vector{x})}; }
  Fields FieldsOf(const std::string& x) { return {.kind = "string", .text = AddText(x)}; }
  Fields FieldsOf(const Attribute::Ints& x) { return {.kind = "ints", .ints = AddList(x)}; }
  Fields FieldsOf(const Attribute::Floats& x) { return {.kind = "floats", .floats = AddList(x)}; }
  Fields FieldsOf(const Attribute::Strings& x) {
    return {.kind = "strings", .tensor = AddTensor(Tensor::Wrap({std::ssize(x)}, x.data()))};
  }
  Fields FieldsOf(DType x) { return {.kind = "dtype", .text = AddText(ToString(x))}; }
  Fields FieldsOf(const Tensor& x) { return {.kind = "tensor", .tensor = AddTensor(x)}; }
  Fields FieldsOf(const Graph& x) {
    return {.kind = "graph", .graph = AddGraph(GraphAccess::Ir(x))};
  }

  Offset<schema::Attribute> AddAttribute(const Attribute& attribute) {
    const Fields fields =
        std::visit([this](const auto& x) { return FieldsOf(x); }, attribute.value);
    const auto name = AddText(attribute.name);
    return schema::CreateAttribute(buffer_, name, AddText(fields.kind), fields.ints, fields.floats,
                                   fields.text, fields.tensor, fields.graph);
  }

  // The numbers that the file gives to one graph's values.
  class Numbering {
   public:
    explicit Numbering(const GraphIr& graph) : numbers_(graph.values.size()) {}

    void Add(ValueId id) { numbers_[id] = count_++; }
    int32_t Of(ValueId id) const { return id == kNoValue ? -1 : numbers_[id]; }

   private:
    std::vector<int32_t> numbers_;
    int32_t count_ = 0;
  };

  Offset<schema::Node> AddNode(const GraphIr& graph, const Node& node, Numbering& numbers) {
    const bool is_state = node.stage && node.stage->role == StageDef::Role::kReadsState;
    const bool is_update = node.stage && !is_state;
    std::vector<int32_t> inputs;
    if (is_update) inputs.push_back(numbers.Of(node.after[0]));
    for (const ValueId id : node.inputs) inputs.push_back(numbers.Of(id));
    const size_t num_outputs = is_update ? 0 : node.outputs.size();
    for (size_t i = 0; i < num_outputs; ++i) numbers.Add(node.outputs[i]);
    std::vector<Offset<schema::Attribute>> attributes;
    for (const Attribute& attribute : node.attributes) {
      // Defaults are left out, so that an older release without this attribute can still read the
      // files that do not use it.
      if (!node.custom && IsDefault(*node.op, attribute)) continue;
      attributes.push_back(AddAttribute(attribute));
    }

    const auto kind = AddText(is_state      ? kState
                              : is_update   ? kUpdate
                              : node.custom ? kCustom
                                            : kBuiltin);
    const auto name = AddText(node.name);
    const auto op =
        node.stage ? 0 : AddText(node.custom ? GivenName(node.op->name) : node.op->name);
    const auto input_list = AddList(inputs);
    const auto attribute_list = AddList(attributes);
    const auto type = is_state ? AddType(graph.values[node.outputs[0]].type) : 0;
    const auto initial = is_state ? AddTensor(node.stage->initial, /*is_copied=*/true) : 0;
    return schema::CreateNode(buffer_, kind, name, op, input_list, num_outputs, attribute_list,
                              type, initial);
  }

  Offset<schema::Graph> AddGraph(const GraphIr& graph) {
    Numbering numbers(graph);
    std::vector<Offset<schema::Input>> inputs;
    absl::flat_hash_set<std::string> names;
    for (const GraphInput& input : graph.inputs) {
      numbers.Add(input.value);
      // Values that a subgraph captures may share a name, which a builder would refuse.
      std::string name = input.name;
      while (!names.insert(name).second) name += Cat("#", inputs.size());
      const auto type = AddType(graph.values[input.value].type);
      const auto fallback = AddTensor(input.fallback);
      inputs.push_back(schema::CreateInput(buffer_, AddText(name), type, input.optional, fallback));
    }
    std::vector<uint32_t> constants;
    for (ValueId id = 0; id < std::ssize(graph.values) && !is_full_; ++id) {
      if (!graph.values[id].is_constant()) continue;
      numbers.Add(id);
      constants.push_back(AddConstant(graph.values[id]));
    }
    std::vector<Offset<schema::Node>> nodes;
    for (const Node& node : graph.nodes) {
      if (!is_full_) nodes.push_back(AddNode(graph, node, numbers));
    }
    std::vector<Offset<schema::Output>> outputs;
    outputs.reserve(graph.outputs.size());
    for (const GraphOutput& output : graph.outputs) {
      outputs.push_back(
          schema::CreateOutput(buffer_, AddText(output.name), numbers.Of(output.value)));
    }
    const auto input_list = AddList(inputs);
    const auto constant_list = AddList(constants);
    const auto node_list = AddList(nodes);
    return schema::CreateGraph(buffer_, input_list, constant_list, node_list, AddList(outputs));
  }

  DataSection& data_;
  flatbuffers::FlatBufferBuilder buffer_;
  std::vector<Offset<schema::Constant>> constants_;
  absl::flat_hash_map<ConstantId, uint32_t> constant_positions_;
  bool is_full_ = false;
};

}  // namespace

absl::Status Write(const Graph& graph, const std::string& path) {
  TROUPE_RETURN_IF_ERROR(CheckSavable(GraphAccess::Ir(graph)));
  DataSection data;
  Describer describer(data);
  TROUPE_ASSIGN_OR_RETURN(const std::string_view description,
                          describer.Describe(GraphAccess::Ir(graph)));
  const uint64_t description_end = kDescriptionOffset + description.size();
  const std::string_view padding = PaddingAfter(description_end);
  const Header header = {.version = kVersion,
                         .description_bytes = description.size(),
                         .data_offset = description_end + padding.size(),
                         .data_bytes = data.size()};
  std::vector<std::string_view> pieces = {kMagic, BytesOf(header), description, padding};
  pieces.insert(pieces.end(), data.pieces().begin(), data.pieces().end());
  return ReplaceFile(path, pieces);
}

}  // namespace troupe::native
