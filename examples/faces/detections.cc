#include "examples/faces/detections.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace example {
namespace {

// For each anchor the model gives a box's centre and size, and six key points, the eyes first.
constexpr int kAnchors = 896;
constexpr int kValuesPerAnchor = 16;
struct AnchorGrid {
  int cells;  // On a side.
  int per_cell;
};
constexpr AnchorGrid kGrids[] = {{16, 2}, {8, 6}};

constexpr float kMaxOverlap = 0.3f;
constexpr float kFaceToRegion = 1.5f;

// Its coordinates are fractions of the side of the view that the detector saw.
struct Detection {
  float score;
  Point center;
  Point size;
  Point left_eye;
  Point right_eye;
};

// The detections whose probability is over one half.
std::vector<Detection> Candidates(const float* offsets, const float* logits) {
  std::vector<Detection> candidates;
  for (const auto [cells, per_cell] : kGrids) {
    for (int i = 0; i < cells * cells * per_cell; ++i, ++logits, offsets += kValuesPerAnchor) {
      if (!(*logits > 0)) continue;
      const int row = i / per_cell / cells;
      const int column = i / per_cell % cells;
      const Point anchor = 1.0f / cells * Point{column + 0.5f, row + 0.5f};
      const auto pair = [&](int at) {
        return 1.0f / kDetectorLens.side * Point{offsets[at], offsets[at + 1]};
      };
      candidates.push_back({1 / (1 + std::exp(-*logits)), anchor + pair(0), pair(2),
                            anchor + pair(4), anchor + pair(6)});
    }
  }
  return candidates;
}

// Intersection over union.
float Overlap(const Detection& a, const Detection& b) {
  const auto shared = [&](float Point::*axis) {
    const float gap = std::abs(a.center.*axis - b.center.*axis);
    const float reach = (a.size.*axis + b.size.*axis) / 2;
    return std::max(0.0f, std::min({a.size.*axis, b.size.*axis, reach - gap}));
  };
  const float both = shared(&Point::x) * shared(&Point::y);
  return both / (a.size.x * a.size.y + b.size.x * b.size.y - both);
}

// Makes `sum` the mean of both, weighted by score.
void Absorb(Detection& sum, const Detection& other) {
  sum.score += other.score;
  for (Point Detection::*part :
       {&Detection::center, &Detection::size, &Detection::left_eye, &Detection::right_eye}) {
    sum.*part = sum.*part + other.score / sum.score * (other.*part - sum.*part);
  }
}

// Several anchors detect each face, so detections that overlap are averaged into one.
std::vector<Detection> Merged(std::vector<Detection> candidates) {
  std::ranges::stable_sort(candidates, std::greater(), &Detection::score);
  std::vector<Detection> faces;
  for (const Detection& candidate : candidates) {
    const auto same = std::ranges::find_if(
        faces, [&](const Detection& face) { return Overlap(face, candidate) > kMaxOverlap; });
    if (same == faces.end()) {
      faces.push_back(candidate);
    } else {
      Absorb(*same, candidate);
    }
  }
  return faces;
}

}  // namespace

absl::StatusOr<std::vector<Region>> DecodeDetections(const troupe::Tensor& offsets,
                                                     const troupe::Tensor& logits,
                                                     const Region& view) {
  if (offsets.values<float>().size() != size_t{kAnchors} * kValuesPerAnchor ||
      logits.values<float>().size() != kAnchors) {
    return absl::InvalidArgumentError("these are not the outputs of the short-range face detector");
  }
  std::vector<Region> regions;
  for (const Detection& face : Merged(Candidates(offsets.data<float>(), logits.data<float>()))) {
    const float side = std::max(face.size.x, face.size.y) * Distance({}, view.across);
    regions.push_back(Region::Along(view.At(face.left_eye), view.At(face.right_eye),
                                    view.At(face.center), kFaceToRegion * side));
  }
  return regions;
}

}  // namespace example
