// From protobuf messages to the structs of model.h.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_READER_H_
#define TROUPE_GRAPH_FORMATS_ONNX_READER_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/formats/common/folder.h"
#include "graph/formats/onnx/model.h"

namespace troupe::onnx {

// Initializers point into `file`. `read_beside` finds external data; it is null for a model
// in memory.
absl::StatusOr<Model> ReadModel(const SharedBytes& file, const FolderReader& read_beside);

// A serialised TensorProto, as in the standard's test cases.
absl::StatusOr<Tensor> ReadTensor(absl::Span<const std::byte> bytes);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_READER_H_
