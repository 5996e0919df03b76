#ifndef TROUPE_GRAPH_FORMATS_DETECTION_H_
#define TROUPE_GRAPH_FORMATS_DETECTION_H_

#include <vector>

#include "absl/status/statusor.h"
#include "troupe/builder.h"

namespace troupe {

// TFLite_Detection_PostProcess, the last step of an SSD detector. It takes box encodings [1,N,4+],
// scores [1,N,classes] (perhaps after a column for the background) and anchors [N,4]. It gives the
// best detections' corners, classes and scores, padded with zeros, and their number.
absl::StatusOr<std::vector<Value>> ExpandDetectionPostProcess(GraphBuilder& builder,
                                                              absl::Span<const Value> inputs,
                                                              const Attributes& attributes);

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_DETECTION_H_
