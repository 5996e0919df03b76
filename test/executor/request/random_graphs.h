#ifndef TROUPE_TEST_EXECUTOR_REQUEST_RANDOM_GRAPHS_H_
#define TROUPE_TEST_EXECUTOR_REQUEST_RANDOM_GRAPHS_H_

#include <atomic>

#include "test/support/tensors.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

namespace troupe::test {

// A graph from float32[1] to float32[1] that adds `increment` to its input, in a roundabout way. An
// input must be a multiple of 1,024; the graph may fail for those that IsUnlucky.
struct ComposedGraph {
  Graph graph;
  float increment;
};

inline bool IsUnlucky(float x) { return static_cast<int>(x) / 1024 % 11 == 5; }

// Composes operators, stages (plain, limited, failing and with loops), promises, nested runs,
// waits, batched calls, Maps, loops and branches. What its stages run or wait for is prepared on
// `engine`. With `has_state` it also carries a state, which does not change its result.
ComposedGraph ComposeGraph(Engine& engine, Random& random, int depth, bool has_state = false);

}  // namespace troupe::test

#endif  // TROUPE_TEST_EXECUTOR_REQUEST_RANDOM_GRAPHS_H_
