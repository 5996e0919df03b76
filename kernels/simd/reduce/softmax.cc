#include <algorithm>
#include <memory>
#include <string_view>

#include "kernels/common/axes.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/reduce/softmax.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

// AlongRow and DownColumns are the two ways to lay vectors over the lines that are normalised.
// `Reduce` combines `term(offset, lanes)` along a line, and `ForEach` visits the same offsets. In
// AlongRow, a vector holds consecutive elements of one line.
struct AlongRow {
  template <class By, class Term>
  HWY_INLINE Floats Reduce(const Term& term) const {
    return ReduceRow<By>(size, term);
  }
  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
    ForEachVector(size, body);
  }

  int64_t size;
};

// Here each lane belongs to a different line.
template <class Lanes>
struct DownColumns {
  template <class By, class Term>
  HWY_INLINE Floats Reduce(const Term& term) const {
    Floats total = Splat(By::kNeutral);
    for (int64_t i = 0; i < size; ++i) total = By::Combine(total, term(i * stride, lanes));
    return total;
  }
  template <class Body>
  HWY_INLINE void ForEach(const Body& body) const {
    for (int64_t i = 0; i < size; ++i) body(i * stride, lanes);
  }

  int64_t size;
  int64_t stride;
  Lanes lanes;
};

// Each pass over a line depends on the one before. Taking a few lines through each pass together
// hides that latency.
constexpr int64_t kLineGroup = 4;

// Normalises `count` lines (or vectors of lines), at most kLineGroup, that start `spacing` apart.
template <bool logarithm, class Walk>
HWY_INLINE void Normalize(const Walk walk, int64_t count, int64_t spacing, const float* x,
                          float* y) {
  Floats peaks[kLineGroup];
  Floats factors[kLineGroup];
  for (int64_t k = 0, at = 0; k < count; ++k, at += spacing) {
    peaks[k] = walk.template Reduce<PeakReducer>(
        [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA { return lanes.Load(x + at + i); });
  }
  for (int64_t k = 0, at = 0; k < count; ++k, at += spacing) {
    const Floats peak = peaks[k];
    const Floats sum =
        walk.template Reduce<SumReducer>([&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
          const Floats e = ExpOfNegative(hn::Sub(lanes.Load(x + at + i), peak));
          if (!logarithm) lanes.Store(e, y + at + i);
          return e;
        });
    factors[k] = logarithm ? Log(sum) : hn::Div(Splat(1), sum);
  }
  for (int64_t k = 0, at = 0; k < count; ++k, at += spacing) {
    const Floats peak = peaks[k];
    const Floats factor = factors[k];
    walk.ForEach([&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
      lanes.Store(logarithm ? hn::Sub(hn::Sub(lanes.Load(x + at + i), peak), factor)
                            : hn::Mul(lanes.Load(y + at + i), factor),
                  y + at + i);
    });
  }
}

template <bool logarithm>
HWY_NOINLINE void NormalizeColumns(int64_t size, int64_t stride, int64_t width, const float* x,
                                   float* y) {
  int64_t at = 0;
  while (const int64_t count = std::min(kLineGroup, (width - at) / kFloatLanes)) {
    Normalize<logarithm>(DownColumns<WholeVector>{size, stride}, count, kFloatLanes, x + at,
                         y + at);
    at += count * kFloatLanes;
  }
  if (kFloatLanes == 1 || at == width) return;
  const PartVector rest = {static_cast<size_t>(width - at)};
  Normalize<logarithm>(DownColumns<PartVector>{size, stride, rest}, 1, 0, x + at, y + at);
}

template <bool logarithm>
void NormalizeTinyRows(int64_t size, int64_t rows, const float* x, float* y) {
  HWY_ALIGN float columns[kTinyRow * kTinyRowBlock];
  for (int64_t first = 0; first < rows; first += kTinyRowBlock) {
    const int64_t count = std::min(kTinyRowBlock, rows - first);
    RowsToColumns(x + first * size, count, size, columns);
    NormalizeColumns<logarithm>(size, kTinyRowBlock, count, columns, columns);
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t row = 0; row < count; ++row) {
        y[(first + row) * size + i] = columns[i * kTinyRowBlock + row];
      }
    }
  }
}

template <bool logarithm>
void NormalizeRows(int64_t size, int64_t rows, const float* x, float* y) {
  if (size <= kTinyRow) return NormalizeTinyRows<logarithm>(size, rows, x, y);
  for (int64_t row = 0; row < rows; row += kLineGroup) {
    Normalize<logarithm>(AlongRow{size}, std::min(kLineGroup, rows - row), size, x + row * size,
                         y + row * size);
  }
}

template <bool logarithm>
void NormalizeLines(const AroundAxes shape, int64_t begin, int64_t end, const float* x, float* y) {
  if (shape.inner == 1) {
    const int64_t at = begin * shape.size;
    return NormalizeRows<logarithm>(shape.size, end - begin, x + at, y + at);
  }
  for (int64_t line = begin, width = 0; line < end; line += width) {
    width = std::min(end - line, shape.inner - line % shape.inner);
    const int64_t at = shape.LineStart(line);
    NormalizeColumns<logarithm>(shape.size, shape.inner, width, x + at, y + at);
  }
}

auto SoftmaxLines(bool logarithm) {
  return logarithm ? &NormalizeLines<true> : &NormalizeLines<false>;
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(SoftmaxLines);

class BoundSoftmax final : public BoundKernel {
 public:
  BoundSoftmax(Isa isa, const AroundAxes& shape, bool logarithm)
      : normalize_(TROUPE_FOR_ISA(isa, SoftmaxLines)(logarithm)), shape_(shape) {
    in_place_operands = Operands(0);
  }

  std::string_view name() const override { return "softmax"; }

  absl::Status Run(KernelContext& context) const override {
    // Strided lines go 16 to an item, to fill vectors.
    const int64_t grain = shape_.inner == 1 ? 1 : 16;
    const int64_t grains = DivideUp(shape_.lines(), grain);
    context.ParallelFor(grains, 10 + 0.3 * grain * shape_.size, [&](int64_t begin, int64_t end) {
      normalize_(shape_, begin * grain, std::min(end * grain, shape_.lines()),
                 context.input(0).data<float>(), context.output(0).mutable_data<float>());
    });
    return absl::OkStatus();
  }

 private:
  void (*normalize_)(AroundAxes, int64_t, int64_t, const float*, float*);
  AroundAxes shape_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackSoftmax(PackContext& context) {
  if (context.input(0).dtype != DType::kFloat32) return nullptr;
  return KernelBoundBy([isa = context.isa()](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    const AroundAxes shape = AroundAxes::Of(node.input_shape(0), attr::kAxis.Of(node));
    if (shape.size > kMaxFastAxis) return nullptr;
    return std::make_unique<BoundSoftmax>(isa, shape, node.node().Is(OpId::kLogSoftmax));
  });
}

constexpr Entry kSoftmaxKernels[] = {{OpId::kSoftmax, PackSoftmax},
                                     {OpId::kLogSoftmax, PackSoftmax}};

}  // namespace

absl::Span<const Entry> SoftmaxKernels() { return kSoftmaxKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
