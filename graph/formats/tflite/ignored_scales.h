// A file may state scales that TFLite's kernels never read. The model then means what those kernels
// compute, so the scales are removed or replaced before the operator is lowered.
#ifndef TROUPE_GRAPH_FORMATS_TFLITE_IGNORED_SCALES_H_
#define TROUPE_GRAPH_FORMATS_TFLITE_IGNORED_SCALES_H_

#include "graph/formats/tflite/model/model.h"
#include "troupe/builder.h"

namespace troupe::tflite {

// Whether the operator carries stored integers over to its outputs, whatever scales those have.
bool CopiesStoredIntegers(schema::Code code);

// The operand `x` as the operator reads it. `output` is the stated type of its first output.
Value AsOperatorReads(GraphBuilder& builder, schema::Code code, Value x, const TensorType& output);

}  // namespace troupe::tflite

#endif  // TROUPE_GRAPH_FORMATS_TFLITE_IGNORED_SCALES_H_
