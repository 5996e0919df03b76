// Crops a part of a photo as a model's input, and maps the points that the model finds back into
// the photo.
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
  // The point in the photo for `p`, which goes from (0, 0) at the region's top left to (1, 1) at
  // its bottom right.
  Point At(Point p) const { return center + (p.x - 0.5f) * across + (p.y - 0.5f) * down; }

  Point center;
  Point across;  // Its top edge.
  Point down;    // Its left edge.
};

// Describes the square picture that a model takes, and makes it from a region of a photo.
struct Lens {
  int side;
  float black;  // The value of a black pixel. White is always 1.
  // If set, whatever lies outside the photo is black. Otherwise it repeats the nearest edge pixel.
  bool has_black_bars = false;

  // As a stage, it samples the region into float32[1, side, side, 3] by linear interpolation.
  absl::StatusOr<troupe::Tensor> operator()(troupe::Context& context, const troupe::Tensor& photo,
                                            const Region& region) const;

  // The photo's points for `count` triples of x, y and depth in the picture of `region`.
  absl::StatusOr<std::vector<Point>> Project(const troupe::Tensor& triples, int count,
                                             const Region& region) const;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_FACES_CROP_H_
