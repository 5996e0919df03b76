// Converts rows between floats and integers, for kernels that compute in float on quantised
// tensors.
#ifndef TROUPE_KERNELS_SIMD_INT8_QUANTIZATION_H_
#define TROUPE_KERNELS_SIMD_INT8_QUANTIZATION_H_

#include <cstdint>

#include "kernels/common/isa.h"
#include "troupe/type.h"

namespace troupe::simd {

// A value is stored as round(value / scale) + zero, and read as (stored - zero) * scale.
struct RowConversion {
  float scale = 1;
  int32_t zero = 0;
  bool ties_away = false;
};

struct RowConverters {
  // Null unless `dtype` is int8, uint8 or int16.
  static const RowConverters* For(Isa isa, DType dtype);

  void (*quantize)(const float* from, int64_t count, const RowConversion& conversion, void* to);
  void (*dequantize)(const void* from, int64_t count, const RowConversion& conversion, float* to);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_QUANTIZATION_H_
