#include "troupe/type.h"

#include <iterator>

#include "graph/base/status.h"

namespace troupe {
namespace {

struct DTypeFacts {
  std::string_view name;
  size_t size;
};

// In the order of DType.
constexpr DTypeFacts kDTypeFacts[] = {
    {"unknown", 0}, {"bool", 1},    {"int8", 1},
    {"uint8", 1},   {"int16", 2},   {"uint16", 2},
    {"int32", 4},   {"uint32", 4},  {"int64", 8},
    {"uint64", 8},  {"float16", 2}, {"bfloat16", 2},
    {"float32", 4}, {"float64", 8}, {"string", sizeof(std::string)},
};

const DTypeFacts& FactsOf(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return kDTypeFacts[index < std::size(kDTypeFacts) ? index : 0];
}

}  // namespace

size_t SizeOf(DType dtype) { return FactsOf(dtype).size; }

std::optional<Shape> TensorType::shape() const {
  if (!dims) return std::nullopt;
  Shape shape;
  for (const Dim& dim : *dims) {
    if (!dim.is_constant()) return std::nullopt;
    shape.push_back(dim.size());
  }
  return shape;
}

std::string_view ToString(DType dtype) { return FactsOf(dtype).name; }

std::string ToString(const Shape& shape) { return Cat(shape); }

std::string ToString(const TensorType& type) {
  std::string text = type.dims ? Cat(type.dtype, *type.dims) : Cat(type.dtype, "[...]");
  if (!type.quantization) return text;
  const auto& [scales, zero_points, axis] = *type.quantization;
  if (scales.size() == 1 && zero_points.size() == 1) {
    return Cat(text, " (scale ", scales[0], ", zero point ", zero_points[0], ")");
  }
  return Cat(text, " (", scales.size(), " scales along axis ", axis, ")");
}

}  // namespace troupe
