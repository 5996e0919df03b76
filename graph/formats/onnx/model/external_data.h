// Tensors whose bytes lie in files beside the model's.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_MODEL_EXTERNAL_DATA_H_
#define TROUPE_GRAPH_FORMATS_ONNX_MODEL_EXTERNAL_DATA_H_

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "graph/formats/common/allowance.h"
#include "graph/formats/common/folder.h"
#include "graph/formats/common/shared_bytes.h"
#include "troupe/tensor.h"

namespace troupe::onnx {

class ExternalData {
 public:
  // A tensor's "location", "offset" and "length".
  using Entries = std::map<std::string, std::string, std::less<>>;

  // The reader is null for a model in memory, which can have no external data.
  explicit ExternalData(FolderReader read_beside) : read_beside_(std::move(read_beside)) {}

  absl::StatusOr<Tensor> Read(DType dtype, const Shape& shape, const Entries& entries);

  // What may be spent on copies of the data in the files read so far.
  Allowance& allowance() { return allowance_; }

 private:
  absl::StatusOr<Tensor> ReadFrom(const std::string& location, DType dtype, const Shape& shape,
                                  const Entries& entries);

  absl::StatusOr<ByteSource> Open(const std::string& name, const std::string& location);

  FolderReader read_beside_;
  std::map<std::string, ByteSource> open_files_;
  std::set<std::string> seen_files_;
  Allowance allowance_{0};  // Grows with each file that is seen. Tensors may overlap.
};

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_MODEL_EXTERNAL_DATA_H_
