#ifndef TROUPE_GRAPH_FORMATS_ONNX_MODEL_PARSE_MODEL_H_
#define TROUPE_GRAPH_FORMATS_ONNX_MODEL_PARSE_MODEL_H_

#include <cstddef>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/formats/common/byte_source.h"
#include "onnx/onnx_pb.h"

namespace troupe::onnx {

using RawData = absl::flat_hash_map<const ::ONNX_NAMESPACE::TensorProto*, ByteSource>;

absl::Status ParseMessage(absl::Span<const std::byte> bytes, google::protobuf::MessageLite& proto);

// ParseMessage, except that the raw data of the main graph's initializers, which is most of a file,
// is not read. The result says where it lies.
absl::StatusOr<RawData> ParseAroundRawData(const ByteSource& file,
                                           ::ONNX_NAMESPACE::ModelProto& model);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_MODEL_PARSE_MODEL_H_
