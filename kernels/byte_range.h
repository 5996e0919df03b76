#ifndef TROUPE_KERNELS_BYTE_RANGE_H_
#define TROUPE_KERNELS_BYTE_RANGE_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace troupe {

// The uint8 quantisation that DynamicQuantize chooses for values from `least` to `greatest`.
struct ByteRange {
  ByteRange(float least, float greatest) {
    least = std::min(least, 0.0f);
    const float step = (std::max(greatest, 0.0f) - least) / 255;
    if (step > 0) scale = step;
    const float zero = std::nearbyint(-least / scale);
    if (zero > 0) zero_point = static_cast<uint8_t>(std::min(zero, 255.0f));
  }

  float scale = 1;
  uint8_t zero_point = 0;
};

}  // namespace troupe

#endif  // TROUPE_KERNELS_BYTE_RANGE_H_
