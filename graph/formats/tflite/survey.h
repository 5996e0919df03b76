#ifndef TROUPE_GRAPH_FORMATS_TFLITE_SURVEY_H_
#define TROUPE_GRAPH_FORMATS_TFLITE_SURVEY_H_

#include "absl/status/status.h"
#include "graph/formats/importer.h"
#include "graph/formats/tflite/model.h"

namespace troupe::tflite {

// Fills in `summary` from the first subgraph and all that it calls, and checks their tensor
// indices. Something unsupported is not an error here; it is listed in the summary.
absl::Status Survey(Model& model, const OpRegistry& custom_ops, ModelSummary& summary);

}  // namespace troupe::tflite

#endif  // TROUPE_GRAPH_FORMATS_TFLITE_SURVEY_H_
