// What is found in a photo. All coordinates are the photo's, in pixels from its top left corner.
#ifndef TROUPE_EXAMPLES_FACES_FACE_H_
#define TROUPE_EXAMPLES_FACES_FACE_H_

#include <array>
#include <cmath>
#include <vector>

namespace example {

struct Point {
  float x = 0;
  float y = 0;

  friend Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
  friend Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
  friend Point operator*(float factor, Point a) { return {factor * a.x, factor * a.y}; }
};

inline float Distance(Point a, Point b) { return std::hypot(a.x - b.x, a.y - b.y); }

struct Iris {
  Point center;
  float radius;
};

struct Face {
  float presence;  // The mesh model's confidence that this is a face.
  std::vector<Point> mesh;
  std::array<Iris, 2> irises;  // Left and right, as the viewer sees an upright face.
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_FACES_FACE_H_
