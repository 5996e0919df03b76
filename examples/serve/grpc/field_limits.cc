#include "examples/serve/grpc/field_limits.h"

#include <cstdint>

#include "examples/serve/core/errors.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "inference.pb.h"

namespace example {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

constexpr int64_t kMaxFields = 1 << 16;
// In typed contents, each string is a field, and each packed list of numbers is one.
constexpr int64_t kMaxContentFields = 1 << 22;

struct FieldCounts {
  int64_t in_contents = 0;
  int64_t elsewhere = 0;
};

// Reads up to the stream's limit. No message of the protocol contains itself, so the recursion is
// shallow.
absl::Status CountFields(CodedInputStream& stream, const Descriptor& type, FieldCounts& counts) {
  const bool is_contents = &type == inference::TensorContents::descriptor();
  while (stream.BytesUntilLimit() > 0) {
    const uint32_t tag = stream.ReadTag();
    ++(is_contents ? counts.in_contents : counts.elsewhere);
    const Wire::WireType wire_type = Wire::GetTagWireType(tag);
    if (wire_type == Wire::WIRETYPE_LENGTH_DELIMITED) {
      int size = 0;
      if (!stream.ReadVarintSizeAsInt(&size) || size > stream.BytesUntilLimit())
        return MalformedRequest();
      const FieldDescriptor* const field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
      if (field != nullptr && field->message_type() != nullptr) {
        const CodedInputStream::Limit outer = stream.PushLimit(size);
        SERVE_RETURN_IF_ERROR(CountFields(stream, *field->message_type(), counts));
        stream.PopLimit(outer);
      } else if (!stream.Skip(size)) {
        return MalformedRequest();
      }
      // Each byte of a shape may be a dimension.
      if (field != nullptr && field->is_packable() && !is_contents) counts.elsewhere += size;
    } else if (wire_type == Wire::WIRETYPE_START_GROUP || !Wire::SkipField(&stream, tag)) {
      return MalformedRequest();  // The protocol has no groups, which would hide fields.
    }
    if (counts.elsewhere > kMaxFields) {
      return Invalid("the message has more than ", kMaxFields, " fields besides its elements");
    }
    if (counts.in_contents > kMaxContentFields) {
      return Invalid("the typed contents have more than ", kMaxContentFields,
                     " fields; send raw contents");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFieldLimits(grpc::ByteBuffer& request) {
  const auto size = static_cast<int>(request.Length());
  if (size <= kMaxFields) return absl::OkStatus();
  grpc::ProtoBufferReader reader(&request);
  CodedInputStream stream(&reader);
  stream.PushLimit(size);
  FieldCounts counts;
  return CountFields(stream, *inference::ModelInferRequest::descriptor(), counts);
}

absl::Status MalformedRequest() { return Invalid("the message is not a valid ModelInferRequest"); }

}  // namespace example
