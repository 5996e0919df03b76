// Reading the outputs of BlazeFace, short range.
#ifndef TROUPE_EXAMPLES_FACES_DETECTIONS_H_
#define TROUPE_EXAMPLES_FACES_DETECTIONS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "examples/faces/crop.h"
#include "troupe/tensor.h"

namespace example {

inline constexpr Lens kDetectorLens = {.side = 128, .black = -1, .has_black_bars = true};

// A region around each face that the detector saw in `view`, turned so that the eyes are level. The
// surest comes first.
absl::StatusOr<std::vector<Region>> DecodeDetections(const troupe::Tensor& offsets,
                                                     const troupe::Tensor& logits,
                                                     const Region& view);

}  // namespace example

#endif  // TROUPE_EXAMPLES_FACES_DETECTIONS_H_
