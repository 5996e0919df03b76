// Operators that scale each element by statistics of its neighbours.
#include <algorithm>
#include <cstdint>

#include "graph/base/dims.h"
#include "graph/ops/element_kinds.h"
#include "graph/ops/registry.h"

namespace troupe::ops {
namespace {

absl::Status AddNormalized(Inference& node, int64_t axis) {
  const TensorType& x = node.input(0);
  TROUPE_RETURN_IF_ERROR(CheckElements(node, 0, Takes::kFloats));
  if (x.dims) TROUPE_RETURN_IF_ERROR(NormalizeAxis(axis, x.dims->size()).status());
  node.AddOutput(WithDType(x, x.dtype));
  return absl::OkStatus();
}

absl::Status InferSoftmax(Inference& node) { return AddNormalized(node, attr::kAxis.Of(node)); }

bool MayBroadcastTo(const Dims& from, const Dims& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(), [](const Dim& a, const Dim& b) {
           return MaybeEqual(a, 1) || MaybeEqual(a, b);
         });
}

absl::Status InferLayerNorm(Inference& node) {
  const TensorType& x = node.input(0);
  for (int operand = 1; operand < node.num_inputs(); ++operand) {
    if (!node.has_input(operand)) continue;
    TROUPE_RETURN_IF_ERROR(CheckSameDType(node, operand, 0));
    const TensorType& factor = node.input(operand);
    if (x.dims && factor.dims && !MayBroadcastTo(*factor.dims, *x.dims)) {
      return Invalid(operand == 1 ? "scale " : "bias ", factor, " does not broadcast to ", x);
    }
  }
  return AddNormalized(node, attr::kAxis.Of(node));
}

absl::Status InferLrn(Inference& node) {
  const int64_t size = attr::kSize.Of(node);
  if (size < 1 || size > INT32_MAX) return Invalid("size must be in [1, 2^31), not ", size);
  return AddNormalized(node, -1);
}

// A rough figure: each element costs an exponential, or a few passes.
double NormalizationOperations(const NodeView& node) { return 8.0 * Product(node.input_shape(0)); }

double LrnOperations(const NodeView& node) {
  const Shape x = node.input_shape(0);
  return NormalizationOperations(node) +
         2.0 * Product(x) * std::min(attr::kSize.Of(node), x.back());
}

constexpr OpDef kNormalizationOps[] = {
    {.id = OpId::kSoftmax,
     .summary = "x: exp(x) over its sum along the axis.",
     .attributes = {IntAttribute(attr::kAxis, -1)},
     .infer = InferSoftmax,
     .operations = NormalizationOperations},
    {.id = OpId::kLogSoftmax,
     .summary = "x: The logarithm of Softmax.",
     .attributes = {IntAttribute(attr::kAxis, -1)},
     .infer = InferSoftmax,
     .operations = NormalizationOperations},
    {.id = OpId::kLayerNorm,
     .summary = "x, [scale], [bias]: (x - mean) / sqrt(variance + epsilon) * scale + bias, over "
                "all axes from axis on. scale and bias broadcast to x.",
     .max_inputs = 3,
     .attributes = {IntAttribute(attr::kAxis, -1), FloatAttribute(attr::kEpsilon, 1e-5)},
     .infer = InferLayerNorm,
     .operations = NormalizationOperations},
    {.id = OpId::kRmsNorm,
     .summary = "x, [scale]: x / sqrt(mean(x * x) + epsilon) * scale, over all axes from axis on. "
                "scale broadcasts to x.",
     .max_inputs = 2,
     .attributes = {IntAttribute(attr::kAxis, -1), FloatAttribute(attr::kEpsilon, 1e-5)},
     .infer = InferLayerNorm,
     .operations = NormalizationOperations},
    {.id = OpId::kLrn,
     .summary = "x: x / (bias + alpha / size * s) ^ beta, where s sums the squares along the last "
                "axis from (size - 1) / 2 before the element to size / 2 after it.",
     .attributes = {RequiredAttribute(attr::kSize), FloatAttribute(attr::kAlpha, 1e-4),
                    FloatAttribute(attr::kBeta, 0.75), FloatAttribute(attr::kBias, 1)},
     .infer = InferLrn,
     .operations = LrnOperations},
};

}  // namespace

absl::Span<const OpDef> NormalizationOps() { return kNormalizationOps; }

}  // namespace troupe::ops
