// From protobuf messages to the structs of model.h.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_READER_H_
#define TROUPE_GRAPH_FORMATS_ONNX_READER_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/formats/onnx/model.h"

namespace troupe::onnx {

// The result does not refer to `bytes`. `path` is that of the model's file, beside which external
// data is found; it is empty for a model in memory.
absl::StatusOr<Model> ReadModel(absl::Span<const std::byte> bytes, const std::string& path);

// A serialised TensorProto, as in the standard's test cases.
absl::StatusOr<Tensor> ReadTensor(absl::Span<const std::byte> bytes);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_READER_H_
