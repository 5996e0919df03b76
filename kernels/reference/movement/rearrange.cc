// Operators whose attributes and shapes alone say where each element goes.
#include <algorithm>
#include <numeric>

#include "graph/base/dtype.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/movement/regions.h"
#include "kernels/common/axes.h"
#include "kernels/common/element_map.h"
#include "kernels/common/elements.h"
#include "kernels/common/operands.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

absl::Status RunShape(KernelContext& context) {
  const Shape& shape = context.input(0).shape();
  const Attributes& attributes = context.attributes();
  const AxisSlice axes =
      SliceAxis(std::ssize(shape), attr::kStart.Of(attributes), attr::kEnd.Of(attributes), 1);
  std::copy_n(shape.begin() + axes.start, axes.count, context.output(0).mutable_data<int64_t>());
  return absl::OkStatus();
}

absl::Status RunSize(KernelContext& context) {
  *context.output(0).mutable_data<int64_t>() = context.input(0).size();
  return absl::OkStatus();
}

absl::Status CopyThroughView(KernelContext& context, const StridedView& view) {
  const int64_t length = view.sizes.empty() ? 1 : view.sizes.back();
  const int64_t step = view.sizes.empty() ? 1 : view.strides.back();
  Tensor& y = context.output(0);
  AxisNumbers row(std::max<size_t>(view.sizes.size(), 1) - 1, 0);
  for (int64_t at = 0; at < y.size(); at += length, StepThrough(view.sizes, absl::MakeSpan(row))) {
    const int64_t from =
        std::inner_product(row.begin(), row.end(), view.strides.begin(), view.offset);
    CopyElements(context.input(0), from, y, at, length, step);
  }
  return absl::OkStatus();
}

template <MakeStridedView kView>
absl::Status RunStrided(KernelContext& context) {
  return CopyThroughView(
      context, kView(context.input(0).shape(), context.output(0).shape(), context.attributes()));
}

absl::Status RunSlice(KernelContext& context) {
  return CopyThroughView(
      context, SliceView(context.input(0).shape(), ListOperand(context, 1), ListOperand(context, 2),
                         ListOperand(context, 3), ListOperand(context, 4)));
}

absl::Status RunConcat(KernelContext& context) {
  const int axis = AxisAttribute(context);
  Tensor& y = context.output(0);
  const AroundAxes whole(y.shape(), axis);
  int64_t at = 0;
  for (int i = 0; i < context.num_inputs(); ++i) {
    const int64_t length = context.input(i).dim(axis) * whole.inner;
    for (int64_t outer = 0; length > 0 && outer < whole.outer; ++outer) {
      CopyElements(context.input(i), outer * length, y, outer * whole.size * whole.inner + at,
                   length);
    }
    at += length;
  }
  return absl::OkStatus();
}

absl::Status RunSplit(KernelContext& context) {
  const int axis = AxisAttribute(context);
  const Tensor& x = context.input(0);
  const AroundAxes whole(x.shape(), axis);
  int64_t at = 0;
  for (int i = 0; i < context.num_outputs(); ++i) {
    const int64_t length = context.output(i).dim(axis) * whole.inner;
    for (int64_t outer = 0; length > 0 && outer < whole.outer; ++outer) {
      CopyElements(x, outer * whole.size * whole.inner + at, context.output(i), outer * length,
                   length);
    }
    at += length;
  }
  return absl::OkStatus();
}

absl::Status RunPad(KernelContext& context) {
  const Tensor& x = context.input(0);
  Tensor& y = context.output(0);
  const PadMode mode = PadModeOf(context.attributes());
  const PaddedAxes axes = ResolvePads(x.shape(), ListOperand(context, 1), ListOperand(context, 3));
  AxisNumbers index(y.rank(), 0);
  for (int64_t at = 0; at < y.size(); ++at, StepThrough(y.shape(), absl::MakeSpan(index))) {
    int64_t from = 0;
    for (int axis = 0; axis < y.rank() && from != PaddedAxis::kFill; ++axis) {
      const int64_t source = axes[axis].Source(mode, index[axis]);
      from = source == PaddedAxis::kFill ? source : from * x.dim(axis) + source;
    }
    if (from != PaddedAxis::kFill) {
      CopyElements(x, from, y, at, 1);
    } else if (context.has_input(2)) {
      CopyElements(context.input(2), 0, y, at, 1);
    } else {
      ClearElements(y, at, 1);
    }
  }
  return absl::OkStatus();
}

absl::Status RunRange(KernelContext& context) {
  Tensor& y = context.output(0);
  return VisitAmong<int16_t, int32_t, int64_t, float, double>(y.dtype(), [&]<class T>(T) {
    // For integers, index * delta may overflow even though start + index * delta fits, so the
    // arithmetic wraps.
    using Wide = std::conditional_t<std::integral<T>, int64_t, double>;
    const Wide start = *context.input(0).data<T>();
    const Wide delta = *context.input(2).data<T>();
    for (int64_t i = 0; i < y.size(); ++i) {
      y.mutable_data<T>()[i] = static_cast<T>(Plus(start, Times(static_cast<Wide>(i), delta)));
    }
    return absl::OkStatus();
  });
}

absl::Status RunReverseSequence(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int time_axis = AxisAttribute(context, attr::kTimeAxis);
  const int batch_axis = AxisAttribute(context, attr::kBatchAxis);
  const AroundAxes time(x.shape(), time_axis);
  const AroundAxes batch(x.shape(), batch_axis);
  // If time is the last axis, whole sequences are copied at once.
  const bool by_lines = time.inner == 1 && time.size > 1;
  const int64_t span = by_lines ? time.size : std::min(time.inner, batch.inner);
  for (int64_t at = 0; at < x.size(); at += span) {
    const int64_t length = IndexAt(context.input(1), at / batch.inner % batch.size);
    if (length < 0 || length > time.size) {
      return Invalid("a length of ", length, " is out of range for ", time.size, " steps");
    }
    if (by_lines) {
      CopyElements(x, at + length - 1, context.output(0), at, length, /*step=*/-1);
      CopyElements(x, at + length, context.output(0), at + length, span - length);
      continue;
    }
    const int64_t step = at / time.inner % time.size;
    const int64_t source = step < length ? length - 1 - step : step;
    CopyElements(x, at + (source - step) * time.inner, context.output(0), at, span);
  }
  return absl::OkStatus();
}

absl::Status RunTrilu(KernelContext& context) {
  const Tensor& x = context.input(0);
  Tensor& y = context.output(0);
  const int64_t rows = x.dim(x.rank() - 2);
  const int64_t columns = x.shape().back();
  const int64_t k =
      context.has_input(1) ? std::clamp(IndexAt(context.input(1), 0), -rows, columns) : 0;
  const bool lower = attr::kLower.Of(context);
  CopyElements(x, 0, y, 0, x.size());
  for (int64_t row = 0; row < x.size() / columns; ++row) {
    const int64_t edge = std::clamp<int64_t>(row % rows + k + (lower ? 1 : 0), 0, columns);
    ClearElements(y, row * columns + (lower ? edge : 0), lower ? columns - edge : edge);
  }
  return absl::OkStatus();
}

constexpr Entry kRearrangeKernels[] = {
    {OpId::kShape, RunShape, kTakesHalves},
    {OpId::kSize, RunSize, kTakesHalves},
    {OpId::kTranspose, RunStrided<TransposeView>, kTakesHalves},
    {OpId::kExpand, RunStrided<ExpandView>, kTakesHalves},
    {OpId::kTile, RunStrided<TileView>, kTakesHalves},
    {OpId::kDepthToSpace, RunStrided<DepthToSpaceView>, kTakesHalves},
    {OpId::kSpaceToDepth, RunStrided<SpaceToDepthView>, kTakesHalves},
    {OpId::kSlice, RunSlice, kTakesHalves},
    {OpId::kConcat, RunConcat, kTakesHalves},
    {OpId::kSplit, RunSplit, kTakesHalves},
    {OpId::kPad, RunPad, kTakesHalves},
    {OpId::kRange, RunRange},
    {OpId::kReverseSequence, RunReverseSequence, kTakesHalves},
    {OpId::kTrilu, RunTrilu, kTakesHalves},
};

}  // namespace

absl::Span<const Entry> RearrangeKernels() { return kRearrangeKernels; }

}  // namespace troupe::reference
