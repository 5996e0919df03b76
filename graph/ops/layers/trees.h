// How a TreeEnsemble's operands describe its trees.
#ifndef TROUPE_GRAPH_OPS_LAYERS_TREES_H_
#define TROUPE_GRAPH_OPS_LAYERS_TREES_H_

#include <cstdint>
#include <limits>
#include <string_view>

namespace troupe {

enum TreeOperand : uint8_t {
  kTreeRows,
  kTreeRoots,
  kTreeBranches,
  kTreeThresholds,
  kTreeTargets,
  kTreeValues
};

// A row of the `branches` operand. A child, like a root, is the index of a branch, or the bitwise
// complement of a leaf's. A branch's children come after it, so there can be no cycle.
struct TreeBranch {
  int32_t feature;
  int32_t nan_goes_first;
  int32_t children[2];  // The first is for values that are at most the threshold.
};

inline constexpr int64_t kTreeBranchFields = sizeof(TreeBranch) / sizeof(int32_t);

// What each target starts from, before any leaf's value is combined with it.
inline double TreeStartValue(std::string_view reduction) {
  if (reduction == "add") return 0;
  return (reduction == "min" ? 1 : -1) * std::numeric_limits<double>::infinity();
}

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_TREES_H_
