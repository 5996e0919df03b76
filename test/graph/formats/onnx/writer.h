// Writes ONNX files for tests, straight in protobuf's wire format, so that they can also have
// fields that are newer than the installed libonnx.
#ifndef TROUPE_TEST_GRAPH_FORMATS_ONNX_WRITER_H_
#define TROUPE_TEST_GRAPH_FORMATS_ONNX_WRITER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "test/support/ops.h"
#include "troupe/load.h"

namespace troupe::test {

// A message under construction.
struct Proto {
  Proto& Int(int field, int64_t value);
  Proto& Float(int field, float value);
  Proto& Bytes(int field, std::string_view value);
  Proto& Add(int field, const Proto& message) { return Bytes(field, message.bytes); }

  std::string bytes;
};

// A TensorProto without its data, and one with it.
Proto TensorHeader(std::string_view name, DType dtype, const Shape& shape);
Proto TensorProto(std::string_view name, const Tensor& tensor);

Proto AttributeProto(const Attribute& attribute);

// `text` reads "y, z = domain.Op(a, , b)". The node is named after its first output.
Proto NodeProto(std::string_view text, const Attributes& attributes = {});

class OnnxGraph {
 public:
  OnnxGraph& Input(std::string_view name, const TensorType& type);
  OnnxGraph& Input(std::string_view name, Dims dims) {
    return Input(name, {DType::kFloat32, std::move(dims)});
  }
  // Adds inputs without types, as a subgraph has them. Lists of names are separated by commas.
  OnnxGraph& Formals(std::string_view names);
  OnnxGraph& Initializer(const Proto& tensor);
  OnnxGraph& Initializer(std::string_view name, const Tensor& tensor) {
    return Initializer(TensorProto(name, tensor));
  }
  OnnxGraph& Node(const Proto& node);
  OnnxGraph& Node(std::string_view text, const Attributes& attributes = {}) {
    return Node(NodeProto(text, attributes));
  }
  OnnxGraph& If(std::string_view text, const OnnxGraph& then, const OnnxGraph& otherwise);
  OnnxGraph& WithBody(std::string_view text, const OnnxGraph& body,
                      const Attributes& attributes = {});
  OnnxGraph& Outputs(std::string_view names);

  Proto& proto() { return proto_; }
  Proto AsAttribute(std::string_view name) const;
  Proto Model(int opset = 21) const;

 private:
  Proto proto_;
};

// `signature` reads as a node does.
Proto FunctionProto(std::string_view signature, const std::vector<Proto>& nodes, int opset = 21);

absl::StatusOr<Graph> LoadProto(const Proto& model, const LoadOptions& options = {});
// Decodes a TensorProto, as the importer does when it is a model's initializer.
absl::StatusOr<Tensor> DecodeTensor(const Proto& tensor);

// Loads it and runs it on the interpreter. The test fails unless the executor agrees.
absl::StatusOr<std::vector<Tensor>> RunProto(const Proto& model, const std::vector<Tensor>& inputs);

absl::StatusOr<std::vector<Tensor>> Execute(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace troupe::test

#endif  // TROUPE_TEST_GRAPH_FORMATS_ONNX_WRITER_H_
