// Lowerings from TFLite and NNAPI compute on the numbers that tensors stand for. These functions
// lead from there to the integers that are stored, and back.
#ifndef TROUPE_GRAPH_FORMATS_LOWERING_QUANTIZED_VALUES_H_
#define TROUPE_GRAPH_FORMATS_LOWERING_QUANTIZED_VALUES_H_

#include <string>

#include "absl/status/statusor.h"
#include "troupe/builder.h"

namespace troupe {

// A constant with the quantisation that `stated` has, if any.
Value AddConstant(GraphBuilder& builder, std::string name, Tensor elements, TensorType stated);

// `x` with the quantisation that `stated` has, if any. Plain integers count as stored ones.
// `ties` is as for Quantize.
absl::StatusOr<Value> Conform(GraphBuilder& builder, Value x, const TensorType& stated,
                              const char* ties = "even");

// The stored integers of a quantised tensor, or any other tensor as it is.
Value Stored(GraphBuilder& builder, Value x);
// The numbers that `x` stands for: dequantised if it is quantised.
Value Real(GraphBuilder& builder, Value x);

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_LOWERING_QUANTIZED_VALUES_H_
