#include "examples/faces/crop.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/strings/str_cat.h"

namespace example {
namespace {

using troupe::Tensor;

// Positions are in fixed point. The upper bits of the fraction give the weights for interpolating
// between two neighbouring pixels.
constexpr int kFractionBits = 16;
constexpr int kWeightBits = 6;
constexpr int64_t kOne = int64_t{1} << kFractionBits;
constexpr uint64_t kWholeWeight = 1 << kWeightBits;

int64_t ToFixed(float position) { return std::llround(position * kOne); }

// Spread packs a pixel's three channels into one integer, so that one multiplication weights all
// three. Each channel has room to be multiplied by two weights without overflowing into the next.
constexpr int kChannelBits = 8 + 2 * kWeightBits;
uint64_t Spread(const uint8_t* rgb) {
  return rgb[0] | uint64_t{rgb[1]} << kChannelBits | uint64_t{rgb[2]} << 2 * kChannelBits;
}

uint64_t Blend(uint64_t a, uint64_t b, int64_t position) {
  const uint64_t weight = (position >> (kFractionBits - kWeightBits)) & (kWholeWeight - 1);
  return a * kWholeWeight + (b - a) * weight;
}

void SampleRow(const Tensor& photo, Lens lens, Point first, Point step, float* out) {
  const auto* const pixels = photo.data<uint8_t>();
  const int64_t stride = 3 * photo.dim(1);
  const int64_t last_x = (photo.dim(1) - 1) * kOne;
  const int64_t last_y = (photo.dim(0) - 1) * kOne;
  const int64_t step_x = ToFixed(step.x);
  const int64_t step_y = ToFixed(step.y);
  const float scale = (1 - lens.black) / (255 * kWholeWeight * kWholeWeight);
  // A pixel's value belongs to its centre, hence the offset of half a pixel.
  int64_t wanted_x = ToFixed(first.x - 0.5f);
  int64_t wanted_y = ToFixed(first.y - 0.5f);
  for (int i = 0; i < lens.side; ++i, wanted_x += step_x, wanted_y += step_y) {
    const int64_t x = std::clamp<int64_t>(wanted_x, 0, last_x);
    const int64_t y = std::clamp<int64_t>(wanted_y, 0, last_y);
    const uint8_t* const top = pixels + (y >> kFractionBits) * stride + (x >> kFractionBits) * 3;
    const uint8_t* const bottom = y < last_y ? top + stride : top;
    const int right = x < last_x ? 3 : 0;
    uint64_t rgb = Blend(Blend(Spread(top), Spread(top + right), x),
                         Blend(Spread(bottom), Spread(bottom + right), x), y);
    if (lens.has_black_bars && std::abs(wanted_x - x) + std::abs(wanted_y - y) > kOne) rgb = 0;
    const auto channel = [&](int c) {
      return static_cast<int>(rgb >> c * kChannelBits & ((1 << kChannelBits) - 1));
    };
    *out++ = channel(0) * scale + lens.black;
    *out++ = channel(1) * scale + lens.black;
    *out++ = channel(2) * scale + lens.black;
  }
}

}  // namespace

Region Region::Along(Point from, Point to, Point center, float side) {
  const float angle = std::atan2(to.y - from.y, to.x - from.x);
  const Point across = side * Point{std::cos(angle), std::sin(angle)};
  return {center, across, {-across.y, across.x}};
}

absl::StatusOr<Tensor> Lens::operator()(troupe::Context& context, const Tensor& photo,
                                        const Region& region) const {
  if (photo.size() == 0) return absl::InvalidArgumentError("the photo is empty");
  absl::StatusOr<Tensor> picture = context.Allocate(troupe::DType::kFloat32, {1, side, side, 3});
  if (!picture.ok()) return picture;
  const float pixel = 1.0f / side;
  context.ParallelFor(side, /*item_ns=*/5.0 * side, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      SampleRow(photo, *this, region.At(pixel * Point{0.5f, row + 0.5f}), pixel * region.across,
                picture->mutable_data<float>() + row * side * 3);
    }
  });
  return picture;
}

absl::StatusOr<std::vector<Point>> Lens::Project(const Tensor& triples, int count,
                                                 const Region& region) const {
  const absl::Span<const float> values = triples.values<float>();
  if (std::ssize(values) != 3 * int64_t{count})
    return absl::InvalidArgumentError(absl::StrCat("the model does not give ", count, " points"));
  std::vector<Point> points(count);
  for (size_t i = 0; i < points.size(); ++i)
    points[i] = region.At(1.0f / side * Point{values[3 * i], values[3 * i + 1]});
  return points;
}

}  // namespace example
