#include "examples/faces/finder.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "examples/faces/crop.h"
#include "examples/faces/detections.h"
#include "examples/faces/face.h"
#include "troupe/builder.h"
#include "troupe/load.h"

namespace example {
namespace {

using troupe::Graph;
using troupe::GraphBuilder;
using troupe::Tensor;
using troupe::Value;
using troupe::Values;

constexpr Lens kMeshLens = {.side = 192, .black = 0};
constexpr int kMeshPoints = 468;
constexpr float kMinPresence = 0.5f;

constexpr Lens kIrisLens = {.side = 64, .black = 0};
constexpr int kIrisPoints = 5;  // The centre, and then two pairs of opposite points on the rim.
constexpr float kEyeToRegion = 2.3f;

struct Eye {
  // A stage: the region that the iris model should see.
  Region operator()(const std::vector<Point>& mesh) const {
    const Point from = mesh[left_corner];
    const Point to = mesh[right_corner];
    const Region region =
        Region::Along(from, to, 0.5f * (from + to), kEyeToRegion * Distance(from, to));
    return is_mirrored ? region.Mirrored() : region;
  }

  const char* name;
  int left_corner;
  int right_corner;
  bool is_mirrored;  // The iris model was trained on one eye, so the other is mirrored.
};
constexpr Eye kLeftEye = {"left_eye", 33, 133, false};
constexpr Eye kRightEye = {"right_eye", 362, 263, true};

Region WholeOf(const Tensor& photo) {
  const Point size = {static_cast<float>(photo.dim(1)), static_cast<float>(photo.dim(0))};
  return Region::Along({0, 0}, {1, 0}, 0.5f * size, std::max(size.x, size.y));
}

absl::StatusOr<std::vector<Point>> DecodeMesh(const Tensor& triples, const Region& region) {
  return kMeshLens.Project(triples, kMeshPoints, region);
}

absl::StatusOr<Iris> DecodeIris(const Tensor& triples, const Region& region) {
  const absl::StatusOr<std::vector<Point>> points = kIrisLens.Project(triples, kIrisPoints, region);
  if (!points.ok()) return points.status();
  const std::vector<Point>& p = *points;
  return Iris{p[0], (Distance(p[1], p[3]) + Distance(p[2], p[4])) / 4};
}

absl::StatusOr<Face> Assemble(const Tensor& logit, const std::vector<Point>& mesh, Iris left,
                              Iris right) {
  if (logit.values<float>().size() != 1)
    return absl::InvalidArgumentError("the mesh model does not give one score");
  return Face{1 / (1 + std::exp(-*logit.data<float>())), mesh, {left, right}};
}

// Drops the detections in which the mesh model, which has had a closer look than the detector,
// finds no face.
std::vector<Face> Confirm(std::vector<Face> faces) {
  std::erase_if(faces, [](const Face& face) { return !(face.presence >= kMinPresence); });
  return faces;
}

Value Detect(GraphBuilder& b, const Graph& detector, Value photo) {
  const Value view = b.Stage("view", WholeOf, photo);
  const Values found =
      b.Call(detector, {b.Stage("shrink", kDetectorLens, photo, view)}, "detector");
  return b.Stage("regions", DecodeDetections, found[0], found[1], view);
}

Value FindIris(GraphBuilder& b, const Graph& model, const Eye& eye, Value photo, Value mesh) {
  const std::string name = eye.name;
  const Value region = b.Stage(name + "_region", eye, mesh);
  const Values found = b.Call(model, {b.Stage(name + "_crop", kIrisLens, photo, region)}, name);
  return b.Stage(name + "_iris", DecodeIris, found[1], region);
}

absl::StatusOr<Graph> Build(const Graph& detector, const Graph& mesher, const Graph& iris) {
  GraphBuilder b;
  const Value photo = b.Input("photo", troupe::DType::kUInt8, {"height", "width", 3});
  // All faces, and both eyes of each, run in parallel, and read the one photo.
  const auto examine = [&](Value region) -> Value {
    const Values found = b.Call(mesher, {b.Stage("crop", kMeshLens, photo, region)}, "mesher");
    const Value mesh = b.Stage("mesh", DecodeMesh, found[0], region);
    const Value left = FindIris(b, iris, kLeftEye, photo, mesh);
    const Value right = FindIris(b, iris, kRightEye, photo, mesh);
    return b.Stage("assemble", Assemble, found[1], mesh, left, right);
  };
  const Value faces = b.Map<std::vector<Region>, std::vector<Face>>(Detect(b, detector, photo),
                                                                    examine, {.name = "face"});
  b.Output("faces", b.Stage("confirm", Confirm, faces));
  return b.Finish();
}

}  // namespace

absl::StatusOr<FaceModels> FaceModels::InFolder(const std::string& folder) {
  FaceModels models;
  for (const auto& [path, pattern] : {std::pair(&models.detector, "face_detect*_short*.tflite"),
                                      std::pair(&models.mesh, "face_landmark.tflite"),
                                      std::pair(&models.iris, "iris_landmark.tflite")}) {
    std::error_code error;
    for (const auto& file : std::filesystem::directory_iterator(folder, error)) {
      if (fnmatch(pattern, file.path().filename().c_str(), 0) == 0) *path = file.path();
    }
    if (path->empty())
      return absl::NotFoundError(absl::StrCat(folder, " is not a folder with ", pattern));
  }
  return models;
}

absl::StatusOr<Graph> LoadFaceFinder(const FaceModels& models) {
  const absl::StatusOr<Graph> graphs[] = {troupe::Load(models.detector), troupe::Load(models.mesh),
                                          troupe::Load(models.iris)};
  for (const absl::StatusOr<Graph>& graph : graphs) {
    if (!graph.ok()) return graph.status();
  }
  return Build(*graphs[0], *graphs[1], *graphs[2]);
}

}  // namespace example
