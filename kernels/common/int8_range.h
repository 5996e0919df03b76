#ifndef TROUPE_KERNELS_COMMON_INT8_RANGE_H_
#define TROUPE_KERNELS_COMMON_INT8_RANGE_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace troupe {

// The uint8 scale and zero point that DynamicQuantize chooses for values from `least` to
// `greatest`. That range must include zero.
struct Int8Range {
  Int8Range(float least, float greatest, bool symmetric) {
    const float step = symmetric ? std::max(greatest, -least) / 127 : (greatest - least) / 255;
    if (step > 0) scale = step;
    const float zero = symmetric ? 128 : std::nearbyint(-least / scale);
    if (zero > 0) zero_point = static_cast<uint8_t>(std::min(zero, 255.0f));
  }

  float scale = 1;
  uint8_t zero_point = 0;
};

}  // namespace troupe

#endif  // TROUPE_KERNELS_COMMON_INT8_RANGE_H_
