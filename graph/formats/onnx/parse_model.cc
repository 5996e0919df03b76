#include "graph/formats/onnx/parse_model.h"

#include <climits>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "graph/base/status.h"

namespace troupe::onnx {
namespace {

using WireBytes = absl::Span<const std::byte>;
using google::protobuf::MessageLite;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

CodedInputStream StreamOver(WireBytes bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()),
                          static_cast<int>(bytes.size()));
}

bool MergeFields(WireBytes bytes, MessageLite& proto) {
  CodedInputStream stream = StreamOver(bytes);
  return proto.MergePartialFromCodedStream(&stream) && stream.ConsumedEntireMessage();
}

// Merges all fields into `proto` but the length-delimited ones of `number`, which go to `take`.
bool MergeExcept(WireBytes bytes, MessageLite& proto, int number,
                 absl::FunctionRef<bool(WireBytes)> take) {
  const uint32_t wanted =
      WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
  CodedInputStream stream = StreamOver(bytes);
  const auto position = [&] { return static_cast<size_t>(stream.CurrentPosition()); };
  size_t merged = 0;
  for (size_t field = 0; field < bytes.size(); field = position()) {
    if (const uint32_t tag = stream.ReadTag(); tag != wanted) {
      if (!WireFormatLite::SkipField(&stream, tag)) return false;
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size) ||
        !MergeFields(bytes.subspan(merged, field - merged), proto) ||
        !take(bytes.subspan(position() - size, size))) {
      return false;
    }
    merged = position();
  }
  return MergeFields(bytes.subspan(merged), proto);
}

absl::Status CheckedParse(WireBytes bytes, absl::FunctionRef<bool()> parse) {
  if (bytes.size() > INT_MAX) {
    return Invalid("an ONNX file cannot be over 2 GiB; larger models keep their data outside it");
  }
  return parse() ? absl::OkStatus() : Invalid("the ONNX model is truncated or corrupt");
}

}  // namespace

absl::Status ParseMessage(WireBytes bytes, MessageLite& proto) {
  return CheckedParse(bytes, [&] { return MergeFields(bytes, proto); });
}

absl::StatusOr<RawData> ParseAroundRawData(WireBytes bytes, ::ONNX_NAMESPACE::ModelProto& model) {
  RawData raw_data;
  const auto take_initializer = [&](WireBytes fields) {
    auto& tensor = *model.mutable_graph()->add_initializer();
    return MergeExcept(fields, tensor, tensor.kRawDataFieldNumber, [&](WireBytes data) {
      raw_data[&tensor] = data;
      return true;
    });
  };
  const auto take_graph = [&](WireBytes fields) {
    auto& graph = *model.mutable_graph();
    return MergeExcept(fields, graph, graph.kInitializerFieldNumber, take_initializer);
  };
  TROUPE_RETURN_IF_ERROR(CheckedParse(
      bytes, [&] { return MergeExcept(bytes, model, model.kGraphFieldNumber, take_graph); }));
  return raw_data;
}

}  // namespace troupe::onnx
