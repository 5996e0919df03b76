#include "examples/faces/draw.h"

#include <cmath>
#include <numbers>

#include "examples/common/image.h"

namespace example {
namespace {

constexpr Color kMeshColor = {0, 255, 90};
constexpr Color kIrisColor = {255, 40, 40};

void Dot(troupe::Tensor& image, Point at, int size, Color color) {
  const auto left = static_cast<int>(std::lround(at.x - size / 2.0f));
  const auto top = static_cast<int>(std::lround(at.y - size / 2.0f));
  Fill(image, {left, top, left + size - 1, top + size - 1}, color);
}

void Ring(troupe::Tensor& image, const Iris& iris, int thickness) {
  constexpr int kDots = 90;
  for (int dot = 0; dot < kDots; ++dot) {
    const float angle = 2 * std::numbers::pi_v<float> * dot / kDots;
    Dot(image, iris.center + iris.radius * Point{std::cos(angle), std::sin(angle)}, thickness,
        kIrisColor);
  }
  Dot(image, iris.center, thickness, kIrisColor);
}

}  // namespace

absl::StatusOr<troupe::Tensor> Draw(const troupe::Tensor& photo, const std::vector<Face>& faces) {
  absl::StatusOr<troupe::Tensor> image = photo.Clone();
  if (!image.ok()) return image;
  for (const Face& face : faces) {
    const int pen =
        1 + static_cast<int>(Distance(face.irises[0].center, face.irises[1].center) / 70);
    for (const Point point : face.mesh) Dot(*image, point, pen, kMeshColor);
    for (const Iris& iris : face.irises) Ring(*image, iris, pen);
  }
  return image;
}

}  // namespace example
