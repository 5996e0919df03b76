#include "graph/formats/onnx/model/parse_model.h"

#include <algorithm>
#include <climits>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/wire_format_lite.h"
#include "graph/base/status.h"

namespace troupe::onnx {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

absl::Status CorruptModel() { return Invalid("the ONNX model is truncated or corrupt"); }

absl::Status CheckMessageSize(uint64_t bytes) {
  if (bytes <= INT_MAX) return absl::OkStatus();
  return Invalid("an ONNX file cannot be over 2 GiB; larger models keep their data outside it");
}

// Lets protobuf scan a message, without reading the fields that it skips.
class SourceStream final : public google::protobuf::io::CopyingInputStream {
 public:
  explicit SourceStream(const ByteSource& source) : source_(source) {}

  int Read(void* buffer, int size) override {
    const uint64_t offset = position_;
    const int count = Skip(size);
    status_.Update(
        source_.ReadInto(offset, {static_cast<std::byte*>(buffer), static_cast<size_t>(count)}));
    return status_.ok() ? count : -1;
  }

  int Skip(int count) override {
    const uint64_t skipped = std::min<uint64_t>(count, source_.size() - position_);
    position_ += skipped;
    return static_cast<int>(skipped);
  }

  // Why the scan could not go on.
  absl::Status Failure() const { return status_.ok() ? CorruptModel() : status_; }

 private:
  const ByteSource& source_;
  uint64_t position_ = 0;
  absl::Status status_;
};

absl::Status MergeFields(const ByteSource& message, uint64_t begin, uint64_t end,
                         MessageLite& proto) {
  if (begin == end) return absl::OkStatus();
  TROUPE_ASSIGN_OR_RETURN(const ByteSource fields, message.Slice(begin, end - begin));
  TROUPE_ASSIGN_OR_RETURN(const SharedBytes read, fields.Read());
  return ParseMessage(read.bytes, proto);
}

// Merges all fields into `proto` but the length-delimited ones of `number`, which go to `take`.
absl::Status MergeExcept(const ByteSource& message, MessageLite& proto, int number,
                         absl::FunctionRef<absl::Status(const ByteSource&)> take) {
  constexpr int kBufferBytes = 1024;
  const uint32_t wanted =
      WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
  SourceStream source(message);
  google::protobuf::io::CopyingInputStreamAdaptor buffered(&source, kBufferBytes);
  CodedInputStream stream(&buffered);
  const auto position = [&] { return static_cast<uint64_t>(stream.CurrentPosition()); };
  uint64_t merged = 0;
  for (uint64_t field = 0; field < message.size(); field = position()) {
    if (const uint32_t tag = stream.ReadTag(); tag != wanted) {
      if (!WireFormatLite::SkipField(&stream, tag)) return source.Failure();
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) return source.Failure();
    TROUPE_RETURN_IF_ERROR(MergeFields(message, merged, field, proto));
    merged = position();
    TROUPE_ASSIGN_OR_RETURN(const ByteSource contents, message.Slice(merged - size, size));
    TROUPE_RETURN_IF_ERROR(take(contents));
  }
  return MergeFields(message, merged, message.size(), proto);
}

}  // namespace

absl::Status ParseMessage(absl::Span<const std::byte> bytes, MessageLite& proto) {
  TROUPE_RETURN_IF_ERROR(CheckMessageSize(bytes.size()));
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
  const bool parsed = proto.MergePartialFromCodedStream(&stream) && stream.ConsumedEntireMessage();
  return parsed ? absl::OkStatus() : CorruptModel();
}

absl::StatusOr<RawData> ParseAroundRawData(const ByteSource& file,
                                           ::ONNX_NAMESPACE::ModelProto& model) {
  TROUPE_RETURN_IF_ERROR(CheckMessageSize(file.size()));
  RawData raw_data;
  const auto take_initializer = [&](const ByteSource& fields) {
    auto& tensor = *model.mutable_graph()->add_initializer();
    return MergeExcept(fields, tensor, tensor.kRawDataFieldNumber, [&](const ByteSource& data) {
      raw_data[&tensor] = data;
      return absl::OkStatus();
    });
  };
  const auto take_graph = [&](const ByteSource& fields) {
    auto& graph = *model.mutable_graph();
    return MergeExcept(fields, graph, graph.kInitializerFieldNumber, take_initializer);
  };
  TROUPE_RETURN_IF_ERROR(MergeExcept(file, model, model.kGraphFieldNumber, take_graph));
  return raw_data;
}

}  // namespace troupe::onnx
