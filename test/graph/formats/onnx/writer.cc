#include "test/graph/formats/onnx/writer.h"

#include <variant>

#include "absl/strings/str_split.h"
#include "graph/base/status.h"
#include "graph/formats/onnx/model/model.h"
#include "graph/formats/onnx/model/reader.h"
#include "graph/formats/onnx/model/tensor_data.h"
#include "test/support/seeds.h"
#include "troupe/engine.h"

namespace troupe::test {
namespace {

void AppendVarint(std::string& bytes, uint64_t value) {
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  bytes += static_cast<char>(value);
}

int DataTypeNumber(DType dtype) {
  int number = 1;
  while (onnx::ToDType(number).value_or(DType::kUnknown) != dtype) ++number;
  return number;
}

std::vector<std::string> SplitNames(std::string_view list) {
  std::string names(list);
  std::erase(names, ' ');
  if (names.empty()) return {};
  return absl::StrSplit(names, ',');
}

// The parts of "outputs = domain.op(inputs)".
struct Signature {
  explicit Signature(std::string_view text) {
    const size_t equals = text.find('=');
    const size_t open = text.find('(');
    outputs = SplitNames(text.substr(0, equals));
    inputs = SplitNames(text.substr(open + 1, text.size() - open - 2));
    op = text.substr(equals + 2, open - equals - 2);
    if (const size_t dot = op.rfind('.'); dot != std::string::npos) {
      domain = op.substr(0, dot);
      op.erase(0, dot + 1);
    }
  }

  std::vector<std::string> outputs;
  std::vector<std::string> inputs;
  std::string domain;
  std::string op;
};

Proto OpsetProto(int version) { return Proto().Bytes(1, "").Int(2, version); }

}  // namespace

Proto& Proto::Int(int field, int64_t value) {
  AppendVarint(bytes, field << 3);
  AppendVarint(bytes, value);
  return *this;
}

Proto& Proto::Float(int field, float value) {
  AppendVarint(bytes, field << 3 | 5);
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  return *this;
}

Proto& Proto::Bytes(int field, std::string_view value) {
  AppendVarint(bytes, field << 3 | 2);
  AppendVarint(bytes, value.size());
  bytes += value;
  return *this;
}

Proto TensorHeader(std::string_view name, DType dtype, const Shape& shape) {
  Proto proto;
  for (const int64_t size : shape) proto.Int(1, size);
  return proto.Int(2, DataTypeNumber(dtype)).Bytes(8, name);
}

Proto TensorProto(std::string_view name, const Tensor& tensor) {
  return TensorHeader(name, tensor.dtype(), tensor.shape())
      .Bytes(9, {tensor.data<char>(), tensor.size_bytes()});
}

Proto AttributeProto(const Attribute& attribute) {
  Proto proto = Proto().Bytes(1, attribute.name);
  const Attribute::Value* value = &attribute.value;
  if (const auto* real = std::get_if<float>(value)) return proto.Int(20, 1).Float(2, *real);
  if (const auto* integer = std::get_if<int64_t>(value)) return proto.Int(20, 2).Int(3, *integer);
  if (const auto* text = std::get_if<std::string>(value)) return proto.Int(20, 3).Bytes(4, *text);
  if (const auto* tensor = std::get_if<Tensor>(value)) {
    return proto.Int(20, 4).Add(5, TensorProto("", *tensor));
  }
  if (const auto* reals = std::get_if<Attribute::Floats>(value)) {
    for (const float real : *reals) proto.Float(7, real);
    return proto.Int(20, 6);
  }
  if (const auto* texts = std::get_if<Attribute::Strings>(value)) {
    for (const std::string& text : *texts) proto.Bytes(9, text);
    return proto.Int(20, 8);
  }
  for (const int64_t integer : std::get<Attribute::Ints>(*value)) proto.Int(8, integer);
  return proto.Int(20, 7);
}

Proto NodeProto(std::string_view text, const Attributes& attributes) {
  const Signature signature(text);
  Proto proto;
  for (const std::string& name : signature.inputs) proto.Bytes(1, name);
  for (const std::string& name : signature.outputs) proto.Bytes(2, name);
  for (const Attribute& attribute : attributes) proto.Add(5, AttributeProto(attribute));
  return proto.Bytes(4, signature.op).Bytes(7, signature.domain);
}

OnnxGraph& OnnxGraph::Input(std::string_view name, const TensorType& type) {
  Proto tensor = Proto().Int(1, DataTypeNumber(type.dtype));
  Proto shape;
  for (const Dim& dim : type.dims.value_or(Dims())) {
    shape.Add(1, dim.is_named() ? Proto().Bytes(2, dim.name()) : Proto().Int(1, dim.size()));
  }
  if (type.dims) tensor.Add(2, shape);
  proto_.Add(11, Proto().Bytes(1, name).Add(2, Proto().Add(1, tensor)));
  return *this;
}

OnnxGraph& OnnxGraph::Formals(std::string_view names) {
  for (const std::string& name : SplitNames(names)) proto_.Add(11, Proto().Bytes(1, name));
  return *this;
}

OnnxGraph& OnnxGraph::Initializer(const Proto& tensor) {
  proto_.Add(5, tensor);
  return *this;
}

OnnxGraph& OnnxGraph::Node(const Proto& node) {
  proto_.Add(1, node);
  return *this;
}

OnnxGraph& OnnxGraph::If(std::string_view text, const OnnxGraph& then, const OnnxGraph& otherwise) {
  return Node(NodeProto(text)
                  .Add(5, then.AsAttribute("then_branch"))
                  .Add(5, otherwise.AsAttribute("else_branch")));
}

OnnxGraph& OnnxGraph::WithBody(std::string_view text, const OnnxGraph& body,
                               const Attributes& attributes) {
  return Node(NodeProto(text, attributes).Add(5, body.AsAttribute("body")));
}

OnnxGraph& OnnxGraph::Outputs(std::string_view names) {
  for (const std::string& name : SplitNames(names)) proto_.Add(12, Proto().Bytes(1, name));
  return *this;
}

Proto OnnxGraph::AsAttribute(std::string_view name) const {
  return Proto().Bytes(1, name).Int(20, 5).Add(6, proto_);
}

Proto OnnxGraph::Model(int opset) const {
  return Proto().Int(1, 10).Add(7, proto_).Add(8, OpsetProto(opset));
}

Proto FunctionProto(std::string_view signature, const std::vector<Proto>& nodes, int opset) {
  const Signature parts(signature);
  Proto proto = Proto().Bytes(1, parts.op).Bytes(10, parts.domain).Add(9, OpsetProto(opset));
  for (const std::string& name : parts.inputs) proto.Bytes(4, name);
  for (const std::string& name : parts.outputs) proto.Bytes(5, name);
  for (const Proto& node : nodes) proto.Add(7, node);
  return proto;
}

absl::StatusOr<Tensor> DecodeTensor(const Proto& tensor) {
  const Proto file = OnnxGraph().Initializer(tensor).Model();
  TROUPE_ASSIGN_OR_RETURN(const onnx::Model model,
                          onnx::ReadModel(SharedBytes{onnx::BytesOf(file.bytes)}, nullptr));
  TROUPE_RETURN_IF_ERROR(model.unsupported_tensor);
  return model.graph.initializers.front().tensor.Clone();
}

absl::StatusOr<Graph> LoadProto(const Proto& model, const LoadOptions& options) {
  KeepSeed("onnx", model.bytes);
  return LoadFromMemory(onnx::BytesOf(model.bytes), options);
}

absl::StatusOr<std::vector<Tensor>> RunProto(const Proto& model,
                                             const std::vector<Tensor>& inputs) {
  const absl::StatusOr<Graph> graph = LoadProto(model);
  if (!graph.ok()) return graph.status();
  absl::StatusOr<std::vector<Tensor>> interpreted = Interpret(*graph, inputs);
  const absl::StatusOr<std::vector<Tensor>> executed = Execute(*graph, inputs);
  CAPTURE(executed.status().ToString());
  REQUIRE(executed.ok() == interpreted.ok());
  for (size_t i = 0; executed.ok() && i < executed->size(); ++i) {
    CHECK_CLOSE((*executed)[i], (*interpreted)[i], 1e-5);
  }
  return interpreted;
}

absl::StatusOr<std::vector<Tensor>> Execute(const Graph& graph, const std::vector<Tensor>& inputs) {
  Engine engine({.threads = 2});
  TROUPE_ASSIGN_OR_RETURN(const Executor executor, engine.Prepare(graph));
  TROUPE_ASSIGN_OR_RETURN(const Outputs outputs, executor.Run(Inputs(absl::MakeConstSpan(inputs))));
  std::vector<Tensor> tensors(outputs.size());
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i] = outputs[i];
  return tensors;
}

}  // namespace troupe::test
