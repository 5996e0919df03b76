#include "graph/base/dtype.h"

#include <bit>
#include <cmath>

namespace troupe {

float ToFloat(Float16 value) {
  const uint32_t sign = static_cast<uint32_t>(value.bits & 0x8000) << 16;
  const uint32_t magnitude = value.bits & 0x7fff;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
  if (magnitude >= 0x0400) return std::bit_cast<float>(sign | ((magnitude << 13) + (112u << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(magnitude * 0x1p-24f));
}

float ToFloat(BFloat16 value) {
  return std::bit_cast<float>(static_cast<uint32_t>(value.bits) << 16);
}

Float16 ToFloat16(float value) {
  const float size = std::fabs(value);
  const auto bits = std::bit_cast<uint32_t>(size);
  uint32_t magnitude;
  if (std::isnan(value)) {
    magnitude = 0x7e00;
  } else if (size >= 65520.0f) {  // Halfway from the largest float16 to the next power of two.
    magnitude = 0x7c00;
  } else if (size < 0x1p-14f) {
    magnitude = static_cast<uint32_t>(std::nearbyint(size * 0x1p24f));
  } else {
    magnitude = (bits - (112u << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  }
  return {static_cast<uint16_t>(magnitude | (std::signbit(value) ? 0x8000 : 0))};
}

BFloat16 ToBFloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return {static_cast<uint16_t>(bits >> 16 | 0x40)};
  return {static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

std::vector<int64_t> ToInt64s(const Tensor& tensor) {
  std::vector<int64_t> values;
  const auto copy = [&]<class T>(T) {
    values.assign(tensor.data<T>(), tensor.data<T>() + tensor.size());
    return absl::OkStatus();
  };
  (tensor.dtype() == DType::kBool ? copy(uint8_t{}) : VisitInteger(tensor.dtype(), copy))
      .IgnoreError();
  return values;
}

}  // namespace troupe
