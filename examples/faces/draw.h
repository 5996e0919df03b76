#ifndef TROUPE_EXAMPLES_FACES_DRAW_H_
#define TROUPE_EXAMPLES_FACES_DRAW_H_

#include <vector>

#include "absl/status/statusor.h"
#include "examples/faces/face.h"
#include "troupe/tensor.h"

namespace example {

// A copy of the photo, with a dot on each point of a mesh and a ring around each iris.
absl::StatusOr<troupe::Tensor> Draw(const troupe::Tensor& photo, const std::vector<Face>& faces);

}  // namespace example

#endif  // TROUPE_EXAMPLES_FACES_DRAW_H_
