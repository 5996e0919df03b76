#include "graph/formats/tflite/ignored_scales.h"

#include <algorithm>

#include "graph/formats/lowering/quantized_values.h"

namespace troupe::tflite {
namespace {

using schema::Code;

// To the other operators an int32 or int64 tensor is plain numbers, or a bias whose units follow
// from the input and the weights.
bool ReadsScalesOfWideIntegers(Code code) {
  return code == Code::QUANTIZE || code == Code::DEQUANTIZE || code == Code::RNN ||
         code == Code::UNIDIRECTIONAL_SEQUENCE_LSTM || code == Code::UNIDIRECTIONAL_SEQUENCE_RNN;
}

bool HasOneScale(const TensorType& type) {
  return type.quantization && type.quantization->scales.size() == 1;
}

}  // namespace

bool CopiesStoredIntegers(Code code) {
  constexpr Code kCopiers[] = {Code::AVERAGE_POOL_2D, Code::BROADCAST_TO,
                               Code::DEPTH_TO_SPACE,  Code::DYNAMIC_UPDATE_SLICE,
                               Code::GATHER,          Code::GATHER_ND,
                               Code::MAXIMUM,         Code::MAX_POOL_2D,
                               Code::MINIMUM,         Code::PAD,
                               Code::PADV2,           Code::RESHAPE,
                               Code::RESIZE_BILINEAR, Code::RESIZE_NEAREST_NEIGHBOR,
                               Code::REVERSE_V2,      Code::SELECT,
                               Code::SELECT_V2,       Code::SLICE,
                               Code::SPACE_TO_DEPTH,  Code::SPLIT,
                               Code::SPLIT_V,         Code::SQUEEZE,
                               Code::STRIDED_SLICE,   Code::TILE,
                               Code::TOPK_V2,         Code::TRANSPOSE};
  return std::ranges::count(kCopiers, code) != 0;
}

Value AsOperatorReads(GraphBuilder& builder, Code code, Value x, const TensorType& output) {
  const TensorType type = builder.TypeOf(x);
  if (!type.quantization) return x;
  if (type.dtype == DType::kInt32 || type.dtype == DType::kInt64) {
    return ReadsScalesOfWideIntegers(code) ? x : Stored(builder, x);
  }
  if (!CopiesStoredIntegers(code) || type.dtype != output.dtype || !HasOneScale(type) ||
      !HasOneScale(output) || type.quantization == output.quantization) {
    return x;
  }
  // An output whose scale is invalid is refused later, by its name.
  return Conform(builder, Stored(builder, x), output).value_or(x);
}

}  // namespace troupe::tflite
