#ifndef TROUPE_GRAPH_FORMATS_TFLITE_MODEL_CUSTOM_OPTIONS_H_
#define TROUPE_GRAPH_FORMATS_TFLITE_MODEL_CUSTOM_OPTIONS_H_

#include "absl/status/statusor.h"
#include "graph/formats/tflite/model/model.h"
#include "troupe/attributes.h"

namespace troupe::tflite {

// A custom operator's options as OpRegistry promises them: whole under "options" and, if they are
// a FlexBuffers map, each number, string, blob and list of numbers or strings under its key.
absl::StatusOr<Attributes> CustomAttributes(Model& model, const schema::Operator& op);

}  // namespace troupe::tflite

#endif  // TROUPE_GRAPH_FORMATS_TFLITE_MODEL_CUSTOM_OPTIONS_H_
