// Products of 8-bit integers, for the other families of rules that have them.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_QUANTIZED_INTEGER_PRODUCTS_H_
#define TROUPE_GRAPH_FORMATS_ONNX_QUANTIZED_INTEGER_PRODUCTS_H_

#include "absl/types/span.h"
#include "graph/formats/lowering/emitter.h"

namespace troupe::onnx {

// The product of MatMulInteger's four `operands`, as floats: times both scales, plus the bias if
// there is one. The passes fuse all that into one layer.
Value ScaledProduct(Emitter& e, absl::Span<const Value> operands, Value a_scale, Value b_scale,
                    Value bias);

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_QUANTIZED_INTEGER_PRODUCTS_H_
