// Quantize and Dequantize with one scale, and DynamicQuantize. All give the reference's bits.
#include "kernels/simd/int8/quantization.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>

#include "graph/base/dims.h"
#include "graph/ops/layers/quantization.h"
#include "kernels/common/axes.h"
#include "kernels/common/int8_range.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/int8/quantization.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/int8/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE void StoreIntegers(Ints v, T* to, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    StoreNarrowed(v, reinterpret_cast<uint8_t*>(to), count);
  } else {
    const hn::Rebind<T, IntTag> d;
    T lanes[kFloatLanes];
    hn::StoreU(hn::DemoteTo(d, v), d, lanes);
    std::memcpy(to, lanes, count * sizeof(T));
  }
}

template <class T>
HWY_INLINE Ints LoadIntegers(const T* from, int64_t count) {
  if constexpr (sizeof(T) == 1) {
    constexpr uint8_t kFlip = SignFlip(kDTypeOf<T>);
    return hn::Sub(LoadWidened(reinterpret_cast<const uint8_t*>(from), count, kFlip),
                   hn::Set(IntTag(), kFlip));
  } else {
    T lanes[kFloatLanes] = {};
    std::memcpy(lanes, from, count * sizeof(T));
    return hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<T, IntTag>(), lanes));
  }
}

// Multiplying by the inverse of the scale is quicker than dividing, and differs by under three
// units in the last place. That can change the rounded result only next to a tie, so this divides
// only there.
template <class T>
void QuantizeRow(const float* from, int64_t count, const RowConversion& conversion, void* to) {
  const int32_t zero = conversion.zero;
  const Floats step = Splat(conversion.scale);
  const float inverse = 1 / conversion.scale;
  const bool inverts = std::isnormal(conversion.scale) && std::isnormal(inverse);
  constexpr float kErrorOfInverse = (1 << 8 * sizeof(T)) * 0x1p-22f;
  const Floats surely_no_tie = Splat(inverts ? 0.5f - kErrorOfInverse : 0);
  const Floats low = Splat(static_cast<float>(std::numeric_limits<T>::min() - zero));
  const Floats high = Splat(static_cast<float>(std::numeric_limits<T>::max() - zero));
  const Floats shift = Splat(kRoundingShift);
  const Ints unshift = hn::Sub(hn::BitCast(IntTag(), shift), hn::Set(IntTag(), zero));
  const auto held = [&](Floats steps) TROUPE_VECTOR_LAMBDA {
    return hn::Min(hn::Max(hn::IfThenElseZero(hn::Eq(steps, steps), steps), low), high);
  };
  // The largest float below 0.5. Adding it and truncating rounds ties away from zero, and rounds
  // nothing below a tie up.
  const Floats half = Splat(0x1.fffffep-2f);
  const bool ties_away = conversion.ties_away;
  ForEachVector(count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    const Floats x = lanes.Load(from + i);
    Floats steps = held(hn::Mul(x, Splat(inverse)));
    Floats shifted = hn::Add(steps, shift);
    const Floats rest = hn::Abs(hn::Sub(steps, hn::Sub(shifted, shift)));
    if (HWY_UNLIKELY(!hn::AllTrue(FloatTag(), hn::Lt(rest, surely_no_tie)))) {
      steps = held(hn::Div(x, step));
      if (ties_away) steps = hn::Trunc(hn::Add(steps, hn::CopySignToAbs(half, steps)));
      shifted = hn::Add(steps, shift);
    }
    StoreIntegers(hn::Sub(hn::BitCast(IntTag(), shifted), unshift), static_cast<T*>(to) + i,
                  LaneCount(lanes));
  });
}

template <class T>
void DequantizeRow(const void* from, int64_t count, const RowConversion& conversion, float* to) {
  const Ints zero = hn::Set(IntTag(), conversion.zero);
  const Floats scale = Splat(conversion.scale);
  ForEachVector(count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    const Ints stored = LoadIntegers(static_cast<const T*>(from) + i, LaneCount(lanes));
    lanes.Store(hn::Mul(hn::ConvertTo(FloatTag(), hn::Sub(stored, zero)), scale), to + i);
  });
}

template <class T>
constexpr RowConverters kConvertersOf = {QuantizeRow<T>, DequantizeRow<T>};

const RowConverters* TargetRowConverters(DType dtype) {
  if (dtype == DType::kInt8) return &kConvertersOf<int8_t>;
  if (dtype == DType::kUInt8) return &kConvertersOf<uint8_t>;
  return dtype == DType::kInt16 ? &kConvertersOf<int16_t> : nullptr;
}

// Writes the minimum and the maximum of a row, extended to include zero. NaNs are ignored.
void FindExtremes(const float* row, int64_t count, float* extremes) {
  Floats least[2] = {Splat(0), Splat(0)};
  Floats greatest[2] = {Splat(0), Splat(0)};
  const auto meet = [&](int chain, Floats x) TROUPE_VECTOR_LAMBDA {
    x = hn::IfThenElseZero(hn::Eq(x, x), x);
    least[chain] = hn::Min(least[chain], x);
    greatest[chain] = hn::Max(greatest[chain], x);
  };
  for (; count >= 2 * kFloatLanes; count -= 2 * kFloatLanes, row += 2 * kFloatLanes) {
    meet(0, WholeVector().Load(row));
    meet(1, WholeVector().Load(row + kFloatLanes));
  }
  ForEachVector(count,
                [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA { meet(0, lanes.Load(row + i)); });
  extremes[0] = hn::GetLane(hn::MinOfLanes(FloatTag(), hn::Min(least[0], least[1])));
  extremes[1] = hn::GetLane(hn::MaxOfLanes(FloatTag(), hn::Max(greatest[0], greatest[1])));
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {
namespace {

HWY_EXPORT(TargetRowConverters);
HWY_EXPORT(FindExtremes);

constexpr int64_t kConversionChunk = 1024;
constexpr double kConversionChunkNs = 70;

// Calls `visit(first, count)`, in parallel, on spans of elements that cover the first operand.
void ForEachConvertedSpan(KernelContext& context, absl::FunctionRef<void(int64_t, int64_t)> visit) {
  const int64_t size = context.input(0).size();
  context.ParallelFor(DivideUp(size, kConversionChunk), kConversionChunkNs,
                      [&](int64_t begin, int64_t end) {
                        const int64_t first = begin * kConversionChunk;
                        visit(first, std::min(end * kConversionChunk, size) - first);
                      });
}

void QuantizeAll(KernelContext& context, const RowConverters& rows, const RowConversion& how) {
  Tensor& output = context.output(0);
  ForEachConvertedSpan(context, [&](int64_t first, int64_t count) {
    rows.quantize(context.input(0).data<float>() + first, count, how,
                  output.mutable_data<std::byte>() + first * SizeOf(output.dtype()));
  });
}

class BoundConversion final : public BoundKernel {
 public:
  BoundConversion(const RowConverters& rows, const NodeView& node) : rows_(rows) {
    if (const std::optional<Quantization> stated = QuantizationIn(node.attributes())) {
      stated_ = {stated->scales[0], stated->zero_points[0]};
    }
    stated_.ties_away = node.node().Is(OpId::kQuantize) && attr::kTies.Of(node) == "away";
  }

  std::string_view name() const override { return "quantization"; }

  absl::Status Run(KernelContext& context) const override {
    RowConversion how = stated_;
    if (context.has_input(1)) how.scale = *context.input(1).data<float>();
    if (context.has_input(2)) {
      float zero = 0;
      rows_.dequantize(context.input(2).data(), 1, {}, &zero);
      how.zero = static_cast<int32_t>(zero);
    }
    const Tensor& x = context.input(0);
    if (x.dtype() == DType::kFloat32) {
      QuantizeAll(context, rows_, how);
      return absl::OkStatus();
    }
    ForEachConvertedSpan(context, [&](int64_t first, int64_t count) {
      rows_.dequantize(x.data<std::byte>() + first * SizeOf(x.dtype()), count, how,
                       context.output(0).mutable_data<float>() + first);
    });
    return absl::OkStatus();
  }

 private:
  const RowConverters& rows_;
  RowConversion stated_;
};

// If there are several slices, each with its own scale, threads divide the slices. If there is one,
// they divide its chunks.
class BoundDynamicQuantize final : public BoundKernel {
 public:
  BoundDynamicQuantize(Isa isa, const NodeView& node)
      : rows_(*RowConverters::For(isa, DType::kUInt8)),
        find_extremes_(TROUPE_FOR_ISA(isa, FindExtremes)),
        symmetric_(attr::kSymmetric.Of(node)),
        slices_(node.input_shape(0), 0, attr::kBatchAxes.Of(node)),
        chunks_(slices_.size == 1 ? DivideUp(slices_.inner, kConversionChunk) : 0) {
    if (chunks_ > 1) scratch_bytes = 2 * chunks_ * sizeof(float);
  }

  std::string_view name() const override { return "dynamic quantization"; }

  absl::Status Run(KernelContext& context) const override {
    if (chunks_ > 1) {
      QuantizeByChunks(context);
    } else {
      QuantizeBySlices(context);
    }
    return absl::OkStatus();
  }

 private:
  void QuantizeByChunks(KernelContext& context) const {
    auto* const partial = reinterpret_cast<float*>(context.scratch());
    std::fill_n(partial, 2 * chunks_, 0.0f);
    ForEachConvertedSpan(context, [&](int64_t first, int64_t count) {
      find_extremes_(context.input(0).data<float>() + first, count,
                     partial + first / kConversionChunk * 2);
    });
    QuantizeAll(context, rows_, Choose(context, 0, partial, 2 * chunks_));
  }

  void QuantizeBySlices(KernelContext& context) const {
    constexpr double kChoiceNs = 30;
    const int64_t size = slices_.inner;
    const double slice_ns =
        kChoiceNs + 2 * kConversionChunkNs * static_cast<double>(size) / kConversionChunk;
    const float* x = context.input(0).data<float>();
    auto* bytes = context.output(0).mutable_data<uint8_t>();
    context.ParallelFor(slices_.size, slice_ns, [&](int64_t begin, int64_t end) {
      // Each slice's scale is chosen one iteration ahead, so that the divisions in Choose overlap
      // with quantising the slice before.
      RowConversion next = Choose(context, begin, x + begin * size, size);
      for (int64_t i = begin; i < end; ++i) {
        const RowConversion how = next;
        if (i + 1 < end) next = Choose(context, i + 1, x + (i + 1) * size, size);
        rows_.quantize(x + i * size, size, how, bytes + i * size);
      }
    });
  }

  // Chooses the scale and the zero point for `count` numbers, and writes them to the outputs at
  // index `slice`.
  RowConversion Choose(KernelContext& context, int64_t slice, const float* numbers,
                       int64_t count) const {
    float extremes[2];
    find_extremes_(numbers, count, extremes);
    const Int8Range range(extremes[0], extremes[1], symmetric_);
    context.output(1).mutable_data<float>()[slice] = range.scale;
    context.output(2).mutable_data<uint8_t>()[slice] = range.zero_point;
    return {range.scale, range.zero_point};
  }

  const RowConverters& rows_;
  void (*find_extremes_)(const float*, int64_t, float*);
  bool symmetric_;
  AroundAxes slices_;
  int64_t chunks_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackConversion(PackContext& context) {
  DType floats = context.input(0).dtype;
  DType integers = context.output(0).dtype;
  if (context.node().Is(OpId::kDequantize)) std::swap(floats, integers);
  const RowConverters* rows = RowConverters::For(context.isa(), integers);
  if (rows == nullptr || floats != DType::kFloat32 || attr::kScales.Of(context).size() > 1 ||
      (context.has_input(1) && context.input(1).dtype != DType::kFloat32)) {
    return nullptr;
  }
  return KernelBoundBy([rows](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    for (const int operand : {1, 2}) {
      if (node.has_input(operand) && Product(node.input_shape(operand)) != 1) return nullptr;
    }
    return std::make_unique<BoundConversion>(*rows, node);
  });
}

absl::StatusOr<std::unique_ptr<Kernel>> PackDynamicQuantize(PackContext& context) {
  if (context.input(0).dtype != DType::kFloat32) return nullptr;
  return KernelBoundBy([isa = context.isa()](const NodeView& node) {
    return std::make_unique<BoundDynamicQuantize>(isa, node);
  });
}

constexpr Entry kQuantizationKernels[] = {{OpId::kQuantize, PackConversion},
                                          {OpId::kDequantize, PackConversion},
                                          {OpId::kDynamicQuantize, PackDynamicQuantize}};

}  // namespace

const RowConverters* RowConverters::For(Isa isa, DType dtype) {
  return TROUPE_FOR_ISA(isa, TargetRowConverters)(dtype);
}

absl::Span<const Entry> QuantizationKernels() { return kQuantizationKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
