// Convolutions, matrix products and other layers together with what usually follows them.
#include "graph/ops/layers/fused_linear.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ir/infer.h"
#include "kernels/reference/activations.h"
#include "kernels/reference/layers/linear.h"
#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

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
  AddToRows(InputOrNull(context, kLayerResidual), context.output(0));
  ActivateInPlace(Activation::Of(context.attributes()), InputOrNull(context, kLayerSlopes),
                  context.output(0));
  return absl::OkStatus();
}

absl::Status Glu(KernelContext& context) {
  const Activation activation = Activation::Of(context.attributes());
  Tensor& output = context.output(0);
  const int64_t width = output.shape().back();
  for (int64_t i = 0; i < output.size(); ++i) {
    const float* const gate = context.input(0).data<float>() + i / width * 2 * width + i % width;
    output.mutable_data<float>()[i] =
        static_cast<float>(Activated(activation, *gate, 0) * gate[width]);
  }
  return absl::OkStatus();
}

absl::Status GroupNorm(KernelContext& context) {
  const Tensor& x = context.input(0);
  const int64_t groups = attr::kGroups.Of(context);
  const int64_t channels = x.shape().back();
  const int64_t group_channels = channels / groups;
  const int64_t image_size = x.size() / x.dim(0);
  const int64_t count = image_size / groups;
  const Activation activation = Activation::Of(context.attributes());
  // This counts the groups of all the images.
  for (int64_t group = 0; group < x.dim(0) * groups; ++group) {
    const int64_t first = group / groups * image_size + group % groups * group_channels;
    const auto place = [&](int64_t i) {
      return first + i / group_channels * channels + i % group_channels;
    };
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

// The convolution by the node's first weights, with their bias.
absl::Status ConvolveInput(KernelContext& context, Tensor& output) {
  return ConvolveWithBias(context, context.attributes(), context.input(kLayerInput),
                          context.input(kLayerWeights), InputOrNull(context, kLayerBias), output);
}

absl::Status FusedConv(KernelContext& context) {
  TROUPE_RETURN_IF_ERROR(ConvolveInput(context, context.output(0)));
  return FinishLayer(context);
}

absl::Status FusedMatMul(KernelContext& context) {
  TROUPE_RETURN_IF_ERROR(MultiplyInto(context, context.input(kLayerInput),
                                      context.input(kLayerWeights), context.output(0)));
  AddToRows(InputOrNull(context, kLayerBias), context.output(0));
  return FinishLayer(context);
}

absl::Status SeparableConv(KernelContext& context) {
  Shape shape = context.output(0).shape();
  shape.back() = context.input(kLayerWeights).dim(0);
  TROUPE_ASSIGN_OR_RETURN(Tensor between, context.Allocate(DType::kFloat32, shape));
  TROUPE_RETURN_IF_ERROR(ConvolveInput(context, between));
  ActivateInPlace(Activation::Inner(context.attributes()), nullptr, between);
  TROUPE_RETURN_IF_ERROR(ConvolveWithBias(context, WithDefaults(OpId::kConv), between,
                                          context.input(kPointwiseWeights),
                                          InputOrNull(context, kPointwiseBias), context.output(0)));
  return FinishLayer(context);
}

constexpr Entry kFusedLinearKernels[] = {
    {OpId::kFusedConv, FusedConv},         {OpId::kFusedMatMul, FusedMatMul},
    {OpId::kSeparableConv, SeparableConv}, {OpId::kGlu, Glu},
    {OpId::kGroupNorm, GroupNorm},
};

}  // namespace

absl::Span<const Entry> FusedLinearKernels() { return kFusedLinearKernels; }

}  // namespace troupe::reference
