// Convolutions, matrix products and other layers together with what usually follows them.
#include "graph/ops/layers/fused_linear.h"

#include <string>
#include <string_view>
#include <utility>

#include "graph/base/dims.h"
#include "graph/ops/layers/linear.h"
#include "graph/ops/registry.h"

namespace troupe {
namespace {

struct ActivationKeys {
  IntKey kind;
  FloatKey alpha;
  FloatKey beta;
};
constexpr ActivationKeys kLastActivation = {attr::kActivation, attr::kAlpha, attr::kBeta};
constexpr ActivationKeys kInnerActivation = {attr::kInnerActivation, attr::kInnerAlpha,
                                             attr::kInnerBeta};

Activation ReadActivation(const Attributes& attributes, const ActivationKeys& keys) {
  const std::optional<int64_t> kind = keys.kind.Find(attributes);
  if (!kind) return {};
  return {static_cast<Activation::Kind>(*kind), keys.alpha.Of(attributes),
          keys.beta.Of(attributes)};
}

void WriteActivation(const Activation& activation, const ActivationKeys& keys,
                     Attributes& attributes) {
  attributes.Set({keys.kind, static_cast<int>(activation.kind)});
  attributes.Set({keys.alpha, activation.alpha});
  attributes.Set({keys.beta, activation.beta});
}

}  // namespace

Activation Activation::Of(const Attributes& attributes) {
  return ReadActivation(attributes, kLastActivation);
}
Activation Activation::Inner(const Attributes& attributes) {
  return ReadActivation(attributes, kInnerActivation);
}
void Activation::Store(Attributes& attributes) const {
  WriteActivation(*this, kLastActivation, attributes);
}
void Activation::StoreAsInner(Attributes& attributes) const {
  WriteActivation(*this, kInnerActivation, attributes);
}

namespace ops {
namespace {

bool ResidualFits(const Dims& residual, const Dims& output) {
  if (residual.size() != output.size() || output.empty()) return false;
  for (size_t axis = 0; axis + 1 < output.size(); ++axis) {
    if (!MaybeEqual(residual[axis], output[axis])) return false;
  }
  return !output.back().is_constant() || residual.back().size() <= output.back().size();
}

absl::Status InferFusedConv(Inference& node) { return AddLayerOutput(node, ConvType(node)); }

absl::Status InferFusedMatMul(Inference& node) { return AddLayerOutput(node, MatMulType(node)); }

absl::Status InferSeparableConv(Inference& node) {
  TROUPE_ASSIGN_OR_RETURN(TensorType type, ConvType(node));
  type.dims->back() = node.input_shape(kPointwiseWeights)[0];
  return AddLayerOutput(node, std::move(type));
}

absl::Status InferGlu(Inference& node) {
  TensorType type = node.input(0);
  if (type.dims) type.dims->back() = type.dims->back().size() / 2;
  node.AddOutput(std::move(type));
  return absl::OkStatus();
}

absl::Status InferGroupNorm(Inference& node) {
  node.AddOutput(node.input(0));
  return absl::OkStatus();
}

double SeparableConvOperations(const NodeView& node) {
  const Shape output = node.output_shape(0);
  const int64_t weights =
      Product(node.input_shape(kLayerWeights)) + Product(node.input_shape(kPointwiseWeights));
  return 2.0 * static_cast<double>(Product({output.data(), output.size() - 1})) *
         static_cast<double>(weights);
}

constexpr AttributeDef kActivationKind = IntAttribute(kLastActivation.kind);
constexpr AttributeDef kActivationAlpha = FloatAttribute(kLastActivation.alpha, 0);
constexpr AttributeDef kActivationBeta = FloatAttribute(kLastActivation.beta, 0);

constexpr OpDef kFusedLinearOps[] = {
    {.id = OpId::kFusedConv,
     .summary = "x, w, [bias], [residual], [slopes]: activation(Conv + residual).",
     .min_inputs = 2,
     .max_inputs = 5,
     .attributes = {kWindowStrides, kWindowDilations, kWindowPads, kWindowPadding, kConvGroups,
                    kActivationKind, kActivationAlpha, kActivationBeta},
     .infer = InferFusedConv,
     .has_window = true,
     .fused = true,
     .operations = ConvOperations},
    {.id = OpId::kFusedMatMul,
     .summary = "a, b, [bias], [residual], [slopes]: activation(MatMul + bias + residual), where b "
                "is no vector.",
     .min_inputs = 2,
     .max_inputs = 5,
     .attributes = {OptionalAttribute(attr::kTransposeA), OptionalAttribute(attr::kTransposeB),
                    kActivationKind, kActivationAlpha, kActivationBeta},
     .infer = InferFusedMatMul,
     .matrix_product = true,
     .fused = true,
     .operations = MatMulOperations},
    {.id = OpId::kSeparableConv,
     .summary = "x, w, [bias], [residual], [slopes], pointwise w, [pointwise bias]: A depthwise "
                "Conv, the inner activation, and a 1x1 FusedConv. The weights are constants.",
     .min_inputs = 2,
     .max_inputs = 7,
     .attributes = {kWindowStrides, kWindowDilations, kWindowPads, kWindowPadding, kConvGroups,
                    kActivationKind, kActivationAlpha, kActivationBeta,
                    IntAttribute(kInnerActivation.kind), FloatAttribute(kInnerActivation.alpha, 0),
                    FloatAttribute(kInnerActivation.beta, 0)},
     .infer = InferSeparableConv,
     .has_window = true,
     .fused = true,
     .operations = SeparableConvOperations},
    {.id = OpId::kGlu,
     .summary = "x: The activation of the first half of the last axis, times the second half. It "
                "is a sigmoid, a Swish or a Gelu, and the size of that axis is constant.",
     .attributes = {kActivationKind, kActivationAlpha, kActivationBeta},
     .infer = InferGlu,
     .fused = true},
    {.id = OpId::kGroupNorm,
     .summary = "x[N,...,C], scale[C], bias[C]: activation((x - mean) / sqrt(variance + epsilon) * "
                "scale + bias), with the moments of each of an image's groups of channels. C is "
                "constant, and the activation is no PRelu.",
     .min_inputs = 3,
     .max_inputs = 3,
     .attributes = {kConvGroups, FloatAttribute(attr::kEpsilon, 1e-5), kActivationKind,
                    kActivationAlpha, kActivationBeta},
     .infer = InferGroupNorm,
     .fused = true},
};

}  // namespace

absl::Status AddLayerOutput(Inference& node, absl::StatusOr<TensorType> type) {
  if (!type.ok()) return type.status();
  if (node.has_input(kLayerResidual)) {
    const TensorType& residual = node.input(kLayerResidual);
    if (residual.dims && type->dims && !ResidualFits(*residual.dims, *type->dims)) {
      return Invalid("cannot add ", residual, " to ", *type);
    }
  }
  node.AddOutput(*std::move(type));
  return absl::OkStatus();
}

absl::Span<const OpDef> FusedLinearOps() { return kFusedLinearOps; }

}  // namespace ops
}  // namespace troupe
