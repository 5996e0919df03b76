// An ONNX model as plain structs, so that only the reader has to include protobuf's headers.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_MODEL_MODEL_H_
#define TROUPE_GRAPH_FORMATS_ONNX_MODEL_MODEL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/formats/onnx/model/narrow_types.h"
#include "troupe/attributes.h"
#include "troupe/tensor.h"

namespace troupe::onnx {

struct Body;

// A type as the file states it.
struct ValueType {
  TensorType tensor;  // For a sequence that of its items, and for a map that of its values.
  const NarrowType* narrow = nullptr;
  bool is_sequence = false;
  bool is_optional = false;
  DType keys = DType::kUnknown;  // Known only for a map.
};

// An attribute has a value, a type, a body or a reference. If it has none of them, it is of a kind
// that no supported operator takes.
struct NodeAttribute {
  std::string name;
  std::optional<Attribute::Value> value;
  const NarrowType* narrow = nullptr;  // If the value is a tensor that was widened.
  std::optional<ValueType> type;
  std::shared_ptr<const Body> body;
  std::string reference;  // To an attribute of the enclosing function.
};

// The reader gives this attribute to a DequantizeLinear whose result is a dense layer's weights or
// a table. It is the axis that the layer sums over, or that lies within a row.
inline constexpr char kInnerAxis[] = "inner_axis";

struct ModelNode {
  // "node 'fc1' (Gemm)", for errors.
  std::string Describe() const;

  // "domain.op_type", or just the type in the default domain.
  std::string op;
  std::string overload;
  std::string name;
  // An empty name leaves an input or output out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<NodeAttribute> attributes;
};

struct BodyInput {
  std::string name;
  absl::StatusOr<ValueType> type;  // Only the main graph's inputs need one.
};

struct Initializer {
  std::string name;
  Tensor tensor;
  const NarrowType* narrow = nullptr;  // If the tensor was widened.
};

// The main graph, a branch, a loop's body or a function's.
struct Body {
  std::vector<BodyInput> inputs;
  std::vector<Initializer> initializers;
  std::vector<ModelNode> nodes;
  std::vector<std::string> outputs;
  // The names that it, or a body nested in it, reads from enclosing bodies.
  std::vector<std::string> captures;
};

struct Function {
  Body body;
  int64_t opset = 0;
  std::vector<std::string> parameters;
  std::vector<NodeAttribute> defaults;
};

struct Model {
  const Function* FindFunction(const ModelNode& call) const;

  Body graph;
  // The opset of the default domain, or zero if the model does not import it.
  int64_t opset = 0;
  // By ModelNode::op and ModelNode::overload.
  std::map<std::tuple<std::string, std::string>, Function, std::less<>> functions;
  // An error if some tensor has a type that Troupe lacks; that tensor is then empty. It is reported
  // only after the operators have been checked, because a list of unsupported operators is the more
  // useful message.
  absl::Status unsupported_tensor;
  // As in ModelSummary.
  std::map<std::string, std::string> properties;
  std::map<std::string, std::string> metadata;
};

// The tensors that a node takes, and those that its subgraphs capture.
std::vector<std::string_view> NamesRead(const ModelNode& node);

// Puts the nodes in dependency order, which graph editing tools do not always keep, and finds the
// captures. Nested bodies must have been through this already.
absl::Status ResolveOrder(Body& body);

// The element type with this number in TensorProto.DataType. Narrow types are refused.
absl::StatusOr<DType> ToDType(int64_t data_type);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_MODEL_MODEL_H_
