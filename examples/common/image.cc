#include "examples/common/image.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "stb_image.h"
#include "stb_image_write.h"

namespace example {

absl::StatusOr<troupe::Tensor> ReadImage(const std::string& path) {
  int width = 0;
  int height = 0;
  uint8_t* const pixels = stbi_load(path.c_str(), &width, &height, nullptr, 3);
  if (pixels == nullptr)
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": cannot read the image: ", stbi_failure_reason()));
  return troupe::Tensor::Wrap({height, width, 3}, pixels,
                              std::shared_ptr<void>(pixels, stbi_image_free));
}

absl::Status WritePng(const troupe::Tensor& image, const std::string& path) {
  const auto height = static_cast<int>(image.dim(0));
  const auto width = static_cast<int>(image.dim(1));
  if (stbi_write_png(path.c_str(), width, height, 3, image.data(), 3 * width) != 0)
    return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(path, ": cannot write the image"));
}

void Fill(troupe::Tensor& image, Rectangle area, Color color) {
  auto* const pixels = image.mutable_data<uint8_t>();
  for (int64_t y = std::max(area.top, 0); y <= area.bottom && y < image.dim(0); ++y) {
    for (int64_t x = std::max(area.left, 0); x <= area.right && x < image.dim(1); ++x) {
      std::ranges::copy(color, pixels + 3 * (y * image.dim(1) + x));
    }
  }
}

void Outline(troupe::Tensor& image, Rectangle area, int thickness, Color color) {
  const auto [left, top, right, bottom] = area;
  Fill(image, {left, top, right, top + thickness - 1}, color);
  Fill(image, {left, bottom - thickness + 1, right, bottom}, color);
  Fill(image, {left, top, left + thickness - 1, bottom}, color);
  Fill(image, {right - thickness + 1, top, right, bottom}, color);
}

}  // namespace example
