// Tensors whose bytes lie in files beside the model's.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_EXTERNAL_DATA_H_
#define TROUPE_GRAPH_FORMATS_ONNX_EXTERNAL_DATA_H_

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "graph/formats/shared_bytes.h"
#include "troupe/tensor.h"

namespace troupe::onnx {

// Maps each file once. A model may be a stranger's, so it can name only files in its own folder.
class ExternalData {
 public:
  // A tensor's "location", "offset" and "length".
  using Entries = std::map<std::string, std::string, std::less<>>;

  // The path is empty for a model in memory, which can have no external data.
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  absl::StatusOr<Tensor> Read(DType dtype, const Shape& shape, const Entries& entries);

 private:
  absl::StatusOr<Tensor> ReadFrom(const std::string& location, DType dtype, const Shape& shape,
                                  const Entries& entries);

  std::string model_path_;
  std::map<std::string, SharedBytes> files_;
};

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_EXTERNAL_DATA_H_
