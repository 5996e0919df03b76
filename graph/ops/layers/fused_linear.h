// What the fused convolutions and matrix products have in common: after the sums come a bias, a
// residual and an activation, in that order.
#ifndef TROUPE_GRAPH_OPS_LAYERS_FUSED_LINEAR_H_
#define TROUPE_GRAPH_OPS_LAYERS_FUSED_LINEAR_H_

#include <cstdint>

#include "troupe/attributes.h"

namespace troupe {

// Positions of the operands of FusedConv, FusedMatMul and SeparableConv.
enum LayerOperand : int {
  kLayerInput,
  kLayerWeights,
  kLayerBias,
  kLayerResidual,  // It may have fewer channels than the output; the rest count as zeros.
  kLayerSlopes,    // Of PRelu, one for each channel.
  // In SeparableConv, kLayerWeights and kLayerBias belong to the depthwise half.
  kPointwiseWeights,
  kPointwiseBias,
};

struct Activation {
  enum class Kind : uint8_t {
    kNone,
    kClamp,  // Between alpha and beta.
    kPRelu,
    kHardSwish,
    kHardSigmoid,
    kSigmoid,
    kTanh,
    kSwish,
    kGelu,
    kGeluByTanh
  };

  // The activation that the node applies to its output. It is kNone if the operator has none.
  static Activation Of(const Attributes& attributes);
  // The activation between the depthwise and pointwise halves of a SeparableConv. It is never
  // kPRelu.
  static Activation Inner(const Attributes& attributes);

  void Store(Attributes& attributes) const;
  void StoreAsInner(Attributes& attributes) const;

  Kind kind = Kind::kNone;
  float alpha = 0;
  float beta = 0;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_FUSED_LINEAR_H_
