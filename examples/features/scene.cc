#include "examples/features/scene.h"

#include <cmath>
#include <random>

#include "examples/common/image.h"

namespace example {

absl::StatusOr<troupe::Tensor> GenerateScene(int width, int height) {
  absl::StatusOr<troupe::Tensor> scene =
      troupe::Tensor::Zeros(troupe::DType::kUInt8, {height, width, 3});
  if (!scene.ok()) return scene;
  for (int y = 0; y < height; ++y) {
    const auto haze = static_cast<uint8_t>(120 + 100 * y / height);
    Fill(*scene, {0, y, width, y}, {haze, haze, 235});
  }
  const int radius = height / 9;
  for (int dy = -radius; dy <= radius; ++dy) {
    const auto dx = static_cast<int>(std::sqrt(radius * radius - dy * dy));
    Fill(*scene, {width / 5 - dx, height / 5 + dy, width / 5 + dx, height / 5 + dy},
         {255, 245, 200});
  }
  std::minstd_rand random(7);
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(random() % (high - low));
  };
  for (int left = 20; left < width - 100;) {
    const Rectangle house = {left, between(height / 3, 3 * height / 4),
                             left + 50 * between(2, 4) + 20, height};
    const auto shade = static_cast<uint8_t>(between(30, 80));
    Fill(*scene, house, {shade, shade, 90});
    for (int y = house.top + 25; y + 50 < height; y += 70) {
      for (int x = house.left + 20; x + 30 < house.right; x += 50) {
        if (between(0, 3) > 0) Fill(*scene, {x, y, x + 28, y + 36}, {250, 215, 120});
      }
    }
    left = house.right + between(15, 50);
  }
  return scene;
}

}  // namespace example
