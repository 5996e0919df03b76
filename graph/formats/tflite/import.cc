#include "graph/formats/importer.h"
#include "graph/status.h"

namespace troupe {

absl::StatusOr<Graph> ImportTflite(const ModelFile&, const LoadOptions&, ModelSummary&) {
  return Unsupported("TFLite models are not supported");
}

}  // namespace troupe
