#ifndef TROUPE_GRAPH_FORMATS_ONNX_RULES_EINSUM_H_
#define TROUPE_GRAPH_FORMATS_ONNX_RULES_EINSUM_H_

#include "graph/formats/onnx/lowering.h"

namespace troupe::onnx {

// As transposes, sums and matrix products, taking the operands from left to right.
Lowered LowerEinsum(Lowering& n);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_RULES_EINSUM_H_
