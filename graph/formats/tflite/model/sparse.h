#ifndef TROUPE_GRAPH_FORMATS_TFLITE_MODEL_SPARSE_H_
#define TROUPE_GRAPH_FORMATS_TFLITE_MODEL_SPARSE_H_

#include "absl/status/statusor.h"
#include "graph/formats/tflite/model/model.h"
#include "troupe/tensor.h"

namespace troupe::tflite {

// The tensor whose stored elements are `data`, and whose others are zero. No size in `shape` is 0.
absl::StatusOr<Tensor> Densify(const schema::Sparsity& sparsity, const SharedBytes& data,
                               DType dtype, const Shape& shape);

}  // namespace troupe::tflite

#endif  // TROUPE_GRAPH_FORMATS_TFLITE_MODEL_SPARSE_H_
