#include "kernels/simd/gemm/epilogue.h"

#include "kernels/common/operands.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/simd/gemm/epilogue.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"
#include "kernels/simd/vector/dispatch.h"
#include "kernels/simd/vector/math-inl.h"
#include "kernels/simd/vector/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace troupe::simd::HWY_NAMESPACE {
namespace {

void ActivateRows(const Epilogue& epilogue, int64_t rows, int64_t columns) {
  const auto map = [&](const auto& function) TROUPE_VECTOR_LAMBDA {
    for (int64_t row = 0; row < rows; ++row) {
      float* values = epilogue.output + row * epilogue.stride;
      ForEachVector(columns, [&](int64_t i, auto lanes) TROUPE_VECTOR_LAMBDA {
        lanes.Store(function(lanes.Load(values + i)), values + i);
      });
    }
  };
  const Floats alpha = Splat(epilogue.activation.alpha);
  const Floats beta = Splat(epilogue.activation.beta);
  switch (epilogue.activation.kind) {
    case Activation::Kind::kHardSwish:
      return map([](Floats x) TROUPE_VECTOR_LAMBDA { return HardSwish(x); });
    case Activation::Kind::kHardSigmoid:
      return map([&](Floats x) TROUPE_VECTOR_LAMBDA { return HardSigmoid(x, alpha, beta); });
    case Activation::Kind::kSigmoid:
      return map([](Floats x) TROUPE_VECTOR_LAMBDA { return Sigmoid(x); });
    case Activation::Kind::kTanh:
      return map([](Floats x) TROUPE_VECTOR_LAMBDA { return Tanh(x); });
    case Activation::Kind::kSwish:
      return map([&](Floats x) TROUPE_VECTOR_LAMBDA { return Swish(x, alpha); });
    case Activation::Kind::kGelu:
      return map([](Floats x) TROUPE_VECTOR_LAMBDA { return Gelu(x); });
    case Activation::Kind::kGeluByTanh:
      return map([](Floats x) TROUPE_VECTOR_LAMBDA { return GeluTanh(x); });
    case Activation::Kind::kNone:
    case Activation::Kind::kClamp:
    case Activation::Kind::kPRelu:
      return;
  }
}

}  // namespace
}  // namespace troupe::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::simd {

HWY_EXPORT(ActivateRows);

void ApplySecondPass(Isa isa, const Epilogue& epilogue, int64_t rows, int64_t columns) {
  const bool dense = epilogue.stride == columns;
  TROUPE_FOR_ISA(isa, ActivateRows)(epilogue, dense ? 1 : rows, dense ? rows * columns : columns);
}

Epilogue Epilogue::OfLayer(KernelContext& context, const Activation& activation,
                           LayerOperand bias) {
  Tensor& output = context.output(0);
  const float* residual = FloatsOrNull(context, kLayerResidual);
  const int64_t width = residual != nullptr ? context.input(kLayerResidual).shape().back() : 0;
  return {.output = output.mutable_data<float>(),
          .stride = output.rank() > 0 ? output.shape().back() : 1,
          .bias = FloatsOrNull(context, bias),
          .residual = residual,
          .residual_stride = width,
          .residual_columns = width,
          .activation = activation,
          .slopes = FloatsOrNull(context, kLayerSlopes)};
}

}  // namespace troupe::simd
#endif  // HWY_ONCE
