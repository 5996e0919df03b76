// Classifying dtypes, converting halves, and dispatching from a DType to its C++ element type.
#ifndef TROUPE_GRAPH_BASE_DTYPE_H_
#define TROUPE_GRAPH_BASE_DTYPE_H_

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "graph/base/status.h"
#include "troupe/tensor.h"

namespace troupe {

constexpr bool IsInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUInt64; }
constexpr bool IsFloat(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }
constexpr bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
constexpr bool IsNumber(DType dtype) { return IsInteger(dtype) || IsFloat(dtype); }

// Conversions from float round to the nearest value, with ties to even.
float ToFloat(Float16 value);
float ToFloat(BFloat16 value);
Float16 ToFloat16(float value);
BFloat16 ToBFloat16(float value);

// The elements of an integer or bool tensor.
std::vector<int64_t> ToInt64s(const Tensor& tensor);

// Calls `visit(T{})`, which returns a Status, with the one of `T...` that is the element type of
// `dtype`. It is an error if none is. `visit` is compiled once for each listed type, so keep the
// list short.
template <class... T, class Visit>
absl::Status VisitAmong(DType dtype, Visit&& visit) {
  absl::Status status;
  const bool found = ((dtype == kDTypeOf<T> && (status = visit(T{}), true)) || ...);
  return found ? status : Unsupported("elements of type ", dtype, " are not supported");
}

template <class Visit>
absl::Status VisitInteger(DType dtype, Visit&& visit) {
  return VisitAmong<int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>(
      dtype, visit);
}

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_DTYPE_H_
