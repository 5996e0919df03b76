// Quantize and Dequantize with one scale, and DynamicQuantize. All give the reference's bits.
#include "kernels/simd/quantization.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <type_traits>

#include "graph/dims.h"
#include "graph/ops/quantization.h"
#include "kernels/byte_range.h"
#include "kernels/simd/bound_by.h"
#include "kernels/simd/dispatch.h"
#include "kernels/simd/families.h"
#include "kernels/simd/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/quantization.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/bytes-inl.h"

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

template <class T>
void QuantizeRow(const float* from, int64_t count, const RowConversion& conversion, void* to) {
  const int32_t zero = conversion.zero;
  const bool divides = conversion.scale != 1;
  const Floats step = Splat(conversion.scale);
  const Floats low = Splat(static_cast<float>(std::numeric_limits<T>::min() - zero));
  const Floats high = Splat(static_cast<float>(std::numeric_limits<T>::max() - zero));
  const Floats shift = Splat(kRoundingShift);
  const Ints unshift = hn::Sub(hn::BitCast(IntTag(), shift), hn::Set(IntTag(), zero));
  // The float just below a half, so that adding it carries only from ties and beyond.
  const std::optional<float> half =
      conversion.ties_away ? std::optional(0x1.fffffep-2f) : std::nullopt;
  ForEachVector(count, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
    Floats steps = lanes.Load(from + i);
    if (divides) steps = hn::Div(steps, step);
    steps = hn::Min(hn::Max(hn::IfThenElseZero(hn::Eq(steps, steps), steps), low), high);
    if (half) steps = hn::Trunc(hn::Add(steps, hn::CopySignToAbs(Splat(*half), steps)));
    StoreIntegers(hn::Sub(hn::BitCast(IntTag(), hn::Add(steps, shift)), unshift),
                  static_cast<T*>(to) + i, LaneCount(lanes));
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

// The least and the greatest of zero and the numbers in a row.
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

// Calls `visit(first, count)` on runs of whole chunks of the first operand.
void ForEachConvertedRun(KernelContext& context, absl::FunctionRef<void(int64_t, int64_t)> visit) {
  const int64_t size = context.input(0).size();
  context.ParallelFor(DivideUp(size, kConversionChunk), kConversionChunkNs,
                      [&](int64_t begin, int64_t end) {
                        const int64_t first = begin * kConversionChunk;
                        visit(first, std::min(end * kConversionChunk, size) - first);
                      });
}

void QuantizeAll(KernelContext& context, const RowConverters& rows, const RowConversion& how) {
  Tensor& output = context.output(0);
  ForEachConvertedRun(context, [&](int64_t first, int64_t count) {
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
    stated_.ties_away = node.attributes().String("ties") == "away";
  }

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
    ForEachConvertedRun(context, [&](int64_t first, int64_t count) {
      rows_.dequantize(x.data<std::byte>() + first * SizeOf(x.dtype()), count, how,
                       context.output(0).mutable_data<float>() + first);
    });
    return absl::OkStatus();
  }

 private:
  const RowConverters& rows_;
  RowConversion stated_;
};

class BoundDynamicQuantize final : public BoundKernel {
 public:
  BoundDynamicQuantize(Isa isa, int64_t size)
      : rows_(*RowConverters::For(isa, DType::kUInt8)),
        find_extremes_(TROUPE_FOR_ISA(isa, FindExtremes)),
        chunks_(DivideUp(size, kConversionChunk)) {
    scratch_bytes = 2 * chunks_ * sizeof(float);
  }

  absl::Status Run(KernelContext& context) const override {
    auto* const partial = reinterpret_cast<float*>(context.scratch());
    std::fill_n(partial, 2 * chunks_, 0.0f);
    ForEachConvertedRun(context, [&](int64_t first, int64_t count) {
      find_extremes_(context.input(0).data<float>() + first, count,
                     partial + first / kConversionChunk * 2);
    });
    float extremes[2];
    find_extremes_(partial, 2 * chunks_, extremes);
    const ByteRange range(extremes[0], extremes[1]);
    *context.output(1).mutable_data<float>() = range.scale;
    *context.output(2).mutable_data<uint8_t>() = range.zero_point;
    QuantizeAll(context, rows_, {range.scale, range.zero_point});
    return absl::OkStatus();
  }

 private:
  const RowConverters& rows_;
  void (*find_extremes_)(const float*, int64_t, float*);
  int64_t chunks_;
};

absl::StatusOr<std::unique_ptr<Kernel>> PackConversion(PackContext& context) {
  DType floats = context.input(0).dtype;
  DType integers = context.output(0).dtype;
  if (context.node().Is("Dequantize")) std::swap(floats, integers);
  const RowConverters* rows = RowConverters::For(context.isa(), integers);
  if (rows == nullptr || floats != DType::kFloat32 ||
      context.attributes().Floats("scales").size() > 1 ||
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
    return std::make_unique<BoundDynamicQuantize>(isa, Product(node.input_shape(0)));
  });
}

constexpr Entry kQuantizationKernels[] = {{"Quantize", PackConversion},
                                          {"Dequantize", PackConversion},
                                          {"DynamicQuantize", PackDynamicQuantize}};

}  // namespace

const RowConverters* RowConverters::For(Isa isa, DType dtype) {
  return TROUPE_FOR_ISA(isa, TargetRowConverters)(dtype);
}

absl::Span<const Entry> QuantizationKernels() { return kQuantizationKernels; }

}  // namespace troupe::simd
#endif  // HWY_ONCE
