// Gathers and scatters. Each gather shares with its scatter the walk that turns indices into
// positions in x.
#include <numeric>

#include "absl/functional/function_ref.h"
#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "kernels/common/elements.h"
#include "kernels/common/operands.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// Receives one match: the `count` elements from `place` on in x correspond to those from `picked`
// on in a gather's result, or in a scatter's updates.
using PlaceVisitor = absl::FunctionRef<void(int64_t place, int64_t picked, int64_t count)>;
using PlaceWalk = absl::Status (*)(const KernelContext&, PlaceVisitor);

absl::Status WalkAxisSlices(const KernelContext& context, PlaceVisitor visit) {
  const Tensor& indices = context.input(1);
  const AroundAxes x(context.input(0).shape(), AxisAttribute(context));
  const AroundAxes lists(indices.shape(), attr::kBatchDims.Of(context), indices.rank());
  for (int64_t outer = 0; outer < x.outer; ++outer) {
    const int64_t batch = outer / (x.outer / lists.outer);
    for (int64_t i = 0; i < lists.size; ++i) {
      TROUPE_ASSIGN_OR_RETURN(const int64_t index,
                              ResolveIndex(IndexAt(indices, batch * lists.size + i), x.size));
      visit((outer * x.size + index) * x.inner, (outer * lists.size + i) * x.inner, x.inner);
    }
  }
  return absl::OkStatus();
}

absl::Status WalkSingleElements(const KernelContext& context, PlaceVisitor visit) {
  const Tensor& x = context.input(0);
  const Tensor& indices = context.input(1);
  const int axis = AxisAttribute(context);
  const AxisNumbers strides = RowMajorStrides(x.shape());
  AxisNumbers at(x.rank(), 0);
  for (int64_t i = 0; i < indices.size(); ++i, StepThrough(indices.shape(), absl::MakeSpan(at))) {
    TROUPE_ASSIGN_OR_RETURN(const int64_t index, ResolveIndex(IndexAt(indices, i), x.dim(axis)));
    const int64_t shift = (index - at[axis]) * strides[axis];
    visit(std::inner_product(at.begin(), at.end(), strides.begin(), shift), i, 1);
  }
  return absl::OkStatus();
}

absl::Status WalkCoordinates(const KernelContext& context, PlaceVisitor visit) {
  const Tensor& x = context.input(0);
  const Tensor& indices = context.input(1);
  const int batch_dims = static_cast<int>(attr::kBatchDims.Find(context).value_or(0));
  const AroundAxes lists(indices.shape(), batch_dims, indices.rank() - 1);
  const int depth = static_cast<int>(lists.inner);
  const int64_t count = Product(absl::MakeSpan(x.shape()).subspan(batch_dims + depth));
  for (int64_t i = 0; i < lists.outer * lists.size; ++i) {
    int64_t slice = i / lists.size;
    for (int d = 0; d < depth; ++d) {
      const int64_t size = x.dim(batch_dims + d);
      TROUPE_ASSIGN_OR_RETURN(const int64_t index,
                              ResolveIndex(IndexAt(indices, i * depth + d), size));
      slice = slice * size + index;
    }
    visit(slice * count, i * count, count);
  }
  return absl::OkStatus();
}

template <PlaceWalk kWalk>
absl::Status RunGather(KernelContext& context) {
  return kWalk(context, [&](int64_t place, int64_t picked, int64_t count) {
    CopyElements(context.input(0), place, context.output(0), picked, count);
  });
}

template <class Wide>
auto ScatterCombiner(std::string_view reduction) -> Wide (*)(Wide, Wide) {
  if (reduction == "min") return Smaller<Wide>;
  if (reduction == "max") return Larger<Wide>;
  return reduction == "add" ? Plus<Wide> : Times<Wide>;
}

absl::Status ScatterAlong(KernelContext& context, PlaceWalk walk) {
  const Tensor& updates = context.input(2);
  Tensor& y = context.output(0);
  CopyElements(context.input(0), 0, y, 0, y.size());
  const std::string_view reduction = attr::kReduction.Of(context);
  if (reduction == "none") {
    return walk(context, [&](int64_t place, int64_t picked, int64_t count) {
      CopyElements(updates, picked, y, place, count);
    });
  }
  if (y.dtype() == DType::kString) return Invalid("cannot ", reduction, " strings");
  return VisitWide(y.dtype(), [&]<class Wide>(Wide) {
    const auto combine = ScatterCombiner<Wide>(reduction);
    return walk(context, [&](int64_t place, int64_t picked, int64_t count) {
      ForEachWide<Wide>(updates, picked, 1, count, [&](int64_t i, Wide update) {
        WriteWide(combine(ReadWide<Wide>(y, place + i), update), y, place + i);
      });
    });
  });
}

template <PlaceWalk kWalk>
absl::Status RunScatter(KernelContext& context) {
  return ScatterAlong(context, kWalk);
}

absl::Status RunOneHot(KernelContext& context) {
  const Tensor& indices = context.input(0);
  const Tensor& values = context.input(2);
  Tensor& y = context.output(0);
  const AroundAxes hot(y.shape(), PositiveAxis(attr::kAxis.Of(context), y.rank()));
  const int64_t lowest = attr::kIgnoreNegative.Of(context) ? 0 : -hot.size;
  CopyElements(values, 0, y, 0, y.size(), /*step=*/0);
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = IndexAt(indices, i);
    if (index < lowest || index >= hot.size) continue;
    const int64_t row = i / hot.inner * hot.size + (index + hot.size) % hot.size;
    CopyElements(values, 1, y, row * hot.inner + i % hot.inner, 1);
  }
  return absl::OkStatus();
}

constexpr Entry kIndexingKernels[] = {
    {OpId::kGather, RunGather<WalkAxisSlices>, kTakesHalves},
    {OpId::kGatherElements, RunGather<WalkSingleElements>, kTakesHalves},
    {OpId::kGatherND, RunGather<WalkCoordinates>, kTakesHalves},
    {OpId::kScatterElements, RunScatter<WalkSingleElements>},
    {OpId::kScatterND, RunScatter<WalkCoordinates>},
    {OpId::kOneHot, RunOneHot, kTakesHalves},
};

}  // namespace

absl::Span<const Entry> IndexingKernels() { return kIndexingKernels; }

}  // namespace troupe::reference
