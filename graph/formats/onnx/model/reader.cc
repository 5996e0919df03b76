#include "graph/formats/onnx/model/reader.h"

#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/formats/common/allowance.h"
#include "graph/formats/onnx/model/external_data.h"
#include "graph/formats/onnx/model/parse_model.h"
#include "graph/formats/onnx/model/tensor_data.h"
#include "onnx/onnx_pb.h"

namespace troupe::onnx {
namespace {

namespace pb = ::ONNX_NAMESPACE;

// The contents of each length-delimited field `number` that the generated class does not know.
template <class Proto>
std::vector<std::string> UnknownFields(const Proto& proto, int number) {
  std::vector<std::string> contents;
  for (int i = 0; i < proto.unknown_fields().field_count(); ++i) {
    const auto& field = proto.unknown_fields().field(i);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED) {
      contents.emplace_back(field.length_delimited());
    }
  }
  return contents;
}

// Overloads and default attributes are newer than the oldest libonnx that we build with.
template <class Proto>
std::string OverloadOf(const Proto& proto) {
  if constexpr (requires { proto.overload(); }) {
    return proto.overload();
  } else {
    const auto fields = UnknownFields(proto, std::is_same_v<Proto, pb::NodeProto> ? 8 : 13);
    return fields.empty() ? "" : fields.back();
  }
}

template <class Proto>
absl::StatusOr<std::vector<pb::AttributeProto>> DefaultsOf(const Proto& function) {
  std::vector<pb::AttributeProto> defaults;
  if constexpr (requires { function.attribute_proto(); }) {
    defaults.assign(function.attribute_proto().begin(), function.attribute_proto().end());
  } else {
    for (const std::string& field : UnknownFields(function, 11)) {
      TROUPE_RETURN_IF_ERROR(ParseMessage(BytesOf(field), defaults.emplace_back()));
    }
  }
  return defaults;
}

bool IsDefaultDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string QualifiedName(const std::string& domain, const std::string& name) {
  return IsDefaultDomain(domain) ? name : Cat(domain, ".", name);
}

template <class Proto>
int64_t DefaultOpsetOf(const Proto& proto, int64_t fallback) {
  for (const pb::OperatorSetIdProto& opset : proto.opset_import()) {
    if (IsDefaultDomain(opset.domain())) return opset.version();
  }
  return fallback;
}

template <class Result, class Field>
Result CopyOf(const Field& field) {
  return Result(field.begin(), field.end());
}

absl::StatusOr<ValueType> ReadType(const pb::TypeProto& whole) {
  ValueType type = {.is_optional = whole.has_optional_type()};
  const pb::TypeProto* proto = type.is_optional ? &whole.optional_type().elem_type() : &whole;
  if (proto->has_sequence_type()) {
    type.is_sequence = true;
    proto = &proto->sequence_type().elem_type();
  } else if (proto->has_map_type()) {
    TROUPE_ASSIGN_OR_RETURN(type.keys, ToDType(proto->map_type().key_type()));
    proto = &proto->map_type().value_type();
  }
  if (!proto->has_tensor_type())
    return Unsupported("only tensors, and sequences, optionals and maps of them, are supported");
  const pb::TypeProto::Tensor& tensor = proto->tensor_type();
  type.narrow = FindNarrowType(tensor.elem_type());
  TROUPE_ASSIGN_OR_RETURN(type.tensor.dtype,
                          type.narrow ? type.narrow->wide : ToDType(tensor.elem_type()));
  if (tensor.has_shape()) type.tensor.dims.emplace();
  for (const auto& dim : tensor.shape().dim()) {
    type.tensor.dims->push_back(dim.has_dim_value() ? Dim(dim.dim_value()) : Dim(dim.dim_param()));
  }
  return type;
}

template <class Field>
absl::StatusOr<Tensor> FromTypedField(DType dtype, const Shape& shape, const Field& field) {
  return FromWideElements(dtype, shape, BytesOf(field), sizeof(*field.data()));
}

absl::StatusOr<Tensor> FromTypedFields(DType dtype, const Shape& shape,
                                       const pb::TensorProto& proto) {
  switch (dtype) {
    case DType::kString:
      TROUPE_RETURN_IF_ERROR(CheckedSize(dtype, shape).status());
      return Tensor::FromVector(shape, CopyOf<Attribute::Strings>(proto.string_data()));
    case DType::kFloat32:
      return FromTypedField(dtype, shape, proto.float_data());
    case DType::kFloat64:
      return FromTypedField(dtype, shape, proto.double_data());
    case DType::kInt64:
      return FromTypedField(dtype, shape, proto.int64_data());
    case DType::kUInt32:
    case DType::kUInt64:
      return FromTypedField(dtype, shape, proto.uint64_data());
    default:
      return FromTypedField(dtype, shape, proto.int32_data());
  }
}

// Old files list each graph's initializers among its inputs too.
void DropInitializedInputs(Body& body) {
  absl::flat_hash_set<std::string_view> constants;
  for (const Initializer& initializer : body.initializers) constants.insert(initializer.name);
  std::erase_if(body.inputs,
                [&](const BodyInput& input) { return constants.contains(input.name); });
}

// It moves the tensors' bytes out of the messages as it reads them, so that they are not held
// twice.
// Gives kInnerAxis to the nodes that should have it. Those that read one's result come after it.
void NoteInnerAxes(std::vector<ModelNode>& nodes) {
  absl::flat_hash_map<std::string_view, int64_t> axes;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto is_set = [&](std::string_view name) {
      const auto found = std::ranges::find(node->attributes, name, &NodeAttribute::name);
      const bool has_value = found != node->attributes.end() && found->value;
      const int64_t* number = has_value ? std::get_if<int64_t>(&*found->value) : nullptr;
      return number != nullptr && *number != 0;
    };
    const std::string& op = node->op;
    if (node->inputs.empty() || node->outputs.empty()) continue;
    if (op == "MatMul" || op == "Gemm") {
      if (node->inputs.size() > 1) axes[node->inputs[1]] = is_set("transB") ? 1 : 0;
    } else if (op == "Transpose" || (op == "Gather" && !is_set("axis"))) {
      axes[node->inputs[0]] = 1;
    } else if (op == "DequantizeLinear" && axes.contains(node->outputs[0])) {
      node->attributes.push_back({.name = kInnerAxis, .value = axes[node->outputs[0]]});
    }
  }
}

class ProtoReader {
 public:
  ProtoReader(const FolderReader& read_beside, uint64_t file_bytes)
      : external_data_(read_beside), allowance_(file_bytes) {}

  absl::StatusOr<Model> Read(const ByteSource& file) {
    pb::ModelProto proto;
    TROUPE_ASSIGN_OR_RETURN(raw_data_, ParseAroundRawData(file, proto));
    if (!proto.has_graph()) return Invalid("the ONNX model has no graph; it may be truncated");
    // The list of operator sets comes after the graph, so a file that is cut off between the two
    // still parses.
    if (proto.opset_import().empty() && proto.ir_version() >= 3) {
      return Invalid("the ONNX model imports no operator set; it may be truncated");
    }
    Model model;
    model.opset = DefaultOpsetOf(proto, proto.opset_import().empty() ? 1 : 0);
    TROUPE_ASSIGN_OR_RETURN(model.graph, Read(*proto.mutable_graph()));
    for (pb::FunctionProto& function : *proto.mutable_functions()) {
      const std::string name = QualifiedName(function.domain(), function.name());
      absl::StatusOr<Function> read = Read(function, model.opset);
      if (!read.ok()) return Annotate(read.status(), Cat("function '", name, "'"));
      model.functions[{name, OverloadOf(function)}] = *std::move(read);
    }
    model.unsupported_tensor = unsupported_tensor_;
    model.properties = {{"producer_name", proto.producer_name()},
                        {"domain", proto.domain()},
                        {"version", Cat(proto.model_version())},
                        {"description", proto.doc_string()},
                        {"graph_name", proto.graph().name()},
                        {"graph_description", proto.graph().doc_string()}};
    for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
    return model;
  }

 private:
  absl::StatusOr<Tensor> Decode(pb::TensorProto& proto) {
    TROUPE_ASSIGN_OR_RETURN(const DType dtype, ToDType(proto.data_type()));
    return DecodeAs(dtype, CopyOf<Shape>(proto.dims()), proto);
  }

  // Also takes narrow types, which it widens.
  absl::StatusOr<Tensor> DecodeAny(pb::TensorProto& proto) {
    const NarrowType* const narrow = FindNarrowType(proto.data_type());
    if (narrow == nullptr) return Decode(proto);
    const auto shape = CopyOf<Shape>(proto.dims());
    TROUPE_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(narrow->wide, shape));
    TROUPE_ASSIGN_OR_RETURN(const Tensor bytes,
                            DecodeAs(DType::kUInt8, {(size * narrow->bits + 7) / 8}, proto));
    const bool is_external = proto.data_location() == pb::TensorProto::EXTERNAL;
    Allowance& allowance = is_external ? external_data_.allowance() : allowance_;
    TROUPE_RETURN_IF_ERROR(allowance.Spend(size * SizeOf(narrow->wide)));
    return FromNarrowCodes(*narrow, shape, bytes);
  }

  absl::StatusOr<Tensor> DecodeAs(DType dtype, const Shape& shape, pb::TensorProto& proto) {
    if (proto.has_segment()) return Unsupported("segmented tensors are not supported");
    if (proto.data_location() == pb::TensorProto::EXTERNAL) {
      ExternalData::Entries entries;
      for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
      return external_data_.Read(dtype, shape, entries);
    }
    if (const auto raw = raw_data_.find(&proto); raw != raw_data_.end()) {
      return FromRawBytes(dtype, shape, raw->second, allowance_);
    }
    if (!proto.has_raw_data()) {
      absl::StatusOr<Tensor> tensor = FromTypedFields(dtype, shape, proto);
      google::protobuf::RepeatedField<float>().Swap(proto.mutable_float_data());  // Frees it.
      return tensor;
    }
    const auto raw = std::make_shared<const std::string>(std::move(*proto.mutable_raw_data()));
    return FromRawBytes(dtype, shape, SharedBytes{BytesOf(*raw), raw}, allowance_);
  }

  absl::StatusOr<Tensor> Decode(pb::SparseTensorProto& proto) {
    TROUPE_ASSIGN_OR_RETURN(const Tensor values, Decode(*proto.mutable_values()));
    TROUPE_ASSIGN_OR_RETURN(const Tensor indices, Decode(*proto.mutable_indices()));
    const auto shape = CopyOf<Shape>(proto.dims());
    TROUPE_ASSIGN_OR_RETURN(const int64_t size, CheckedSize(values.dtype(), shape));
    TROUPE_RETURN_IF_ERROR(allowance_.Spend(size * SizeOf(values.dtype())));
    return FromSparse(shape, values, indices);
  }

  // Adds the tensor's name to an error. An unsupported type is not yet an error here; see
  // Model::unsupported_tensor.
  absl::StatusOr<Tensor> Named(const std::string& name, absl::StatusOr<Tensor> tensor) {
    if (tensor.ok()) return tensor;
    const absl::Status status = Annotate(tensor.status(), Cat("tensor '", name, "'"));
    if (!absl::IsUnimplemented(status)) return status;
    unsupported_tensor_.Update(status);
    return Tensor();
  }

  absl::StatusOr<NodeAttribute> Read(pb::AttributeProto& proto) {
    NodeAttribute attribute{.name = proto.name(), .reference = proto.ref_attr_name()};
    // Old writers give no type, so it is taken from the field that is present. Proto3 writers leave
    // out a field whose value is zero, so a stated type comes first.
    const auto is = [&](int type, bool present) {
      return proto.has_type() ? proto.type() == type : present;
    };
    using Kind = pb::AttributeProto;
    if (!attribute.reference.empty()) return attribute;
    if (is(Kind::INT, proto.has_i())) {
      attribute.value = int64_t{proto.i()};
    } else if (is(Kind::FLOAT, proto.has_f())) {
      attribute.value = proto.f();
    } else if (is(Kind::STRING, proto.has_s())) {
      attribute.value = proto.s();
    } else if (is(Kind::INTS, !proto.ints().empty())) {
      attribute.value = CopyOf<Attribute::Ints>(proto.ints());
    } else if (is(Kind::FLOATS, !proto.floats().empty())) {
      attribute.value = CopyOf<Attribute::Floats>(proto.floats());
    } else if (is(Kind::STRINGS, !proto.strings().empty())) {
      attribute.value = CopyOf<Attribute::Strings>(proto.strings());
    } else if (is(Kind::TENSOR, proto.has_t())) {
      TROUPE_ASSIGN_OR_RETURN(attribute.value, Named(proto.name(), DecodeAny(*proto.mutable_t())));
      attribute.narrow = FindNarrowType(proto.t().data_type());
    } else if (is(Kind::TYPE_PROTO, proto.has_tp())) {
      if (const absl::StatusOr<ValueType> type = ReadType(proto.tp()); type.ok())
        attribute.type = *type;
    } else if (is(Kind::SPARSE_TENSOR, proto.has_sparse_tensor())) {
      TROUPE_ASSIGN_OR_RETURN(attribute.value,
                              Named(proto.name(), Decode(*proto.mutable_sparse_tensor())));
    } else if (is(Kind::GRAPH, proto.has_g())) {
      // The parser has bounded the depth of this recursion.
      TROUPE_ASSIGN_OR_RETURN(Body body, Read(*proto.mutable_g()));
      attribute.body = std::make_shared<const Body>(std::move(body));
    }
    return attribute;
  }

  absl::Status ReadNodes(google::protobuf::RepeatedPtrField<pb::NodeProto>& protos, Body& body) {
    body.nodes.reserve(protos.size());
    for (pb::NodeProto& proto : protos) {
      ModelNode& node = body.nodes.emplace_back();
      node.op = QualifiedName(proto.domain(), proto.op_type());
      node.overload = OverloadOf(proto);
      node.name = proto.name().empty() && !proto.output().empty() ? proto.output(0) : proto.name();
      node.inputs = CopyOf<Attribute::Strings>(proto.input());
      node.outputs = CopyOf<Attribute::Strings>(proto.output());
      for (pb::AttributeProto& attribute : *proto.mutable_attribute()) {
        absl::StatusOr<NodeAttribute> read = Read(attribute);
        if (!read.ok()) return Annotate(read.status(), node.Describe());
        node.attributes.push_back(*std::move(read));
      }
    }
    return ResolveOrder(body);
  }

  // The types that a graph states for its outputs and its other tensors are often wrong, and
  // inference has no need of them.
  absl::StatusOr<Body> Read(pb::GraphProto& proto) {
    Body body;
    for (const pb::ValueInfoProto& input : proto.input()) {
      body.inputs.push_back({input.name(), ReadType(input.type())});
    }
    for (const pb::ValueInfoProto& output : proto.output()) body.outputs.push_back(output.name());
    for (pb::TensorProto& dense : *proto.mutable_initializer()) {
      TROUPE_ASSIGN_OR_RETURN(Tensor tensor, Named(dense.name(), DecodeAny(dense)));
      body.initializers.push_back(
          {dense.name(), std::move(tensor), FindNarrowType(dense.data_type())});
    }
    for (pb::SparseTensorProto& sparse : *proto.mutable_sparse_initializer()) {
      const std::string name = sparse.values().name();
      TROUPE_ASSIGN_OR_RETURN(Tensor tensor, Named(name, Decode(sparse)));
      body.initializers.push_back({name, std::move(tensor)});
    }
    DropInitializedInputs(body);
    TROUPE_RETURN_IF_ERROR(ReadNodes(*proto.mutable_node(), body));
    NoteInnerAxes(body.nodes);
    return body;
  }

  absl::StatusOr<Function> Read(pb::FunctionProto& proto, int64_t model_opset) {
    Function function{.opset = DefaultOpsetOf(proto, model_opset),
                      .parameters = CopyOf<Attribute::Strings>(proto.attribute())};
    for (const std::string& name : proto.input())
      function.body.inputs.push_back({name, ValueType()});
    function.body.outputs = CopyOf<Attribute::Strings>(proto.output());
    TROUPE_ASSIGN_OR_RETURN(std::vector<pb::AttributeProto> defaults, DefaultsOf(proto));
    for (pb::AttributeProto& fallback : defaults) {
      TROUPE_ASSIGN_OR_RETURN(function.defaults.emplace_back(), Read(fallback));
      function.parameters.push_back(fallback.name());
    }
    TROUPE_RETURN_IF_ERROR(ReadNodes(*proto.mutable_node(), function.body));
    return function;
  }

  RawData raw_data_;
  ExternalData external_data_;
  Allowance allowance_;
  absl::Status unsupported_tensor_;
};

}  // namespace

absl::StatusOr<Model> ReadModel(const ByteSource& file, const FolderReader& read_beside) {
  return ProtoReader(read_beside, file.size()).Read(file);
}

}  // namespace troupe::onnx
