#ifndef TROUPE_EXAMPLES_SERVE_CORE_CLASSIFICATION_H_
#define TROUPE_EXAMPLES_SERVE_CORE_CLASSIFICATION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "troupe/tensor.h"

namespace example {

// Triton's classification extension: the `count` highest scores along the last axis, or all if
// there are fewer, as strings "SCORE:INDEX". NaN is the lowest, and ties go to the lower index.
absl::StatusOr<troupe::Tensor> Classify(const troupe::Tensor& scores, int64_t count);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_CLASSIFICATION_H_
