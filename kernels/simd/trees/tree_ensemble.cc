// Sums of decision trees on float32. Nothing here branches on the data, which a CPU could not
// predict.
//
// A block of rows is *swept* through a tree's first branches: each is applied to all the rows with
// a few vector instructions, whether or not any row is there. That suits small trees and the tops
// of large ones. Below those, and for a lone row, a *walk* follows one path. It is a chain of
// dependent loads, so several go on at once.
//
// Each row's leaves are added in float64 and in the order of the trees. A forest's votes are often
// tied, and float32 would round such a tie one way or the other.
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
#include "graph/ops/layers/trees.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/trees/packed_forest.h"
#include "kernels/simd/trees/sweep.h"

namespace troupe::simd {
namespace {

constexpr size_t kTreesBetweenChecks = 64;

// One step down from `place`, for the row whose columns start at `row` and lie `kStride` apart.
template <int64_t kStride>
int32_t StepDown(const std::byte* first_branch, int64_t place, const float* row) {
  const PackedNode& node = NodeAt(first_branch, place);
  return node.children[row[node.column * kStride] <= node.threshold ? 0 : 1];
}

// Takes each row of a block from its place to a leaf. Each pass moves all the rows that have not
// arrived, so a few deep paths do not hold up the others.
void WalkBlock(const std::byte* first_branch, const float* block, int64_t rows, int32_t* places) {
  uint32_t walking[kTreeBlockRows];
  size_t count = 0;
  for (uint32_t row = 0; row < rows; ++row) {
    walking[count] = row;
    count += places[row] >= 0;
  }
  while (count > 0) {
    for (size_t i = 0, end = std::exchange(count, 0); i < end; ++i) {
      const uint32_t row = walking[i];
      const int32_t child = StepDown<kTreeBlockRows>(first_branch, places[row], block + row);
      places[row] = StepDown<kTreeBlockRows>(first_branch, child, block + row);
      walking[count] = row;
      count += places[row] >= 0;
    }
  }
}

constexpr size_t kWalks = 8;

// Takes one row from each place in `at` to a leaf.
void WalkRow(const std::byte* first_branch, const float* row, int64_t (&at)[kWalks]) {
  for (int64_t all = 0; all >= 0;) {
    all = -1;
#pragma GCC unroll 8
    for (int64_t& place : at) all &= place = StepDown<1>(first_branch, place, row);
  }
}

// The work of one thread in one firing.
class TreeSummer {
 public:
  static size_t ScratchBytes(const PackedForest& forest, int64_t rows, int64_t count) {
    return (forest.columns.size() + 1) * kTreeBlockRows * sizeof(float) +
           std::min(rows, kTreeBlockRows) * count * sizeof(double);
  }

  TreeSummer(const PackedForest& forest, TreeSweep sweep, KernelContext& context,
             std::byte* scratch)
      : forest_(forest),
        sweep_(sweep),
        context_(context),
        targets_(context.input(kTreeTargets).data<int32_t>()),
        values_(context.input(kTreeValues).data<float>()),
        width_(context.input(kTreeValues).dim(1)),
        count_(context.output(0).dim(1)),
        places_(reinterpret_cast<int32_t*>(scratch)),
        block_(reinterpret_cast<float*>(scratch) + kTreeBlockRows),
        sums_(reinterpret_cast<double*>(block_ + forest.columns.size() * kTreeBlockRows)) {}

  // Takes at most a block of rows.
  void Run(int64_t first_row, int64_t rows) {
    constexpr int64_t kFewestSweptRows = 8;
    std::fill_n(sums_, rows * count_, 0.0);
    if (rows >= kFewestSweptRows) {
      CopyColumns(first_row, rows, kTreeBlockRows);
      SumBlock(rows);
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        CopyColumns(first_row + row, 1, 1);
        SumRow(sums_ + row * count_);
      }
    }
    std::copy_n(sums_, rows * count_,
                context_.output(0).mutable_data<float>() + first_row * count_);
  }

 private:
  void CopyColumns(int64_t first_row, int64_t rows, int64_t stride) {
    const int64_t step = context_.input(kTreeRows).dim(1);
    const float* const x = context_.input(kTreeRows).data<float>() + first_row * step;
    const int64_t padded =
        std::min((rows + sweep_.lanes - 1) / sweep_.lanes * sweep_.lanes, stride);
    float* copy = block_;
    for (const auto [feature, nan_is_least] : forest_.columns) {
      const float for_nan = nan_is_least ? -INFINITY : NAN;
      for (int64_t row = 0; row < rows; ++row) {
        const float value = x[row * step + feature];
        copy[row] = std::isnan(value) ? for_nan : value;
      }
      std::fill(copy + rows, copy + padded, 0.f);
      copy += stride;
    }
  }

  // Sweeping a branch costs each row about a step of a walk divided by twice the lanes. So it pays
  // for the top levels. A tree of up to four times their size is swept whole, which saves the walk.
  int32_t SweptBranches(const PackedForest::Tree& tree) const {
    return tree.branches <= 16 * sweep_.lanes ? tree.branches
                                              : static_cast<int32_t>(4 * sweep_.lanes - 1);
  }

  void SumBlock(int64_t rows) {
    const std::byte* const first_branch = forest_.first_branch();
    for (const PackedForest::Tree& tree : forest_.trees) {
      if (context_.stopped()) return;
      if (!sweep_.run(first_branch, tree.root, SweptBranches(tree), block_, rows, places_))
        WalkBlock(first_branch, block_, rows, places_);
      if (count_ == 1) {
        for (int64_t row = 0; row < rows; ++row)
          sums_[row] += NodeAt(first_branch, places_[row]).threshold;
      } else {
        for (int64_t row = 0; row < rows; ++row) AddLeaf(places_[row], sums_ + row * count_);
      }
    }
  }

  void SumRow(double* sums) {
    const std::byte* const first_branch = forest_.first_branch();
    const absl::Span<const PackedForest::Tree> all = forest_.trees;
    for (size_t first = 0; first < all.size(); first += kWalks) {
      if (first % kTreesBetweenChecks == 0 && context_.stopped()) return;
      const absl::Span<const PackedForest::Tree> trees = all.subspan(first, kWalks);
      int64_t at[kWalks];
      for (size_t i = 0; i < kWalks; ++i) at[i] = trees[std::min(i, trees.size() - 1)].root;
      WalkRow(first_branch, block_, at);
      if (count_ == 1) {
        double sum = *sums;
        for (size_t i = 0; i < trees.size(); ++i) sum += NodeAt(first_branch, at[i]).threshold;
        *sums = sum;
      } else {
        for (size_t i = 0; i < trees.size(); ++i) AddLeaf(at[i], sums);
      }
    }
  }

  void AddLeaf(int64_t place, double* sums) const {
    const int64_t leaf = LeafAt(place);
    sums += targets_[leaf];
    sums[0] += values_[leaf * width_];
    for (int64_t i = 1; i < width_; ++i) sums[i] += values_[leaf * width_ + i];
  }

  const PackedForest& forest_;
  const TreeSweep sweep_;
  KernelContext& context_;
  const int32_t* const targets_;
  const float* const values_;
  const int64_t width_;
  const int64_t count_;
  int32_t* const places_;
  float* const block_;
  double* const sums_;
};

class BoundTreeEnsemble final : public BoundKernel {
 public:
  BoundTreeEnsemble(const PackedForest& forest, TreeSweep sweep) : forest_(forest), sweep_(sweep) {}

  std::string_view name() const override { return "trees"; }

  absl::Status Run(KernelContext& context) const override {
    constexpr int64_t kItemRows = 64;
    const int64_t rows = context.output(0).dim(0);
    context.ParallelForWithScratch(
        (rows + kItemRows - 1) / kItemRows,
        2.0 * kItemRows * static_cast<double>(forest_.trees.size()),
        TreeSummer::ScratchBytes(forest_, rows, context.output(0).dim(1)),
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          TreeSummer summer(forest_, sweep_, context, scratch);
          const int64_t last = std::min(end * kItemRows, rows);
          for (int64_t row = begin * kItemRows; row < last; row += kTreeBlockRows)
            summer.Run(row, std::min(last - row, kTreeBlockRows));
        });
    return absl::OkStatus();
  }

 private:
  const PackedForest& forest_;
  TreeSweep sweep_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackTreeEnsemble(PackContext& context) {
  if (context.input(kTreeRows).dtype != DType::kFloat32 || attr::kReduction.Of(context) != "add")
    return nullptr;
  for (int operand = kTreeRoots; operand <= kTreeValues; ++operand) {
    if (context.constant(operand) == nullptr) return nullptr;
  }
  TROUPE_ASSIGN_OR_RETURN(std::optional<PackedForest> forest, PackedForest::Of(context));
  if (!forest) return nullptr;
  return KernelBoundBy(
      [packed = *std::move(forest), sweep = TreeSweep::For(context.isa())](const NodeView& node) {
        return node.input_shape(kTreeRows)[1] < packed.features
                   ? nullptr
                   : std::make_unique<BoundTreeEnsemble>(packed, sweep);
      });
}

constexpr Entry kTreeKernels[] = {{OpId::kTreeEnsemble, PackTreeEnsemble}};

}  // namespace

absl::Span<const Entry> TreeKernels() { return kTreeKernels; }

}  // namespace troupe::simd
