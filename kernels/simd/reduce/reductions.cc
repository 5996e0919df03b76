#include "kernels/simd/reduce/reductions.h"

#include <algorithm>
#include <string_view>

#include "graph/base/dims.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/tiling/work_grid.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce/reductions.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// A row's place in the order of operations does not depend on how many follow it. So zeros at the
// end, as in the pooling of a padded sequence, do not change a sum's bits.
template <class Reducer>
HWY_NOINLINE void ReduceColumns(const float* x, int64_t rows, int64_t stride, int64_t width,
                                float divisor, float* y) {
  // Long rows are reduced eight at a time, which is few enough streams for the hardware prefetcher.
  const int64_t group = stride > kTinyRowBlock ? 8 : rows;
  for (int64_t first = 0; first < rows; first += group) {
    const int64_t count = std::min(group, rows - first);
    // ReduceVectors has four chains, and would put the rows after the last four on the first.
    const int64_t terms = count < 4 ? count : RoundUp(count, 4);
    const bool divides = first + count == rows && divisor != 1;
    ForEachVector(width, [&](int64_t column, auto lanes) TROUPE_VECTOR_LAMBDA {
      const float* top = x + first * stride + column;
      Floats total = ReduceVectors<Reducer>(terms, [&](int64_t row) TROUPE_VECTOR_LAMBDA {
        return row < count ? lanes.Load(top + row * stride) : Splat(Reducer::kNeutral);
      });
      if (first > 0) total = Reducer::Combine(total, lanes.Load(y + column));
      lanes.Store(divides ? hn::Div(total, Splat(divisor)) : total, y + column);
    });
  }
}

template <class Reducer>
void ReduceRows(const float* x, int64_t rows, int64_t size, float divisor, float* y) {
  if (size > kTinyRow) {
    for (int64_t row = 0; row < rows; ++row) {
      y[row] = hn::GetLane(ReduceRow<Reducer>(x + row * size, size)) / divisor;
    }
    return;
  }
  HWY_ALIGN float columns[kTinyRow * kTinyRowBlock];
  for (int64_t first = 0; first < rows; first += kTinyRowBlock) {
    const int64_t count = std::min(kTinyRowBlock, rows - first);
    RowsToColumns(x + first * size, count, size, columns);
    ReduceColumns<Reducer>(columns, size, kTinyRowBlock, count, divisor, y + first);
  }
}

template <class Reducer>
constexpr MatrixReducers kReducersBy = {ReduceRows<Reducer>, ReduceColumns<Reducer>};

MatrixReducers ReducersFor(Reduction reduction) {
  if (reduction == Reduction::kMax) return kReducersBy<MaxReducer>;
  return reduction == Reduction::kMin ? kReducersBy<MinReducer> : kReducersBy<SumReducer>;
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(ReducersFor);

// A long axis is cut into bands. Each is reduced on its own, and then the partial results are
// reduced. That lets threads share the axis, and keeps sums accurate. The bands depend only on the
// shape, so the bits do not depend on threads.
class AxisReduction {
 public:
  AxisReduction(Isa isa, Reduction reduction, const AroundAxes& shape)
      : reducers_(TROUPE_FOR_ISA(isa, ReducersFor)(reduction)),
        shape_(shape),
        band_rows_(std::max(kMinBandRows, kBandElements / shape.inner)),
        bands_(shape.outer, DivideUp(shape.size, band_rows_), shape.inner),
        divisor_(reduction == Reduction::kMean ? shape.size : 1) {
    if (shape.size > band_rows_) scratch_floats_ = bands_.lines() * bands_.size;
  }

  int64_t results() const { return shape_.lines(); }
  int64_t scratch_floats() const { return scratch_floats_; }

  void Run(Context& context, const float* x, float* partial, float* y) const {
    if (scratch_floats_ == 0 && shape_.inner == 1) {
      context.ParallelFor(shape_.outer, 2 + 0.06 * shape_.size, [&](int64_t begin, int64_t end) {
        reducers_.rows(x + begin * shape_.size, end - begin, shape_.size, divisor_, y + begin);
      });
    } else if (scratch_floats_ == 0) {
      ReduceBands(context, x, shape_, shape_.size, divisor_, y);
    } else {
      ReduceBands(context, x, shape_, band_rows_, 1, partial);
      ReduceBands(context, partial, bands_, bands_.size, divisor_, y);
    }
  }

 private:
  static constexpr int64_t kBandElements = 4096;
  static constexpr int64_t kMinBandRows = 32;
  static constexpr int64_t kTileWidth = 512;

  void ReduceBands(Context& context, const float* x, const AroundAxes& shape, int64_t band_rows,
                   float divisor, float* y) const {
    const int64_t bands = DivideUp(shape.size, band_rows);
    const AxisParts inner = {shape.inner, /*part_size=*/64};
    const double total_ns = static_cast<double>(shape.outer * bands) *
                            (3 + 0.06 * static_cast<double>(band_rows * shape.inner));
    const auto reduce = [&](Range range, Range parts) {
      const Range columns = inner.Span(parts);
      for (int64_t band = range.begin; band < range.end; ++band) {
        const int64_t row = band % bands * band_rows;
        const int64_t rows = std::min(band_rows, shape.size - row);
        const float* from = x + (band / bands * shape.size + row) * shape.inner;
        float* to = y + band * shape.inner;
        if (shape.inner == 1) {
          reducers_.rows(from, 1, rows, divisor, to);
          continue;
        }
        for (int64_t column = columns.begin; column < columns.end; column += kTileWidth) {
          reducers_.columns(from + column, rows, shape.inner,
                            std::min(kTileWidth, columns.end - column), divisor, to + column);
        }
      }
    };
    WorkGrid(shape.outer * bands, inner.count()).ParallelFor(context, total_ns, reduce);
  }

  MatrixReducers reducers_;
  AroundAxes shape_;
  int64_t band_rows_;
  AroundAxes bands_;
  float divisor_;
  int64_t scratch_floats_ = 0;
};

// Axes that are not neighbours are reduced one after another, through the scratch.
class BoundReduction final : public BoundKernel {
 public:
  BoundReduction(Isa isa, Reduction reduction, absl::Span<const AroundAxes> shapes) {
    for (const AroundAxes& shape : shapes) {
      const AxisReduction& step = steps_.emplace_back(isa, reduction, shape);
      const int64_t results = steps_.size() < shapes.size() ? step.results() : 0;
      scratch_bytes += (step.scratch_floats() + results) * sizeof(float);
    }
  }

  std::string_view name() const override { return "reduction"; }

  absl::Status Run(KernelContext& context) const override {
    const auto* x = context.input(0).data<float>();
    auto* scratch = reinterpret_cast<float*>(context.scratch());
    for (const AxisReduction& step : absl::MakeSpan(steps_).first(steps_.size() - 1)) {
      float* y = scratch + step.scratch_floats();
      step.Run(context, x, scratch, y);
      x = y;
      scratch = y + step.results();
    }
    steps_.back().Run(context, x, scratch, context.output(0).mutable_data<float>());
    return absl::OkStatus();
  }

 private:
  absl::InlinedVector<AxisReduction, 1> steps_;
};

template <Reduction reduction>
absl::StatusOr<std::unique_ptr<Kernel>> PackReduction(PackContext& context) {
  if (context.input(0).dtype != DType::kFloat32) return nullptr;
  return KernelBoundBy([isa = context.isa()](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    const ReductionSteps steps = StepsOfReduction(node);
    if (steps.empty()) return nullptr;
    return std::make_unique<BoundReduction>(isa, reduction, steps);
  });
}

constexpr Entry kReductionKernels[] = {
    {OpId::kReduceSum, PackReduction<Reduction::kSum>},
    {OpId::kReduceMean, PackReduction<Reduction::kMean>},
    {OpId::kReduceMax, PackReduction<Reduction::kMax>},
    {OpId::kReduceMin, PackReduction<Reduction::kMin>},
};

}  // namespace

std::unique_ptr<BoundKernel> BindReduction(Isa isa, Reduction reduction, const AroundAxes& shape) {
  return std::make_unique<BoundReduction>(isa, reduction, absl::MakeSpan(&shape, 1));
}

ReductionSteps StepsOfReduction(const NodeView& node) {
  const Shape shape = node.input_shape(0);
  const uint32_t mask = node.has_input(1) ? MaskOfAxes(*node.ints(1), shape.size()) : kAllAxes;
  const AxisSubset reduced = AxisSubset::Of(shape, mask);
  int64_t size = Product(shape);
  if (size == 0) return {};
  if (reduced.rank == 0) return {{1, 1, size}};
  ReductionSteps steps;
  // Going from the outermost axis leaves the strides of the others as they are.
  for (int i = reduced.rank; i-- > 0;) {
    size /= reduced.sizes[i];
    steps.emplace_back(size / reduced.strides[i], reduced.sizes[i], reduced.strides[i]);
  }
  return steps;
}

absl::Span<const Entry> ReductionKernels() { return kReductionKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
