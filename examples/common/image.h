// Pictures as uint8 tensors of [height, width, 3], and drawing on them.
#ifndef TROUPE_EXAMPLES_COMMON_IMAGE_H_
#define TROUPE_EXAMPLES_COMMON_IMAGE_H_

#include <array>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "troupe/tensor.h"

namespace example {

using Color = std::array<uint8_t, 3>;

// PNG, JPEG, BMP and the other formats of stb_image.
absl::StatusOr<troupe::Tensor> ReadImage(const std::string& path);
absl::Status WritePng(const troupe::Tensor& image, const std::string& path);

// Edges are inclusive, and may lie outside the image.
struct Rectangle {
  int left;
  int top;
  int right;
  int bottom;
};

void Fill(troupe::Tensor& image, Rectangle area, Color color);
void Outline(troupe::Tensor& image, Rectangle area, int thickness, Color color);

}  // namespace example

#endif  // TROUPE_EXAMPLES_COMMON_IMAGE_H_
