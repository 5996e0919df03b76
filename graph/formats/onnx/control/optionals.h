// An optional is its value, or a placeholder, and a bool that says which.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_CONTROL_OPTIONALS_H_
#define TROUPE_GRAPH_FORMATS_ONNX_CONTROL_OPTIONALS_H_

#include "graph/formats/onnx/lowering/datum.h"

namespace troupe::onnx {

// What an optional holds. A run in which it is empty fails. Anything else is returned as it is.
Datum ElementOf(Emitter& e, Datum optional);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_CONTROL_OPTIONALS_H_
