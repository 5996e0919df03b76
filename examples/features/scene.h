#ifndef TROUPE_EXAMPLES_FEATURES_SCENE_H_
#define TROUPE_EXAMPLES_FEATURES_SCENE_H_

#include "troupe/tensor.h"

namespace example {

// A skyline under a sun: something with edges and corners, for those who bring no picture.
absl::StatusOr<troupe::Tensor> GenerateScene(int width, int height);

}  // namespace example

#endif  // TROUPE_EXAMPLES_FEATURES_SCENE_H_
