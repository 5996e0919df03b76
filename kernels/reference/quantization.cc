#include "kernels/reference/quantization.h"

#include <algorithm>
#include <cmath>

#include "graph/dims.h"
#include "kernels/byte_range.h"
#include "kernels/reference/families.h"
#include "kernels/reference/linear.h"
#include "kernels/reference/wide.h"

namespace troupe::reference {
namespace {

// From the operand of a Quantize or a Dequantize, or else from its attribute.
Spread StatedSpread(const KernelContext& context, int operand, const Tensor& attribute) {
  return {context.has_input(operand) ? context.input(operand) : attribute, context.input(0).shape(),
          context.attributes().Int("axis"), 0};
}
Spread StatedScales(const KernelContext& context) {
  return StatedSpread(context, 1, Borrowed(context.attributes().Floats("scales")));
}
Spread StatedZeroPoints(const KernelContext& context) {
  return StatedSpread(context, 2, Borrowed(context.attributes().Ints("zero_points")));
}

absl::Status Quantize(KernelContext& context) {
  QuantizeInto(context.input(0), StatedScales(context), StatedZeroPoints(context),
               context.attributes().String("ties") == "away", context.output(0));
  return absl::OkStatus();
}

absl::Status Dequantize(KernelContext& context) {
  const Spread scales = StatedScales(context);
  const Spread zero_points = StatedZeroPoints(context);
  float* output = context.output(0).mutable_data<float>();
  ForEachWide(context.input(0), 0, 1, context.input(0).size(), [&](int64_t i, double x) {
    output[i] = static_cast<float>(x - zero_points[i]) * static_cast<float>(scales[i]);
  });
  return absl::OkStatus();
}

absl::Status DynamicQuantize(KernelContext& context) {
  const Tensor& x = context.input(0);
  float least = 0;
  float greatest = 0;
  ForEachWide(x, 0, 1, x.size(), [&](int64_t, double value) {
    least = std::min(least, static_cast<float>(value));
    greatest = std::max(greatest, static_cast<float>(value));
  });
  const ByteRange range(least, greatest);
  *context.output(1).mutable_data<float>() = range.scale;
  *context.output(2).mutable_data<uint8_t>() = range.zero_point;
  QuantizeInto(x, {{}, {}, 0, range.scale}, {{}, {}, 0, 1.0 * range.zero_point}, false,
               context.output(0));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Centered(KernelContext& context, int operand, const Spread& zero_points) {
  const Tensor& x = context.input(operand);
  TROUPE_ASSIGN_OR_RETURN(Tensor centered, context.Allocate(DType::kFloat64, x.shape()));
  ForEachWide(x, 0, 1, x.size(), [&](int64_t i, double value) {
    centered.mutable_data<double>()[i] = value - zero_points[i];
  });
  return centered;
}

template <int kFirstAxis, int kSecondAxis>
absl::Status IntegerProduct(KernelContext& context) {
  const auto zeros = [&](int operand, int axis) {
    return Spread(OperandOrNone(context, operand + 2), context.input(operand).shape(), axis, 0);
  };
  TROUPE_ASSIGN_OR_RETURN(const Tensor sums,
                          CenteredProduct(context, zeros(0, kFirstAxis), zeros(1, kSecondAxis)));
  Narrow(sums.data<double>(), sums.size(), context.output(0), 0);
  return absl::OkStatus();
}

constexpr Entry kQuantizationKernels[] = {
    {"Quantize", Quantize},
    {"Dequantize", Dequantize},
    {"DynamicQuantize", DynamicQuantize},
    {"IntegerMatMul", IntegerProduct<-2, -1>},
    {"IntegerConv", IntegerProduct<0, 0>},
};

}  // namespace

Spread::Spread(const Tensor& values, const Shape& over, int64_t axis, double fallback)
    : values_(values), fallback_(fallback) {
  if (values.size() == 1) fallback_ = ReadWide(values, 0);
  if (values.size() <= 1 || values.shape() == over) return;
  run_ = Product(absl::MakeSpan(over).subspan((axis < 0 ? axis + std::ssize(over) : axis) + 1));
}

double Spread::operator[](int64_t index) const {
  return values_.size() <= 1 ? fallback_ : ReadWide(values_, index / run_ % values_.size());
}

Tensor OperandOrNone(const KernelContext& context, int index) {
  return context.has_input(index) ? context.input(index) : Tensor();
}

void QuantizeInto(const Tensor& x, const Spread& scales, const Spread& zero_points, bool ties_away,
                  Tensor& output) {
  ForEachWide(x, 0, 1, x.size(), [&](int64_t i, double value) {
    const float steps = static_cast<float>(value) / static_cast<float>(scales[i]);
    const double rounded = ties_away ? std::round(steps) : std::nearbyint(steps);
    WriteWide((std::isnan(steps) ? 0 : rounded) + zero_points[i], output, i);
  });
}

absl::StatusOr<Tensor> CenteredProduct(KernelContext& context, const Spread& first_zeros,
                                       const Spread& second_zeros) {
  TROUPE_ASSIGN_OR_RETURN(const Tensor first, Centered(context, 0, first_zeros));
  TROUPE_ASSIGN_OR_RETURN(const Tensor second, Centered(context, 1, second_zeros));
  TROUPE_ASSIGN_OR_RETURN(Tensor sums,
                          context.Allocate(DType::kFloat64, context.output(0).shape()));
  const auto multiply = context.attributes().Find("groups") ? ConvolveInto : MultiplyInto;
  TROUPE_RETURN_IF_ERROR(multiply(context.attributes(), first, second, sums));
  return sums;
}

absl::Span<const Entry> QuantizationKernels() { return kQuantizationKernels; }

}  // namespace troupe::reference
