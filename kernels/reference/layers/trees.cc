// Ensembles of decision trees. The operands are checked as they are walked.
#include "graph/ops/layers/trees.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

absl::StatusOr<int64_t> FindLeaf(const KernelContext& context, int64_t row, int32_t root) {
  const Tensor& x = context.input(kTreeRows);
  const Tensor& thresholds = context.input(kTreeThresholds);
  int32_t at = root;
  for (int32_t parent = -1; at >= 0;) {
    if (at <= parent || at >= thresholds.size())
      return Invalid("branch ", at, " is out of order or out of range");
    const TreeBranch& branch = context.input(kTreeBranches).data<TreeBranch>()[at];
    if (branch.feature < 0 || branch.feature >= x.dim(1)) {
      return Invalid("a tree reads feature ", branch.feature, ", but the rows have ", x.dim(1));
    }
    const double value = ReadWide(x, row * x.dim(1) + branch.feature);
    const bool first =
        std::isnan(value) ? branch.nan_goes_first != 0 : value <= ReadWide(thresholds, at);
    parent = at;
    at = branch.children[first ? 0 : 1];
  }
  if (~at >= context.input(kTreeTargets).size()) return Invalid("leaf ", ~at, " is out of range");
  return ~at;
}

absl::Status RunTreeEnsemble(KernelContext& context) {
  Tensor& y = context.output(0);
  const int64_t count = y.dim(1);
  const Tensor& values = context.input(kTreeValues);
  const int64_t width = values.dim(1);
  const std::string_view reduction = attr::kReduction.Of(context);
  const auto combine = reduction == "add"   ? Plus<double>
                       : reduction == "min" ? Smaller<double>
                                            : Larger<double>;
  TROUPE_ASSIGN_OR_RETURN(Tensor totals, context.Allocate(DType::kFloat64, {count}));
  for (int64_t row = 0; row < y.dim(0); ++row) {
    std::ranges::fill(totals.mutable_values<double>(), TreeStartValue(reduction));
    for (const int32_t root : context.input(kTreeRoots).values<int32_t>()) {
      if (context.stopped()) return absl::OkStatus();
      TROUPE_ASSIGN_OR_RETURN(const int64_t leaf, FindLeaf(context, row, root));
      const int64_t target = context.input(kTreeTargets).data<int32_t>()[leaf];
      if (target < 0 || target + width > count) {
        return Invalid("leaf ", leaf, " has ", width, " values from target ", target, ", of ",
                       count);
      }
      double* const own = totals.mutable_data<double>() + target;
      ForEachWide(values, leaf * width, 1, width,
                  [&](int64_t i, double value) { own[i] = combine(own[i], value); });
    }
    Narrow(totals.data<double>(), count, y, row * count);
  }
  return absl::OkStatus();
}

constexpr Entry kTreeKernels[] = {{OpId::kTreeEnsemble, RunTreeEnsemble, kTakesHalves}};

}  // namespace

absl::Span<const Entry> TreeKernels() { return kTreeKernels; }

}  // namespace troupe::reference
