// Edges and corners of a picture at three scales: operators and C++ stages as one graph, no model.
//
//   features [IMAGE [OUTPUT.png]]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

#include "examples/common/image.h"
#include "examples/common/or_exit.h"
#include "examples/features/scene.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

namespace example {
namespace {

using troupe::DType;
using troupe::GraphBuilder;
using troupe::Tensor;
using troupe::Value;

constexpr int kLevels = 3;
constexpr float kEdgeThreshold = 0.06f;
constexpr float kCornerThreshold = 2e-5f;

struct Point {
  int x;
  int y;
};
using Points = std::vector<Point>;

// Images in the graph are float32[1, height, width, 1]. Borders are repeated, so they make no
// edges.
Value Filter(GraphBuilder& b, Value image, std::vector<float> taps) {
  const Value padded = b.Op("Pad", {image, b.Ints({0, 1, 1, 0, 0, 1, 1, 0})}, {{"mode", "edge"}});
  return b.Op("Conv",
              {padded, b.Constant(OrExit(Tensor::FromVector({1, 3, 3, 1}, std::move(taps))))});
}

Value Blur(GraphBuilder& b, Value image) {
  return b.Mul(Filter(b, image, {1, 2, 1, 2, 4, 2, 1, 2, 1}), b.Constant(1.0f / 16));
}

// Harris's measure, where it is the greatest in its neighbourhood, and zero elsewhere.
Value CornerPeaks(GraphBuilder& b, Value dx, Value dy) {
  const Value xx = Blur(b, b.Mul(dx, dx));
  const Value yy = Blur(b, b.Mul(dy, dy));
  const Value xy = Blur(b, b.Mul(dx, dy));
  const Value trace = b.Add(xx, yy);
  const Value measure =
      b.Sub(b.Sub(b.Mul(xx, yy), b.Mul(xy, xy)), b.Mul(b.Mul(trace, trace), b.Constant(0.06f)));
  const Value greatest = b.Op("MaxPool", {measure}, {{"window", {3, 3}}, {"padding", "same"}});
  return b.Op("Select", {b.Op("Equal", {measure, greatest}), measure, b.Constant(0.0f)});
}

// The points for which `keep(index)` holds, away from the border. Idle threads share the rows.
template <class Keep>
Points FindPoints(troupe::Context& context, const Tensor& image, Keep keep) {
  const auto width = static_cast<int>(image.dim(2));
  std::vector<Points> rows(std::max<int64_t>(image.dim(1) - 2, 0));
  context.ParallelFor(std::ssize(rows), /*item_ns=*/width, [&](int64_t begin, int64_t end) {
    for (auto y = static_cast<int>(begin) + 1; y <= end; ++y) {
      for (int x = 1; x + 1 < width; ++x) {
        if (keep(int64_t{y} * width + x)) rows[y - 1].push_back({x, y});
      }
    }
  });
  Points points;
  for (const Points& row : rows) points.insert(points.end(), row.begin(), row.end());
  return points;
}

// Thins each edge to its ridge, by keeping the points that are stronger than their neighbours
// across the edge.
Points Thin(troupe::Context& context, const Tensor& strength, const Tensor& dx, const Tensor& dy) {
  const auto* const s = strength.data<float>();
  return FindPoints(context, strength, [&](int64_t i) {
    if (s[i] < kEdgeThreshold) return false;
    const int64_t across =
        std::abs(dx.data<float>()[i]) > std::abs(dy.data<float>()[i]) ? 1 : strength.dim(2);
    return s[i] > s[i - across] && s[i] >= s[i + across];
  });
}

Points PickCorners(troupe::Context& context, const Tensor& peaks) {
  return FindPoints(context, peaks,
                    [&](int64_t i) { return peaks.data<float>()[i] > kCornerThreshold; });
}

// A C++ value that one stage after another takes, draws on and passes on.
struct Canvas {
  Tensor pixels;
  size_t corners = 0;
};

Canvas Draw(int level, Canvas canvas, const Points& edges, const Points& corners) {
  constexpr Color kEdgeColors[kLevels] = {{255, 255, 255}, {90, 200, 255}, {60, 110, 255}};
  constexpr Color kCornerColors[kLevels] = {{255, 70, 70}, {255, 170, 40}, {120, 255, 90}};
  const auto around = [&](Point point, int radius) {
    const int x = (point.x << level) + (1 << level) / 2;
    const int y = (point.y << level) + (1 << level) / 2;
    return Rectangle{x - radius, y - radius, x + radius, y + radius};
  };
  for (const Point point : edges) Fill(canvas.pixels, around(point, 0), kEdgeColors[level]);
  for (const Point point : corners)
    Outline(canvas.pixels, around(point, 2 << level), 1, kCornerColors[level]);
  canvas.corners += corners.size();
  return canvas;
}

absl::StatusOr<Canvas> Dim(troupe::Context& context, const Tensor& picture) {
  absl::StatusOr<Tensor> dimmed = context.Allocate(DType::kUInt8, picture.shape());
  if (!dimmed.ok()) return dimmed.status();
  std::ranges::transform(picture.values<uint8_t>(), dimmed->mutable_data<uint8_t>(),
                         [](uint8_t value) { return value / 3; });
  return Canvas{*std::move(dimmed)};
}

troupe::Graph BuildGraph() {
  GraphBuilder b;
  const Value picture = b.Input("picture", DType::kUInt8, {"height", "width", 3});
  const Value colors = b.Op("Unsqueeze", {b.Cast(picture, DType::kFloat32), b.Ints({0})});
  const Value luma = b.Constant(
      OrExit(Tensor::FromVector<float>({1, 1, 1, 3}, {0.299f / 255, 0.587f / 255, 0.114f / 255})));
  Value gray = b.Op("Conv", {colors, luma});
  Value canvas = b.Stage("dim", Dim, picture);

  // Nothing here mentions threads: levels and branches are independent, so they run side by side.
  for (int level = 0; level < kLevels; ++level) {
    const Value dx = b.Mul(Filter(b, gray, {-1, 0, 1, -2, 0, 2, -1, 0, 1}), b.Constant(1.0f / 8));
    const Value dy = b.Mul(Filter(b, gray, {-1, -2, -1, 0, 0, 0, 1, 2, 1}), b.Constant(1.0f / 8));
    const Value strength = b.Op("Sqrt", {b.Add(b.Mul(dx, dx), b.Mul(dy, dy))});
    const Value edges = b.Stage("thin", Thin, strength, dx, dy);
    const Value corners = b.Stage("pick corners", PickCorners, CornerPeaks(b, dx, dy));
    canvas = b.Stage(
        "draw",
        [level](Canvas on, const Points& e, const Points& c) {
          return Draw(level, std::move(on), e, c);
        },
        canvas, edges, corners);
    gray =
        b.Op("AveragePool", {gray}, {{"window", {2, 2}}, {"strides", {2, 2}}, {"padding", "same"}});
  }
  b.Output("canvas", canvas);
  return OrExit(b.Finish());
}

// Prints the median time of a few runs. 0 threads means all.
Canvas RunAndTime(const troupe::Graph& graph, const Tensor& picture, int threads) {
  troupe::Engine engine({.threads = threads});
  const troupe::Executor executor = OrExit(engine.Prepare(graph));
  troupe::Outputs outputs;
  std::vector<double> times(21);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    outputs = OrExit(executor.Run({picture}));
    time =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(times.begin(), times.end());
  std::printf("%d thread%s: %.2f ms\n", engine.threads(), engine.threads() == 1 ? "" : "s",
              times[times.size() / 2]);
  return *outputs.Get<Canvas>("canvas");
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  using example::OrExit;
  if (argc > 3) {
    std::fputs("usage: features [IMAGE [OUTPUT.png]]\n", stderr);
    return 2;
  }
  const troupe::Tensor picture =
      OrExit(argc > 1 ? example::ReadImage(argv[1]) : example::GenerateScene(960, 600));
  const std::string path = argc > 2 ? argv[2] : "features.png";
  const troupe::Graph graph = example::BuildGraph();
  example::RunAndTime(graph, picture, 1);
  const example::Canvas canvas = example::RunAndTime(graph, picture, 0);
  OrExit(example::WritePng(canvas.pixels, path));
  std::printf("Wrote %s, with %zu corners.\n", path.c_str(), canvas.corners);
}
