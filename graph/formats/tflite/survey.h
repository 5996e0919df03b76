#ifndef TROUPE_GRAPH_FORMATS_TFLITE_SURVEY_H_
#define TROUPE_GRAPH_FORMATS_TFLITE_SURVEY_H_

#include "absl/status/statusor.h"
#include "graph/formats/common/importer.h"
#include "graph/formats/tflite/model/model.h"

namespace troupe::tflite {

// Fills in `summary` from the entry subgraph and all that it calls, checks their tensor indices,
// and returns the entry's index. Something unsupported is not an error here; the summary lists it.
absl::StatusOr<int> Survey(Model& model, const LoadOptions& options, ModelSummary& summary);

}  // namespace troupe::tflite

#endif  // TROUPE_GRAPH_FORMATS_TFLITE_SURVEY_H_
