// Sums of decision trees on float32. A walk is a chain of dependent loads, so several go on at
// once, without branches: those of several rows down one tree, or of one row down several trees.
// Either way each row's leaves are added in the order of the trees.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ir/op_def.h"
#include "graph/ops/layers/trees.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"

namespace troupe::simd {
namespace {

constexpr int kWalks = 8;
// A tree stays in the cache while this many rows go down it.
constexpr int64_t kTreeBlockRows = 64;

// Nodes are named by their distance in bytes from the first branch. Leaves lie before that, and
// lead to themselves, so a walk that has ended can go on with the others.
struct PackedNode {
  float threshold;
  uint32_t feature;
  int32_t children[2];
};

struct PackedForest {
  PackContext::Weights nodes;
  int64_t leaves = 0;
  int64_t features = 0;  // How many a row must have.
  // If set, each row is followed by a copy in which NaN is minus infinity, and the branches that
  // send NaN to their first child read that.
  bool copies_rows = false;
};

int32_t NodeOffset(int32_t child) { return child * static_cast<int32_t>(sizeof(PackedNode)); }

// Returns nothing for trees that are malformed or unusual, which the reference kernel then takes.
std::optional<PackedForest> SurveyForest(const PackContext& context) {
  constexpr int64_t kMaxNodes = INT32_MAX / sizeof(PackedNode);
  const absl::Span<const float> thresholds = context.constant(kTreeThresholds)->values<float>();
  const absl::Span<const int32_t> targets = context.constant(kTreeTargets)->values<int32_t>();
  PackedForest forest = {.leaves = std::ssize(targets)};
  if (thresholds.empty() || std::max(forest.leaves, std::ssize(thresholds)) > kMaxNodes)
    return std::nullopt;
  const auto follows = [&](int64_t child, int64_t parent) {
    return child < 0 ? ~child < forest.leaves : child > parent && child < std::ssize(thresholds);
  };
  const int64_t last_target = attr::kCount.Of(context) - context.constant(kTreeValues)->dim(1);
  bool valid = true;
  for (const int32_t root : context.constant(kTreeRoots)->values<int32_t>())
    valid &= follows(root, -1);
  for (const int32_t target : targets) valid &= target >= 0 && target <= last_target;
  for (int64_t i = 0; i < std::ssize(thresholds); ++i) {
    const TreeBranch& branch = context.constant(kTreeBranches)->data<TreeBranch>()[i];
    valid &=
        branch.feature >= 0 && follows(branch.children[0], i) && follows(branch.children[1], i);
    // Not even minus infinity is at most NaN.
    valid &= branch.nan_goes_first == 0 || !std::isnan(thresholds[i]);
    forest.features = std::max<int64_t>(forest.features, int64_t{branch.feature} + 1);
    forest.copies_rows |= branch.nan_goes_first != 0;
  }
  return valid ? std::optional(forest) : std::nullopt;
}

void WriteNodes(const PackContext& context, const PackedForest& forest, std::byte* memory) {
  PackedNode* const nodes = reinterpret_cast<PackedNode*>(memory) + forest.leaves;
  for (int32_t leaf = 0; leaf < forest.leaves; ++leaf) {
    nodes[~leaf] = {.feature = 0, .children = {NodeOffset(~leaf), NodeOffset(~leaf)}};
  }
  const absl::Span<const float> thresholds = context.constant(kTreeThresholds)->values<float>();
  for (size_t i = 0; i < thresholds.size(); ++i) {
    const TreeBranch& branch = context.constant(kTreeBranches)->data<TreeBranch>()[i];
    const int64_t feature = branch.feature + (branch.nan_goes_first != 0 ? forest.features : 0);
    nodes[i] = {thresholds[i],
                static_cast<uint32_t>(feature),
                {NodeOffset(branch.children[0]), NodeOffset(branch.children[1])}};
  }
}

// Takes each walk from its node in `at` to a leaf. Walk i reads the row at `x + i * row_step`.
inline void WalkToLeaves(const std::byte* nodes, const float* x, int64_t row_step,
                         int64_t (&at)[kWalks]) {
  for (int64_t all = 0; all >= 0;) {
    all = -1;
#pragma GCC unroll 8
    for (int i = 0; i < kWalks; ++i) {
      const auto& node = *reinterpret_cast<const PackedNode*>(nodes + at[i]);
      at[i] = node.children[x[i * row_step + node.feature] <= node.threshold ? 0 : 1];
      all &= at[i];
    }
  }
}

class BoundTreeEnsemble final : public BoundKernel {
 public:
  explicit BoundTreeEnsemble(const PackedForest& forest) : forest_(forest) {}

  std::string_view name() const override { return "trees"; }

  absl::Status Run(KernelContext& context) const override {
    const int64_t rows = context.input(kTreeRows).dim(0);
    const int64_t copied =
        forest_.copies_rows ? std::min(rows, kTreeBlockRows) * 2 * forest_.features : 0;
    const double group_ns = 5.0 * kWalks * static_cast<double>(context.input(kTreeRoots).size());
    context.ParallelForWithScratch((rows + kWalks - 1) / kWalks, group_ns, copied * sizeof(float),
                                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                                     const int64_t last = std::min(end * kWalks, rows);
                                     for (int64_t row = begin * kWalks; row < last;
                                          row += kTreeBlockRows) {
                                       RunBlock(context, row, std::min(last - row, kTreeBlockRows),
                                                reinterpret_cast<float*>(scratch));
                                     }
                                   });
    return absl::OkStatus();
  }

 private:
  void CopyRows(const float* x, int64_t step, int64_t rows, float* copy) const {
    for (int64_t row = 0; row < rows; ++row, x += step) {
      copy = std::copy_n(x, forest_.features, copy);
      copy = std::replace_copy_if(
          x, x + forest_.features, copy, [](float value) { return std::isnan(value); }, -INFINITY);
    }
  }

  void RunBlock(KernelContext& context, int64_t first_row, int64_t rows, float* scratch) const {
    int64_t step = context.input(kTreeRows).dim(1);
    const float* x = context.input(kTreeRows).data<float>() + first_row * step;
    if (forest_.copies_rows) {
      CopyRows(x, step, rows, scratch);
      x = scratch;
      step = 2 * forest_.features;
    }
    const int64_t count = context.output(0).dim(1);
    float* const y = context.output(0).mutable_data<float>() + first_row * count;
    std::fill_n(y, rows * count, 0.f);

    const std::byte* const nodes = forest_.nodes.get() + forest_.leaves * sizeof(PackedNode);
    const absl::Span<const int32_t> roots = context.input(kTreeRoots).values<int32_t>();
    const auto* const targets = context.input(kTreeTargets).data<int32_t>();
    const auto* const values = context.input(kTreeValues).data<float>();
    const int64_t width = context.input(kTreeValues).dim(1);
    const auto add_leaf = [&](int64_t offset, int64_t row) {
      const int64_t leaf =
          static_cast<int64_t>(~static_cast<uint64_t>(offset) / sizeof(PackedNode));
      if (count == 1 && width == 1) {
        y[row] += values[leaf];
        return;
      }
      float* const sums = y + row * count + targets[leaf];
      for (int64_t i = 0; i < width; ++i) sums[i] += values[leaf * width + i];
    };

    const int64_t grouped = rows / kWalks * kWalks;
    for (size_t first = 0; first < roots.size(); first += kWalks) {
      if (first % kTreesBetweenChecks == 0 && context.stopped()) return;
      const absl::Span<const int32_t> trees = roots.subspan(first, kWalks);
      int64_t at[kWalks];
      for (const int32_t root : trees) {
        for (int64_t row = 0; row < grouped; row += kWalks) {
          std::ranges::fill(at, NodeOffset(root));
          WalkToLeaves(nodes, x + row * step, step, at);
          for (int i = 0; i < kWalks; ++i) add_leaf(at[i], row + i);
        }
      }
      for (int64_t row = grouped; row < rows; ++row) {
        for (size_t i = 0; i < kWalks; ++i) at[i] = NodeOffset(i < trees.size() ? trees[i] : ~0);
        WalkToLeaves(nodes, x + row * step, 0, at);
        for (size_t i = 0; i < trees.size(); ++i) add_leaf(at[i], row);
      }
    }
  }

  static constexpr size_t kTreesBetweenChecks = 64;

  const PackedForest& forest_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackTreeEnsemble(PackContext& context) {
  if (context.input(kTreeRows).dtype != DType::kFloat32 || attr::kReduction.Of(context) != "add")
    return nullptr;
  for (int operand = kTreeRoots; operand <= kTreeValues; ++operand) {
    if (context.constant(operand) == nullptr) return nullptr;
  }
  std::optional<PackedForest> forest = SurveyForest(context);
  if (!forest) return nullptr;
  const size_t bytes =
      (forest->leaves + context.constant(kTreeThresholds)->size()) * sizeof(PackedNode);
  TROUPE_ASSIGN_OR_RETURN(
      forest->nodes,
      context.Pack(Operands(kTreeBranches, kTreeThresholds, kTreeTargets), "trees", bytes,
                   [&](std::byte* memory) { WriteNodes(context, *forest, memory); }));
  return KernelBoundBy([packed = *std::move(forest)](const NodeView& node) {
    return node.input_shape(kTreeRows)[1] < packed.features
               ? nullptr
               : std::make_unique<BoundTreeEnsemble>(packed);
  });
}

constexpr Entry kTreeKernels[] = {{OpId::kTreeEnsemble, PackTreeEnsemble}};

}  // namespace

absl::Span<const Entry> TreeKernels() { return kTreeKernels; }

}  // namespace troupe::simd
