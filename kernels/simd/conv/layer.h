// What the kernels of convolutions and dense layers share: weights that are packed once if they are
// constants, and otherwise in each firing.
#ifndef TROUPE_KERNELS_SIMD_CONV_LAYER_H_
#define TROUPE_KERNELS_SIMD_CONV_LAYER_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "graph/ops/layers/fused_linear.h"
#include "kernels/common/kernel.h"
#include "kernels/simd/gemm/gemm.h"

namespace troupe::simd {

// A Method at known shapes.
class BoundMethod {
 public:
  virtual ~BoundMethod() = default;
  virtual void Run(KernelContext& context, const float* packed) const = 0;

  // Each element of the residual is read only before the output at its place is written.
  bool may_overwrite_residual = false;
};

// A way to compute a layer. It depends on the attributes and on the weights' shape.
class Method {
 public:
  using WeightsOf = absl::FunctionRef<const float*(LayerOperand)>;

  virtual ~Method() = default;

  virtual uint32_t weight_operands() const { return Operands(kLayerWeights); }
  // Tells apart the ways in which the same weights may be packed.
  virtual std::string layout() const = 0;
  // In floats.
  virtual int64_t packed_size() const = 0;
  virtual void Pack(WeightsOf weights, float* packed) const = 0;
  // The result may point into `this`.
  virtual std::unique_ptr<BoundMethod> Bind(const NodeView& node) const = 0;
};

// Sees float32 weights of a known shape that is not empty. Null leaves the node to the reference.
using MethodChooser = std::unique_ptr<Method> (*)(Isa isa, const NodeView& node);

absl::StatusOr<std::unique_ptr<Kernel>> PackLayer(PackContext& context, MethodChooser choose);

// `gemm`, or its form for one row if the node is known to give no more.
Gemm SuitedToRows(const Gemm& gemm, const NodeView& node);

std::unique_ptr<Method> DenseMethod(Isa isa, const NodeView& node);
std::unique_ptr<Method> GemmConvMethod(Isa isa, const NodeView& node);
std::unique_ptr<Method> WinogradMethod(Isa isa, const NodeView& node);
std::unique_ptr<Method> LineWinogradMethod(Isa isa, const NodeView& node);
std::unique_ptr<Method> DepthwiseMethod(Isa isa, const NodeView& node);
std::unique_ptr<Method> SeparableMethod(Isa isa, const NodeView& node);
std::unique_ptr<Method> TransposedConvMethod(Isa isa, const NodeView& node);

// For a MatMul whose right operand is not one constant matrix.
absl::StatusOr<std::unique_ptr<Kernel>> PackBatchedMatMul(PackContext& context);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_CONV_LAYER_H_
