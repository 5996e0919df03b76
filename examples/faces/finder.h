// MediaPipe's face detector, face mesh and iris models, and the C++ between them, as one graph.
#ifndef TROUPE_EXAMPLES_FACES_FINDER_H_
#define TROUPE_EXAMPLES_FACES_FINDER_H_

#include <string>

#include "absl/status/statusor.h"
#include "troupe/graph.h"

namespace example {

// Paths. docs/examples.md says where the files are published.
struct FaceModels {
  static absl::StatusOr<FaceModels> InFolder(const std::string& folder);

  std::string detector;
  std::string mesh;
  std::string iris;
};

// From "photo", uint8[height, width, 3], to "faces", a std::vector<Face>.
absl::StatusOr<troupe::Graph> LoadFaceFinder(const FaceModels& models);

}  // namespace example

#endif  // TROUPE_EXAMPLES_FACES_FINDER_H_
