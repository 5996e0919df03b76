// The faces example's graph, as a contender of models/faces.py.
//
//   bench_faces MODEL_FOLDER PHOTO TILES_ON_A_SIDE THREADS
//
// It prints a line of JSON. Then, for each line of standard input, it runs for that many seconds
// and prints another.
#include <cstring>
#include <iostream>
#include <string>

#include "bench/support/measure.h"
#include "examples/common/image.h"
#include "examples/faces/face.h"
#include "examples/faces/finder.h"
#include "troupe/engine.h"

namespace troupe::bench {
namespace {

Tensor Tiled(const Tensor& photo, int64_t tiles) {
  Tensor tiled =
      Require(Tensor::Zeros(DType::kUInt8, {tiles * photo.dim(0), tiles * photo.dim(1), 3}));
  const int64_t row_bytes = 3 * photo.dim(1);
  for (int64_t piece = 0; piece < tiles * tiled.dim(0); ++piece) {
    std::memcpy(tiled.mutable_data<uint8_t>() + piece * row_bytes,
                photo.data<uint8_t>() + piece / tiles % photo.dim(0) * row_bytes, row_bytes);
  }
  return tiled;
}

void TakeTurns(const Graph& graph, const Tensor& photo, int threads) {
  Engine engine({.threads = threads});
  const Executor finder = Require(engine.Prepare(graph));
  const auto find = [&] {
    return Require(finder.Run({photo})).Get<std::vector<example::Face>>("faces")->size();
  };
  std::cout << "{\"faces\": " << find() << "}\n" << std::flush;
  for (double seconds = 0; std::cin >> seconds;) {
    find();
    std::vector<double> times;
    for (const Clock::time_point start = Clock::now(); SecondsSince(start) < seconds;) {
      const Clock::time_point before = Clock::now();
      find();
      times.push_back(SecondsSince(before));
    }
    std::cout << "{\"p50_us\": " << Median(times) * 1e6 << "}\n" << std::flush;
  }
}

}  // namespace
}  // namespace troupe::bench

int main(int argc, char** argv) {
  using troupe::bench::Require;
  if (argc != 5) {
    std::cerr << "usage: bench_faces MODEL_FOLDER PHOTO TILES_ON_A_SIDE THREADS\n";
    return 2;
  }
  troupe::bench::TakeTurns(
      Require(example::LoadFaceFinder(Require(example::FaceModels::InFolder(argv[1])))),
      troupe::bench::Tiled(Require(example::ReadImage(argv[2])), std::stoi(argv[3])),
      std::stoi(argv[4]));
}
