// ArgMax and ArgMin of floats. The first NaN beats every number.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>

#include "kernels/common/axes.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce/arg_min_max.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// Returns the index of the first maximum of `sign` times the row. Lanes past the row's end load as
// zeros and may match, but a real match always comes before them.
int64_t IndexOfPeak(const float* row, int64_t size, Floats sign) {
  const Floats peak = ReduceRow<MaxReducer>(size, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    return hn::Mul(lanes.Load(row + i), sign);
  });
  for (int64_t i = 0;; i += kFloatLanes) {
    const Floats x = i + kFloatLanes <= size
                         ? WholeVector().Load(row + i)
                         : PartVector{static_cast<size_t>(size - i)}.Load(row + i);
    const auto found = hn::Or(hn::Eq(hn::Mul(x, sign), peak), hn::Not(hn::Eq(x, x)));
    if (const intptr_t lane = hn::FindFirstTrue(FloatTag(), found); lane >= 0) return i + lane;
  }
}

// The same for `count` adjacent lines whose elements are `stride` apart. Each lane handles one
// line.
void IndicesOfPeaks(const float* top, int64_t size, int64_t stride, int64_t count, Floats sign,
                    int64_t* indices) {
  ForEachVector(count, [&](int64_t column, auto lanes) TROUPE_VECTOR_LAMBDA {
    Floats peak = hn::Mul(lanes.Load(top + column), sign);
    Floats index = Splat(0);
    for (int64_t i = 1; i < size; ++i) {
      const Floats x = hn::Mul(lanes.Load(top + i * stride + column), sign);
      const auto beats = hn::AndNot(hn::Le(x, peak), hn::Eq(peak, peak));
      peak = hn::IfThenElse(beats, x, peak);
      index = hn::IfThenElse(beats, Splat(static_cast<float>(i)), index);
    }
    HWY_ALIGN float found[kFloatLanes];
    hn::Store(index, FloatTag(), found);
    std::copy_n(found, std::min(kFloatLanes, count - column), indices + column);
  });
}

// Finds the maximum of `sign` times x along each of the lines [begin, end).
void FindPeaks(const float* x, const AroundAxes& shape, float sign, int64_t begin, int64_t end,
               int64_t* indices) {
  for (int64_t line = begin, count = 1; line < end; line += count) {
    if (shape.inner == 1) {
      indices[line] = IndexOfPeak(x + line * shape.size, shape.size, Splat(sign));
    } else {
      count = std::min(shape.inner - line % shape.inner, end - line);
      IndicesOfPeaks(x + shape.LineStart(line), shape.size, shape.inner, count, Splat(sign),
                     indices + line);
    }
  }
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(FindPeaks);

class BoundArgExtreme final : public BoundKernel {
 public:
  BoundArgExtreme(Isa isa, const AroundAxes& shape, float sign)
      : find_(TROUPE_FOR_ISA(isa, FindPeaks)), shape_(shape), sign_(sign) {}

  std::string_view name() const override { return "arg min max"; }

  absl::Status Run(KernelContext& context) const override {
    const double line_ns = 5 + 0.15 * static_cast<double>(shape_.size);
    context.ParallelFor(shape_.lines(), line_ns, [&](int64_t begin, int64_t end) {
      find_(context.input(0).data<float>(), shape_, sign_, begin, end,
            context.output(0).mutable_data<int64_t>());
    });
    return absl::OkStatus();
  }

 private:
  decltype(&HWY_STATIC_DISPATCH(FindPeaks)) find_;
  AroundAxes shape_;
  float sign_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackArgExtreme(PackContext& context) {
  if (context.input(0).dtype != DType::kFloat32 || attr::kLast.Of(context)) return nullptr;
  return KernelBoundBy([isa = context.isa()](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    const AroundAxes shape = AroundAxes::Of(node.input_shape(0), attr::kAxis.Of(node));
    if (shape.size == 0 || shape.size > kMaxFastAxis) return nullptr;
    return std::make_unique<BoundArgExtreme>(isa, shape, node.node().Is(OpId::kArgMax) ? 1 : -1);
  });
}

constexpr Entry kArgExtremeKernels[] = {{OpId::kArgMax, PackArgExtreme},
                                        {OpId::kArgMin, PackArgExtreme}};

}  // namespace

absl::Span<const Entry> ArgExtremeKernels() { return kArgExtremeKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
