#ifndef TROUPE_TEST_SOAK_WORKLOAD_H_
#define TROUPE_TEST_SOAK_WORKLOAD_H_

#include <functional>
#include <string>
#include <vector>

#include "troupe/builder.h"
#include "troupe/engine.h"

namespace troupe::soak {

using Tensors = std::vector<Tensor>;

// A graph from tensors to tensors, and requests for it.
struct Workload {
  // Its variants have the same ports and sizes, and may have other weights.
  static constexpr int kVariants = 2;

  std::string name;
  // Adds the inputs and nodes of a graph that `engine` will run, and returns its results.
  std::function<std::vector<Value>(GraphBuilder& b, int variant, Engine& engine)> build;
  // Inputs, some of which the graph may refuse.
  std::vector<Tensors> samples;
  // If so, the interpreter gives the right answers, apart from rounding. Otherwise an engine with
  // nothing else to do gives them, to the bit.
  bool is_interpreted = true;
};

// Between them they use each kind of actor.
std::vector<Workload> BuiltInWorkloads();

// With random inputs, at several sizes if it has free dimensions.
Workload WorkloadOfFile(const std::string& path);

}  // namespace troupe::soak

#endif  // TROUPE_TEST_SOAK_WORKLOAD_H_
