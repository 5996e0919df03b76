// Showing a part of a photo to a model, and finding the model's points in the photo again.
#ifndef TROUPE_EXAMPLES_FACES_CROP_H_
#define TROUPE_EXAMPLES_FACES_CROP_H_

#include <vector>

#include "absl/status/statusor.h"
#include "examples/faces/face.h"
#include "troupe/context.h"
#include "troupe/tensor.h"

namespace example {

// A square of the photo, at any angle.
struct Region {
  // Its rows run parallel to the line from `from` to `to`.
  static Region Along(Point from, Point to, Point center, float side);

  Region Mirrored() const { return {center, -1 * across, down}; }
  // From (0, 0) at its top left to (1, 1).
  Point At(Point p) const { return center + (p.x - 0.5f) * across + (p.y - 0.5f) * down; }

  Point center;
  Point across;  // Its top edge.
  Point down;    // Its left edge.
};

// The square picture that a model takes.
struct Lens {
  int side;
  float black;  // White is 1.
  // Beyond the photo it sees black, and otherwise the nearest edge.
  bool has_black_bars = false;

  // A stage: float32[1, side, side, 3], by linear interpolation.
  absl::StatusOr<troupe::Tensor> operator()(troupe::Context& context, const troupe::Tensor& photo,
                                            const Region& region) const;

  // The photo's points for `count` triples of x, y and depth in the picture of `region`.
  absl::StatusOr<std::vector<Point>> Project(const troupe::Tensor& triples, int count,
                                             const Region& region) const;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_FACES_CROP_H_
