#include "examples/serve/grpc/messages.h"

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "examples/serve/core/errors.h"
#include "examples/serve/core/tensors.h"
#include "examples/serve/core/text.h"
#include "examples/serve/grpc/field_limits.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/impl/codegen/proto_utils.h"

namespace example {
namespace {

using google::protobuf::RepeatedField;
using google::protobuf::RepeatedPtrField;
using troupe::DType;
using troupe::Tensor;
using Slices = std::vector<grpc::Slice>;

template <class T>
Tensor Borrowed(const RepeatedField<T>& values) {
  return Tensor::Wrap({values.size()}, values.data());
}

template <class T, class Wide>
absl::StatusOr<Tensor> Narrowed(const RepeatedField<Wide>& values) {
  for (const Wide value : values) SERVE_RETURN_IF_ERROR(CheckRange<T>(value));
  return Tensor::FromVector(std::vector<T>(values.begin(), values.end()));
}

absl::StatusOr<Tensor> TypedElements(DType dtype, const inference::TensorContents& contents) {
  switch (dtype) {
    case DType::kBool:
      return Borrowed(contents.bool_contents());
    case DType::kInt8:
      return Narrowed<int8_t>(contents.int_contents());
    case DType::kUInt8:
      return Narrowed<uint8_t>(contents.uint_contents());
    case DType::kInt16:
      return Narrowed<int16_t>(contents.int_contents());
    case DType::kUInt16:
      return Narrowed<uint16_t>(contents.uint_contents());
    case DType::kInt32:
      return Borrowed(contents.int_contents());
    case DType::kUInt32:
      return Borrowed(contents.uint_contents());
    case DType::kInt64:
      return Borrowed(contents.int64_contents());
    case DType::kUInt64:
      return Borrowed(contents.uint64_contents());
    case DType::kFloat32:
      return Borrowed(contents.fp32_contents());
    case DType::kFloat64:
      return Borrowed(contents.fp64_contents());
    case DType::kString:
      return Tensor::FromVector(std::vector<std::string>(contents.bytes_contents().begin(),
                                                         contents.bytes_contents().end()));
    default:
      return Invalid("its datatype needs raw contents");
  }
}

Parameters::Value ValueOf(const inference::ParameterValue& value) {
  switch (value.choice_case()) {
    case inference::ParameterValue::kBoolParam:
      return value.bool_param();
    case inference::ParameterValue::kInt64Param:
      return value.int64_param();
    case inference::ParameterValue::kStringParam:
      return value.string_param();
    case inference::ParameterValue::kDoubleParam:
      return value.double_param();
    case inference::ParameterValue::kUint64Param:
      if (std::in_range<int64_t>(value.uint64_param()))
        return static_cast<int64_t>(value.uint64_param());
      return value.uint64_param();
    default:
      return {};
  }
}

Parameters ParametersOf(const RepeatedPtrField<inference::Parameter>& entries) {
  Parameters parameters;
  for (const inference::Parameter& entry : entries)
    parameters.Set(entry.key(), ValueOf(entry.value()));
  return parameters;
}

// A response that says which request it answers, and has no outputs yet.
inference::ModelInferResponse BlankResponse(const inference::ModelInferRequest& request) {
  inference::ModelInferResponse response;
  response.set_model_name(request.model_name());
  response.set_model_version(kModelVersion);
  response.set_id(request.id());
  return response;
}

// What precedes the `size` bytes of a field that holds bytes or a message.
grpc::Slice FieldStart(int field, size_t size) {
  using google::protobuf::io::CodedOutputStream;
  constexpr int kLengthDelimited = 2;
  uint8_t bytes[16];
  uint8_t* const length = CodedOutputStream::WriteTagToArray(field << 3 | kLengthDelimited, bytes);
  return {bytes,
          static_cast<size_t>(CodedOutputStream::WriteVarint64ToArray(size, length) - bytes)};
}

// A message's fields may come in any order, so the raw contents simply follow all the others.
Slices Serialized(inference::ModelInferResponse response, const Reply& reply) {
  Slices slices(1);
  for (const auto& [name, tensor] : reply.outputs) {
    inference::TensorMetadata& output = *response.add_outputs();
    output.set_name(AsUtf8(name));
    output.set_datatype(std::string(DatatypeOf(tensor.dtype())));
    output.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());

    auto raw = std::make_unique<Tensor>(RawContents(tensor));
    const size_t size = raw->size_bytes();
    slices.push_back(
        FieldStart(inference::ModelInferResponse::kRawOutputContentsFieldNumber, size));
    if (size == 0) continue;
    void* const data = raw->mutable_data();
    slices.emplace_back(
        data, size, [](void* sent) { delete static_cast<Tensor*>(sent); }, raw.release());
  }
  slices[0] = grpc::Slice(response.SerializeAsString());
  return slices;
}

}  // namespace

absl::StatusOr<InferRequest> ReadRequest(grpc::ByteBuffer& bytes,
                                         inference::ModelInferRequest& message) {
  SERVE_RETURN_IF_ERROR(CheckFieldLimits(bytes));
  if (!grpc::SerializationTraits<inference::ModelInferRequest>::Deserialize(&bytes, &message)
           .ok()) {
    message.Clear();
    return MalformedRequest();
  }
  const int raw_count = message.raw_input_contents_size();
  if (raw_count != 0 && raw_count != message.inputs_size()) {
    return Invalid(raw_count, " raw contents do not match ", message.inputs_size(), " inputs");
  }
  InferRequest request = {.model = message.model_name(),
                          .version = message.model_version(),
                          .id_bytes = message.id().size(),
                          .parameters = ParametersOf(message.parameters())};
  for (int i = 0; i < message.inputs_size(); ++i) {
    const inference::InputTensor& input = message.inputs(i);
    absl::StatusOr<NamedTensor> tensor = DecodeInput(
        {input.name(), input.datatype(), troupe::Shape(input.shape().begin(), input.shape().end()),
         ParametersOf(input.parameters())},
        [&](DType dtype) -> absl::StatusOr<Tensor> {
          if (raw_count == 0) return TypedElements(dtype, input.contents());
          if (input.contents().ByteSizeLong() > 0)
            return Invalid("it has both raw and typed contents");
          return RawElements(dtype, message.raw_input_contents(i));
        });
    if (!tensor.ok()) return tensor.status();
    request.inputs.push_back(*std::move(tensor));
  }
  for (const inference::RequestedOutput& output : message.outputs()) {
    request.outputs.push_back({output.name(), ParametersOf(output.parameters())});
  }
  return request;
}

absl::Status WriteResponse(const inference::ModelInferRequest& request,
                           const absl::StatusOr<Reply>& reply, grpc::ByteBuffer& bytes) {
  if (!reply.ok()) return reply.status();
  return CatchingBadAlloc([&] {
    const Slices slices = Serialized(BlankResponse(request), *reply);
    bytes = grpc::ByteBuffer(slices.data(), slices.size());
    return absl::OkStatus();
  });
}

grpc::ByteBuffer StreamResponse(const inference::ModelInferRequest& request,
                                const absl::StatusOr<Reply>& reply) {
  inference::ModelStreamInferResponse message;
  inference::ModelInferResponse& response = *message.mutable_infer_response();
  response = BlankResponse(request);
  // The last response always has outputs or an error, so a client that sets
  // triton_enable_empty_final_response needs no empty one after it.
  inference::Parameter& final_flag = *response.add_parameters();
  final_flag.set_key("triton_final_response");
  final_flag.mutable_value()->set_bool_param(EndsRequest(reply));

  absl::StatusOr<Slices> slices = CatchingBadAlloc([&]() -> absl::StatusOr<Slices> {
    if (!reply.ok()) return reply.status();
    return Serialized(response, *reply);
  });
  if (slices.ok()) {
    size_t size = 0;
    for (const grpc::Slice& slice : *slices) size += slice.size();
    slices->insert(
        slices->begin(),
        FieldStart(inference::ModelStreamInferResponse::kInferResponseFieldNumber, size));
    return {slices->data(), slices->size()};
  }
  // An empty message would mean success.
  const absl::Status& error = slices.status();
  message.set_error_message(error.message().empty() ? error.ToString() : MessageOf(error));
  const grpc::Slice whole(message.SerializeAsString());
  return {&whole, 1};
}

}  // namespace example
