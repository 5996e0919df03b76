// Convolutions and matrix products, plain and fused. Floats are summed in double precision.
#include "graph/ops/layers/linear.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ir/infer.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/window.h"
#include "kernels/reference/activations.h"
#include "kernels/reference/linear.h"
#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

// Integers are summed as unsigned numbers, so that overflow wraps around and is not undefined.
template <class T>
using ProductSum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class T>
ProductSum<T> DotProduct(const T* a, int64_t a_stride, const T* b, int64_t b_stride, int64_t size) {
  ProductSum<T> sum = 0;
  for (int64_t i = 0; i < size; ++i) {
    sum +=
        static_cast<ProductSum<T>>(a[i * a_stride]) * static_cast<ProductSum<T>>(b[i * b_stride]);
  }
  return sum;
}

// Sets each element of `output` to `sum(index)`. `terms` is roughly how many products one sum has,
// and serves as its cost.
template <class T, class Sum>
void FillWithSums(Context& context, int64_t terms, Tensor& output, const Sum& sum) {
  context.ParallelFor(output.size(), 20 + static_cast<double>(terms),
                      [&](int64_t begin, int64_t end) {
                        for (int64_t i = begin; i < end; ++i)
                          output.mutable_data<T>()[i] = static_cast<T>(sum(i));
                      });
}

struct Convolution {
  const Tensor& x;
  const Tensor& w;
  const Tensor* bias;
  int64_t groups;
  Window window;
  bool transposed = false;
};

// Calls `visit(input pixel, tap)` for each tap that contributes to an output pixel. Pixels and taps
// are numbered in row-major order over the spatial axes of one image.
template <class Visit>
void ForEachTap(const Convolution& conv, int64_t pixel, Visit&& visit) {
  const auto& [depth, height, width] = conv.window;
  // Negative if the tap meets no input.
  const auto source = [&](const WindowAxis& axis, int64_t position, int64_t tap) -> int64_t {
    if (conv.transposed) return axis.OutputOver(position, tap);
    return axis.Source(position, tap) < axis.input ? axis.Source(position, tap) : -1;
  };
  const auto from = conv.transposed ? &WindowAxis::output : &WindowAxis::input;
  const auto to = conv.transposed ? &WindowAxis::input : &WindowAxis::output;
  for (int64_t i = 0; i < depth.size; ++i) {
    const int64_t z = source(depth, pixel / width.*to / height.*to, i);
    for (int64_t j = 0; z >= 0 && j < height.size; ++j) {
      const int64_t y = source(height, pixel / width.*to % height.*to, j);
      for (int64_t k = 0; y >= 0 && k < width.size; ++k) {
        const int64_t x = source(width, pixel % width.*to, k);
        if (x < 0) continue;
        visit((z * height.*from + y) * width.*from + x, (i * height.size + j) * width.size + k);
      }
    }
  }
}

template <class T>
void ConvolveAs(Context& context, const Convolution& conv, Tensor& output) {
  const int64_t pixels = Product(Spatial(output.shape()));
  const int64_t taps = Product(Spatial(conv.w.shape()));
  const int64_t channels = conv.x.shape().back();
  const int64_t group_channels = conv.w.shape().back();
  const int64_t filters = conv.w.dim(0);
  const int64_t image_size = Product(Spatial(conv.x.shape())) * channels;
  FillWithSums<T>(context, taps * group_channels, output, [&](int64_t index) {
    const int64_t pixel = index / filters;
    const int64_t filter = index % filters;
    const int64_t group = filter / (filters / conv.groups);
    const int64_t first = pixel / pixels * image_size + group * group_channels;
    double sum = conv.bias != nullptr ? conv.bias->data<T>()[filter] : 0;
    // Empty weights may claim any number of taps, which must not be looped over.
    if (group_channels == 0) return sum;
    ForEachTap(conv, pixel % pixels, [&](int64_t source, int64_t tap) {
      sum +=
          DotProduct(conv.x.data<T>() + first + source * channels, 1,
                     conv.w.data<T>() + (filter * taps + tap) * group_channels, 1, group_channels);
    });
    return sum;
  });
}

absl::Status Convolve(Context& context, const Convolution& conv, Tensor& output) {
  return VisitAmong<float, double>(output.dtype(), [&]<class T>(T) {
    ConvolveAs<T>(context, conv, output);
    return absl::OkStatus();
  });
}

const Tensor* LayerOperandIfAny(const KernelContext& context, LayerOperand operand) {
  return context.has_input(operand) ? &context.input(operand) : nullptr;
}

Convolution ConvolutionOf(const KernelContext& context) {
  return {context.input(kLayerInput), context.input(kLayerWeights),
          LayerOperandIfAny(context, kLayerBias), attr::kGroups.Of(context)};
}

absl::Status ConvInto(KernelContext& context, Tensor& output) {
  Convolution conv = ConvolutionOf(context);
  conv.window =
      ResolveWindow(context.attributes(), Spatial(conv.x.shape()), Spatial(conv.w.shape()));
  return Convolve(context, conv, output);
}

absl::Status Conv(KernelContext& context) { return ConvInto(context, context.output(0)); }

absl::Status ConvTranspose(KernelContext& context) {
  Convolution conv = ConvolutionOf(context);
  conv.transposed = true;
  conv.window =
      ResolveTransposedWindow(context.attributes(), Spatial(conv.x.shape()),
                              Spatial(conv.w.shape()), Spatial(context.output(0).shape()));
  return Convolve(context, conv, context.output(0));
}

template <class T>
void MultiplyMatrices(Context& context, const MatMulShape& shape, const T* a, const T* b,
                      Tensor& output) {
  const int64_t a_step = shape.transpose_a ? shape.rows : 1;
  const int64_t b_step = shape.transpose_b ? 1 : shape.columns;
  FillWithSums<T>(context, shape.depth, output, [&](int64_t index) {
    const int64_t column = index % shape.columns;
    const int64_t row = index / shape.columns % shape.rows;
    const int64_t matrix = index / shape.columns / shape.rows;
    const T* left = a + shape.MatrixOfA(matrix) * shape.rows * shape.depth;
    const T* right = b + shape.MatrixOfB(matrix) * shape.depth * shape.columns;
    return DotProduct(left + row * (shape.transpose_a ? 1 : shape.depth), a_step,
                      right + column * (shape.transpose_b ? shape.depth : 1), b_step, shape.depth);
  });
}

absl::Status MatMul(KernelContext& context) {
  return MultiplyInto(context, context.input(0), context.input(1), context.output(0));
}

double Activated(const Activation& activation, double x, double slope) {
  switch (activation.kind) {
    case Activation::Kind::kNone:
      return x;
    case Activation::Kind::kClamp:
      return std::min<double>(std::max<double>(x, activation.alpha), activation.beta);
    case Activation::Kind::kPRelu:
      return LeakyReluOf(x, slope);
    case Activation::Kind::kHardSwish:
      return HardSwishOf(x);
    case Activation::Kind::kHardSigmoid:
      return HardSigmoidOf(x, activation.alpha, activation.beta);
    case Activation::Kind::kSigmoid:
      return SigmoidOf(x);
    case Activation::Kind::kTanh:
      return std::tanh(x);
    case Activation::Kind::kSwish:
      return SwishOf(x, activation.alpha);
    case Activation::Kind::kGelu:
      return GeluOf(x);
    case Activation::Kind::kGeluByTanh:
      return TanhGeluOf(x);
  }
  return x;
}

// `addend` is a residual, or a bias that every row gets.
void AddToRows(const Tensor* addend, Tensor& sums) {
  if (addend == nullptr || addend->size() == 0) return;
  const int64_t width = addend->shape().back();
  const int64_t columns = sums.shape().back();
  for (int64_t row = 0; row < sums.size() / columns; ++row) {
    const float* values = addend->data<float>() + row * width % addend->size();
    for (int64_t i = 0; i < width; ++i) sums.mutable_data<float>()[row * columns + i] += values[i];
  }
}

void ActivateInPlace(const Activation& activation, const Tensor* slopes, Tensor& sums) {
  float* values = sums.mutable_data<float>();
  for (int64_t i = 0; i < sums.size(); ++i) {
    const float slope = slopes != nullptr ? slopes->data<float>()[i % slopes->size()] : 0;
    values[i] = static_cast<float>(Activated(activation, values[i], slope));
  }
}

absl::Status FinishLayer(KernelContext& context) {
  AddToRows(LayerOperandIfAny(context, kLayerResidual), context.output(0));
  ActivateInPlace(Activation::Of(context.attributes()), LayerOperandIfAny(context, kLayerSlopes),
                  context.output(0));
  return absl::OkStatus();
}

absl::Status Glu(KernelContext& context) {
  const Activation activation = Activation::Of(context.attributes());
  Tensor& output = context.output(0);
  const int64_t width = output.shape().back();
  for (int64_t i = 0; i < output.size(); ++i) {
    const float* const gate = context.input(0).data<float>() + i / width * width + i;
    output.mutable_data<float>()[i] =
        static_cast<float>(Activated(activation, *gate, 0) * gate[width]);
  }
  return absl::OkStatus();
}

absl::Status GroupNorm(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int64_t channels = x.shape().back();
  const int64_t width = channels / attr::kGroups.Of(context);
  const int64_t image = x.size() / x.dim(0);
  const int64_t count = image / channels * width;
  const Activation activation = Activation::Of(context.attributes());
  for (int64_t group = 0; group < x.dim(0) * channels / width; ++group) {
    const int64_t first = group * width / channels * image + group * width % channels;
    const auto place = [&](int64_t i) { return first + i / width * channels + i % width; };
    const auto value = [&](int64_t i) -> double { return x.data<float>()[place(i)]; };
    double mean = 0;
    for (int64_t i = 0; i < count; ++i) mean += value(i);
    mean /= count;
    double squares = 0;
    for (int64_t i = 0; i < count; ++i) squares += (value(i) - mean) * (value(i) - mean);
    const double factor = 1 / std::sqrt(squares / count + attr::kEpsilon.Of(context));
    for (int64_t i = 0; i < count; ++i) {
      const float scale = context.input(1).data<float>()[place(i) % channels];
      const float bias = context.input(2).data<float>()[place(i) % channels];
      context.output(0).mutable_data<float>()[place(i)] =
          static_cast<float>(Activated(activation, (value(i) - mean) * factor * scale + bias, 0));
    }
  }
  return absl::OkStatus();
}

absl::Status FusedConv(KernelContext& context) {
  TROUPE_RETURN_IF_ERROR(Conv(context));
  return FinishLayer(context);
}

absl::Status FusedMatMul(KernelContext& context) {
  TROUPE_RETURN_IF_ERROR(MatMul(context));
  AddToRows(LayerOperandIfAny(context, kLayerBias), context.output(0));
  return FinishLayer(context);
}

absl::Status SeparableConv(KernelContext& context) {
  Shape shape = context.output(0).shape();
  shape.back() = context.input(kLayerWeights).dim(0);
  TROUPE_ASSIGN_OR_RETURN(Tensor between, context.Allocate(DType::kFloat32, shape));
  TROUPE_RETURN_IF_ERROR(ConvInto(context, between));
  ActivateInPlace(Activation::Inner(context.attributes()), nullptr, between);
  Convolution pointwise = {between, context.input(kPointwiseWeights),
                           LayerOperandIfAny(context, kPointwiseBias), /*groups=*/1};
  pointwise.window =
      ResolveWindow(WithDefaults(OpId::kConv), Spatial(shape), Spatial(pointwise.w.shape()));
  TROUPE_RETURN_IF_ERROR(Convolve(context, pointwise, context.output(0)));
  return FinishLayer(context);
}

constexpr Entry kLinearKernels[] = {
    {OpId::kConv, Conv},           {OpId::kConvTranspose, ConvTranspose}, {OpId::kMatMul, MatMul},
    {OpId::kFusedConv, FusedConv}, {OpId::kFusedMatMul, FusedMatMul},     {OpId::kGlu, Glu},
    {OpId::kGroupNorm, GroupNorm}, {OpId::kSeparableConv, SeparableConv},
};

}  // namespace

absl::Status ConvolveInto(KernelContext& context, const Tensor& x, const Tensor& w,
                          Tensor& output) {
  const Attributes& attributes = context.attributes();
  const Window window = ResolveWindow(attributes, Spatial(x.shape()), Spatial(w.shape()));
  return Convolve(context, {x, w, nullptr, attr::kGroups.Of(attributes), window}, output);
}

absl::Status MultiplyInto(KernelContext& context, const Tensor& a, const Tensor& b,
                          Tensor& output) {
  const MatMulShape shape(context.attributes(), a.shape(), b.shape());
  const auto multiply = [&]<class T>(T) {
    if (shape.depth == 0) {
      std::fill_n(output.mutable_data<T>(), output.size(), T{0});
    } else {
      MultiplyMatrices(context, shape, a.data<T>(), b.data<T>(), output);
    }
    return absl::OkStatus();
  };
  return IsInteger(a.dtype()) ? VisitInteger(a.dtype(), multiply)
                              : VisitAmong<float, double>(a.dtype(), multiply);
}

absl::Span<const Entry> LinearKernels() { return kLinearKernels; }

}  // namespace troupe::reference
