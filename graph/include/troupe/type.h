// What is known about a tensor before a run. Everything here is a plain value.
#ifndef TROUPE_TYPE_H_
#define TROUPE_TYPE_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace troupe {

enum class DType : uint8_t {
  kUnknown,  // Only in types: a stage's output that nothing has declared.
  kBool,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kString,  // Elements are std::string objects.
};

// The elements of kFloat16 and kBFloat16 tensors.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// The DType whose elements are `T`.
template <class T>
inline constexpr DType kDTypeOf = DType::kUnknown;
template <>
inline constexpr DType kDTypeOf<bool> = DType::kBool;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;
template <>
inline constexpr DType kDTypeOf<uint8_t> = DType::kUInt8;
template <>
inline constexpr DType kDTypeOf<int16_t> = DType::kInt16;
template <>
inline constexpr DType kDTypeOf<uint16_t> = DType::kUInt16;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;
template <>
inline constexpr DType kDTypeOf<uint32_t> = DType::kUInt32;
template <>
inline constexpr DType kDTypeOf<int64_t> = DType::kInt64;
template <>
inline constexpr DType kDTypeOf<uint64_t> = DType::kUInt64;
template <>
inline constexpr DType kDTypeOf<Float16> = DType::kFloat16;
template <>
inline constexpr DType kDTypeOf<BFloat16> = DType::kBFloat16;
template <>
inline constexpr DType kDTypeOf<float> = DType::kFloat32;
template <>
inline constexpr DType kDTypeOf<double> = DType::kFloat64;
template <>
inline constexpr DType kDTypeOf<std::string> = DType::kString;

// Bytes per element.
size_t SizeOf(DType dtype);

// The sizes of an actual tensor, outermost first.
using Shape = absl::InlinedVector<int64_t, 6>;

// One dimension of a type: a constant, a name, or unknown. Within a run, all dimensions of one name
// have one size.
class Dim {
 public:
  Dim() = default;
  // A negative size means unknown.
  template <std::integral Size>
  Dim(Size size) : size_(std::cmp_less(size, 0) ? -1 : static_cast<int64_t>(size)) {}
  Dim(const char* name) : name_(name) {}
  Dim(std::string name) : name_(std::move(name)) {}

  bool is_constant() const { return size_ >= 0; }
  bool is_named() const { return !name_.empty(); }
  // -1 unless constant.
  int64_t size() const { return size_; }
  const std::string& name() const { return name_; }

  friend bool operator==(const Dim&, const Dim&) = default;

 private:
  int64_t size_ = -1;
  std::string name_;
};

using Dims = std::vector<Dim>;

// An integer `q` stands for `scale * (q - zero_point)`. There is one pair for the whole tensor, or
// one for each index along `axis`.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;

  friend bool operator==(const Quantization&, const Quantization&) = default;
};

struct TensorType {
  TensorType() = default;
  // Of unknown rank.
  explicit TensorType(DType dtype) : dtype(dtype) {}
  TensorType(DType dtype, Dims dims) : dtype(dtype), dims(std::move(dims)) {}

  // The shape, if every dimension is constant.
  std::optional<Shape> shape() const;

  friend bool operator==(const TensorType&, const TensorType&) = default;

  DType dtype = DType::kUnknown;
  std::optional<Dims> dims;  // None if even the rank is unknown.
  std::optional<Quantization> quantization;
};

std::string_view ToString(DType dtype);        // float32
std::string ToString(const Shape& shape);      // [1,224,3]
std::string ToString(const TensorType& type);  // float32[batch,?,3]

}  // namespace troupe

#endif  // TROUPE_TYPE_H_
