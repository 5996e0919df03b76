// Boxes the faces in a photo: C++ stages and a TFLite model as one graph.
//
//   faces MODEL PHOTO [OUTPUT.png]
//
// MODEL is MediaPipe's BlazeFace, face_detection_short_range.tflite; docs/examples.md says where it
// is published.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string>
#include <tuple>
#include <vector>

#include "examples/common/image.h"
#include "examples/common/or_exit.h"
#include "troupe/builder.h"
#include "troupe/engine.h"
#include "troupe/load.h"

namespace example {
namespace {

using troupe::Tensor;

// Facts of the model: its input's side, and for each anchor a box and six key points.
constexpr int kSide = 128;
constexpr int kValuesPerAnchor = 16;
struct AnchorGrid {
  int stride;
  int per_cell;
};
constexpr AnchorGrid kGrids[] = {{8, 2}, {16, 6}};
constexpr int kAnchors = 896;

constexpr float kMinScore = 0.5f;
constexpr float kMaxOverlap = 0.3f;

// Where the model's square lies in the photo.
struct Frame {
  float left;
  float top;
  float scale;  // Photo pixels for each of the model's.
};

struct Face {
  float score;
  float x;  // The centre.
  float y;
  float width;
  float height;
};

// Fits the photo into the model's square, with black bars. Each pixel is the mean of those that it
// covers.
absl::StatusOr<std::tuple<Tensor, Frame>> Resize(troupe::Context& context, const Tensor& photo) {
  const int64_t height = photo.dim(0);
  const int64_t width = photo.dim(1);
  const auto longer = static_cast<float>(std::max(width, height));
  const Frame frame = {(width - longer) / 2, (height - longer) / 2, longer / kSide};
  absl::StatusOr<Tensor> square = context.Allocate(troupe::DType::kFloat32, {1, kSide, kSide, 3});
  if (!square.ok()) return square.status();

  const auto covered = [&](float origin, int64_t pixel) {
    const auto first = static_cast<int64_t>(std::floor(origin + pixel * frame.scale));
    return std::pair(
        first,
        std::max(first + 1, static_cast<int64_t>(std::floor(origin + (pixel + 1) * frame.scale))));
  };
  context.ParallelFor(
      kSide * kSide, /*item_ns=*/10 + 3 * frame.scale * frame.scale,
      [&](int64_t begin, int64_t end) {
        for (int64_t pixel = begin; pixel < end; ++pixel) {
          const auto [top, bottom] = covered(frame.top, pixel / kSide);
          const auto [left, right] = covered(frame.left, pixel % kSide);
          float sums[3] = {};
          for (int64_t y = std::max<int64_t>(top, 0); y < std::min(bottom, height); ++y) {
            for (int64_t x = std::max<int64_t>(left, 0); x < std::min(right, width); ++x) {
              for (int c = 0; c < 3; ++c) sums[c] += photo.data<uint8_t>()[(y * width + x) * 3 + c];
            }
          }
          for (int c = 0; c < 3; ++c)
            square->mutable_data<float>()[pixel * 3 + c] =
                sums[c] / ((bottom - top) * (right - left)) / 127.5f - 1;
        }
      });
  return std::tuple(*std::move(square), frame);
}

// Intersection over union.
float Overlap(const Face& a, const Face& b) {
  const auto shared = [](float center, float size, float other_center, float other_size) {
    return std::max(0.0f, std::min({size, other_size,
                                    (size + other_size) / 2 - std::abs(center - other_center)}));
  };
  const float both = shared(a.x, a.width, b.x, b.width) * shared(a.y, a.height, b.y, b.height);
  return both / (a.width * a.height + b.width * b.height - both);
}

absl::StatusOr<std::vector<Face>> Decode(const Tensor& offsets, const Tensor& logits, Frame frame) {
  if (offsets.values<float>().size() != kAnchors * kValuesPerAnchor ||
      logits.values<float>().size() != kAnchors) {
    return absl::InvalidArgumentError("these are not the outputs of the short-range face detector");
  }
  std::vector<Face> candidates;
  int anchor = 0;
  for (const auto [stride, per_cell] : kGrids) {
    const int cells = kSide / stride;
    for (int i = 0; i < cells * cells * per_cell; ++i, ++anchor) {
      const float score = 1 / (1 + std::exp(-logits.data<float>()[anchor]));
      if (score < kMinScore) continue;
      const float* const box = offsets.data<float>() + anchor * kValuesPerAnchor;
      const int column = i / per_cell % cells;
      const int row = i / per_cell / cells;
      candidates.push_back({score, frame.left + ((column + 0.5f) * stride + box[0]) * frame.scale,
                            frame.top + ((row + 0.5f) * stride + box[1]) * frame.scale,
                            box[2] * frame.scale, box[3] * frame.scale});
    }
  }
  std::sort(candidates.begin(), candidates.end(),
            [](const Face& a, const Face& b) { return a.score > b.score; });
  std::vector<Face> faces;
  for (const Face& candidate : candidates) {
    if (std::ranges::none_of(
            faces, [&](const Face& face) { return Overlap(face, candidate) > kMaxOverlap; }))
      faces.push_back(candidate);
  }
  return faces;
}

troupe::Graph BuildGraph(const troupe::Graph& detector) {
  troupe::GraphBuilder b;
  const auto photo = b.Input("photo", troupe::DType::kUInt8, {"height", "width", 3});
  const auto resized = b.Stage("resize", Resize, photo);
  const auto detected = b.Call(detector, {resized[0]}, "detector");
  b.Output("faces", b.Stage("decode", Decode, detected[0], detected[1], resized[1]));
  return OrExit(b.Finish());
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  using example::OrExit;
  if (argc < 3 || argc > 4) {
    std::fputs("usage: faces MODEL PHOTO [OUTPUT.png]\n", stderr);
    return 2;
  }
  troupe::Engine engine;
  const troupe::Executor executor =
      OrExit(engine.Prepare(example::BuildGraph(OrExit(troupe::Load(argv[1])))));
  troupe::Tensor photo = OrExit(example::ReadImage(argv[2]));
  troupe::Outputs outputs = OrExit(executor.Run({photo}));

  const auto& faces = *outputs.Get<std::vector<example::Face>>("faces");
  for (const auto& [score, x, y, width, height] : faces) {
    const example::Rectangle box = {
        static_cast<int>(x - width / 2), static_cast<int>(y - height / 2),
        static_cast<int>(x + width / 2), static_cast<int>(y + height / 2)};
    std::printf("face at %d,%d to %d,%d, score %.2f\n", box.left, box.top, box.right, box.bottom,
                score);
    example::Outline(photo, box, 2 + static_cast<int>(photo.dim(1) / 400), {0, 255, 90});
  }
  const std::string path = argc > 3 ? argv[3] : "faces.png";
  OrExit(example::WritePng(photo, path));
  std::printf("Wrote %s, with %zu face%s.\n", path.c_str(), faces.size(),
              faces.size() == 1 ? "" : "s");
}
