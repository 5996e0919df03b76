// Tensors whose bytes lie in files beside the model's.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_EXTERNAL_DATA_H_
#define TROUPE_GRAPH_FORMATS_ONNX_EXTERNAL_DATA_H_

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "graph/formats/common/allowance.h"
#include "graph/formats/common/folder.h"
#include "graph/formats/common/shared_bytes.h"
#include "troupe/tensor.h"

namespace troupe::onnx {

// Reads each file once.
class ExternalData {
 public:
  // A tensor's "location", "offset" and "length".
  using Entries = std::map<std::string, std::string, std::less<>>;

  // The reader is null for a model in memory, which can have no external data.
  explicit ExternalData(FolderReader read_beside) : read_beside_(std::move(read_beside)) {}

  absl::StatusOr<Tensor> Read(DType dtype, const Shape& shape, const Entries& entries);

 private:
  absl::StatusOr<Tensor> ReadFrom(const std::string& location, DType dtype, const Shape& shape,
                                  const Entries& entries);

  FolderReader read_beside_;
  std::map<std::string, SharedBytes> files_;
  Allowance copies_{0};  // Tensors may overlap, and those that are not aligned are copied.
};

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_EXTERNAL_DATA_H_
