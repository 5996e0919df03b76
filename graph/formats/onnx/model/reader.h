// Converts protobuf's messages to the structs of model.h.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_MODEL_READER_H_
#define TROUPE_GRAPH_FORMATS_ONNX_MODEL_READER_H_

#include "absl/status/statusor.h"
#include "graph/formats/common/folder.h"
#include "graph/formats/onnx/model/model.h"

namespace troupe::onnx {

// If `file` is in memory, initializers may point into it. `read_beside` opens external data, and is
// null for a model that was not loaded from a file.
absl::StatusOr<Model> ReadModel(const ByteSource& file, const FolderReader& read_beside);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_MODEL_READER_H_
