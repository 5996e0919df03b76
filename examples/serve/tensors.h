// Tensors as the protocol spells them.
#ifndef TROUPE_EXAMPLES_SERVE_TENSORS_H_
#define TROUPE_EXAMPLES_SERVE_TENSORS_H_

#include <string>

#include "absl/status/statusor.h"
#include "inference.pb.h"
#include "troupe/tensor.h"

namespace example {

// From `raw` or, if that is null, from the input's typed contents. Wherever the elements are laid
// out as Troupe needs them, the tensor borrows them from the message.
absl::StatusOr<troupe::Tensor> DecodeTensor(const inference::InputTensor& input,
                                            const std::string* raw);

// The raw contents, and their size.
std::string EncodeTensor(const troupe::Tensor& tensor);
size_t EncodedSize(const troupe::Tensor& tensor);

// The protocol cannot say that a rank is unknown, so such a tensor gets one free dimension.
inference::TensorMetadata Describe(const std::string& name, const troupe::TensorType& type);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_TENSORS_H_
