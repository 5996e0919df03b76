#include "kernels/reference/layers/quantization.h"

#include <algorithm>
#include <cmath>

#include "graph/ir/attribute_keys.h"
#include "kernels/common/axes.h"
#include "kernels/common/int8_range.h"
#include "kernels/reference/layers/linear.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

template <class T>
Tensor Borrowed(absl::Span<const T> values) {
  return Tensor::Wrap({std::ssize(values)}, values.data());
}

// A Quantize's or Dequantize's parameter: from its operand if that is present, and otherwise from
// its attribute.
Spread StatedSpread(const KernelContext& context, int operand, const Tensor& attribute) {
  return {context.has_input(operand) ? context.input(operand) : attribute, context.input(0).shape(),
          attr::kAxis.Of(context), 0};
}
Spread StatedScales(const KernelContext& context) {
  return StatedSpread(context, 1, Borrowed(attr::kScales.Of(context)));
}
Spread StatedZeroPoints(const KernelContext& context) {
  return StatedSpread(context, 2, Borrowed(attr::kZeroPoints.Of(context)));
}

absl::Status Quantize(KernelContext& context) {
  QuantizeInto(context.input(0), StatedScales(context), StatedZeroPoints(context),
               attr::kTies.Of(context) == "away", context.output(0));
  return absl::OkStatus();
}

absl::Status Dequantize(KernelContext& context) {
  DequantizeInto(context.input(0), StatedScales(context), StatedZeroPoints(context),
                 context.output(0));
  return absl::OkStatus();
}

absl::Status DynamicQuantize(KernelContext& context) {
  const Tensor& x = context.input(0);
  Tensor& scales = context.output(1);
  Tensor& zero_points = context.output(2);
  const int64_t size = AroundAxes(x.shape(), 0, scales.rank()).inner;
  for (int64_t i = 0; i < scales.size(); ++i) {
    float least = 0;
    float greatest = 0;
    ForEachWide(x, i * size, 1, size, [&](int64_t, double value) {
      least = std::min(least, static_cast<float>(value));
      greatest = std::max(greatest, static_cast<float>(value));
    });
    const Int8Range range(least, greatest, attr::kSymmetric.Of(context));
    scales.mutable_data<float>()[i] = range.scale;
    zero_points.mutable_data<uint8_t>()[i] = range.zero_point;
  }
  QuantizeInto(x, {scales, x.shape(), 0, 0}, {zero_points, x.shape(), 0, 0}, /*ties_away=*/false,
               context.output(0));
  return absl::OkStatus();
}

// An operand of an integer product, minus its zero points. Those lie along `axis`.
absl::StatusOr<Tensor> Centered(KernelContext& context, int operand, int axis) {
  const Tensor& x = context.input(operand);
  const Spread zero_points(context.has_input(operand + 2) ? context.input(operand + 2) : Tensor(),
                           x.shape(), axis, 0);
  TROUPE_ASSIGN_OR_RETURN(Tensor centered, context.Allocate(DType::kFloat64, x.shape()));
  ForEachWide(x, 0, 1, x.size(), [&](int64_t i, double value) {
    centered.mutable_data<double>()[i] = value - zero_points[i];
  });
  return centered;
}

// Sums in float64 are exact here.
template <auto kMultiply, int kFirstAxis, int kSecondAxis>
absl::Status IntegerProduct(KernelContext& context) {
  TROUPE_ASSIGN_OR_RETURN(const Tensor first, Centered(context, 0, kFirstAxis));
  TROUPE_ASSIGN_OR_RETURN(const Tensor second, Centered(context, 1, kSecondAxis));
  TROUPE_ASSIGN_OR_RETURN(Tensor sums,
                          context.Allocate(DType::kFloat64, context.output(0).shape()));
  TROUPE_RETURN_IF_ERROR(kMultiply(context, first, second, sums));
  Narrow(sums.data<double>(), sums.size(), context.output(0), 0);
  return absl::OkStatus();
}

constexpr Entry kQuantizationKernels[] = {
    {OpId::kQuantize, Quantize},
    {OpId::kDequantize, Dequantize},
    {OpId::kDynamicQuantize, DynamicQuantize},
    {OpId::kIntegerMatMul, IntegerProduct<MultiplyInto, -2, -1>},
    {OpId::kIntegerConv, IntegerProduct<ConvolveInto, 0, 0>},
};

}  // namespace

Spread::Spread(const Tensor& values, const Shape& over, int64_t axis, double fallback)
    : values_(values), fallback_(fallback) {
  if (values.size() == 1) fallback_ = ReadWide(values, 0);
  if (values.size() <= 1 || values.shape() == over) return;
  const int first = PositiveAxis(axis, over.size());
  span_ = AroundAxes(over, first, first + values.rank()).inner;
}

double Spread::operator[](int64_t index) const {
  return values_.size() <= 1 ? fallback_ : ReadWide(values_, index / span_ % values_.size());
}

void Spread::Read(int64_t first, int64_t count, double* to) const {
  for (int64_t done = 0, size = 0; done < count; done += size) {
    const int64_t index = first + done;
    if (is_uniform() || span_ > 1) {
      size = is_uniform() ? count : std::min(count - done, span_ - index % span_);
      std::fill_n(to + done, size, (*this)[index]);
    } else {
      size = std::min(count - done, values_.size() - index % values_.size());
      Widen(values_, index % values_.size(), 1, size, to + done);
    }
  }
}

void QuantizeInto(const Tensor& x, const Spread& scales, const Spread& zero_points, bool ties_away,
                  Tensor& output) {
  ForEachWide(x, 0, 1, x.size(), [&](int64_t i, double value) {
    const float steps = static_cast<float>(value) / static_cast<float>(scales[i]);
    const double rounded = ties_away ? std::round(steps) : std::nearbyint(steps);
    WriteWide((std::isnan(steps) ? 0 : rounded) + zero_points[i], output, i);
  });
}

void DequantizeInto(const Tensor& x, const Spread& scales, const Spread& zero_points,
                    Tensor& output) {
  if (x.dtype() == DType::kInt32 && scales.is_uniform() && zero_points.is_uniform()) {
    return Generate(
        output.mutable_data<float>(), x.size(),
        [from = x.data<int32_t>(), zero = zero_points[0], scale = static_cast<float>(scales[0])](
            int64_t i) { return static_cast<float>(from[i] - zero) * scale; });
  }
  double values[kWideChunk], zeros[kWideChunk], factors[kWideChunk];
  for (int64_t first = 0; first < x.size(); first += kWideChunk) {
    const int64_t count = std::min(kWideChunk, x.size() - first);
    Widen(x, first, 1, count, values);
    if (first == 0 || !zero_points.is_uniform()) zero_points.Read(first, count, zeros);
    if (first == 0 || !scales.is_uniform()) scales.Read(first, count, factors);
    Generate(output.mutable_data<float>() + first, count, [&](int64_t i) {
      return static_cast<float>(values[i] - zeros[i]) * static_cast<float>(factors[i]);
    });
  }
}

absl::Span<const Entry> QuantizationKernels() { return kQuantizationKernels; }

}  // namespace troupe::reference
