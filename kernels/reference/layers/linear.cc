// Convolutions and matrix products. Floats are summed in double precision.
#include "graph/ops/layers/linear.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "graph/base/dims.h"
#include "graph/base/dtype.h"
#include "graph/ops/layers/fused_linear.h"
#include "graph/ops/layers/window.h"
#include "kernels/reference/layers/linear.h"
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

absl::Status Conv(KernelContext& context) {
  return ConvolveWithBias(context, context.attributes(), context.input(kLayerInput),
                          context.input(kLayerWeights), InputOrNull(context, kLayerBias),
                          context.output(0));
}

absl::Status ConvTranspose(KernelContext& context) {
  const Tensor& x = context.input(kLayerInput);
  const Tensor& w = context.input(kLayerWeights);
  Tensor& output = context.output(0);
  const Window window = ResolveTransposedWindow(context.attributes(), Spatial(x.shape()),
                                                Spatial(w.shape()), Spatial(output.shape()));
  return Convolve(context,
                  {x, w, InputOrNull(context, kLayerBias), attr::kGroups.Of(context), window,
                   /*transposed=*/true},
                  output);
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

constexpr Entry kLinearKernels[] = {
    {OpId::kConv, Conv}, {OpId::kConvTranspose, ConvTranspose}, {OpId::kMatMul, MatMul}};

}  // namespace

absl::Status ConvolveWithBias(Context& context, const Attributes& attributes, const Tensor& x,
                              const Tensor& w, const Tensor* bias, Tensor& output) {
  const Window window = ResolveWindow(attributes, Spatial(x.shape()), Spatial(w.shape()));
  return Convolve(context, {x, w, bias, attr::kGroups.Of(attributes), window}, output);
}

absl::Status ConvolveInto(KernelContext& context, const Tensor& x, const Tensor& w,
                          Tensor& output) {
  return ConvolveWithBias(context, context.attributes(), x, w, nullptr, output);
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
