#include "kernels/simd/conv/layer.h"

#include <cstddef>
#include <optional>
#include <utility>

#include "graph/base/dims.h"
#include "kernels/simd/lambda_kernel.h"
#include "kernels/simd/registry.h"

namespace troupe::simd {
namespace {

class BoundLayer final : public BoundKernel {
 public:
  // With null for `packed`, the weights are packed into scratch.
  BoundLayer(std::shared_ptr<const Method> method, const float* packed, const NodeView& node)
      : method_(std::move(method)), bound_(method_->Bind(node)), packed_(packed) {
    if (packed == nullptr) scratch_bytes = method_->packed_size() * sizeof(float);
    if (bound_->may_overwrite_residual) in_place_operands = Operands(kLayerResidual);
  }

  absl::Status Run(KernelContext& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch());
    if (packed_ == nullptr) {
      method_->Pack([&](LayerOperand w) { return context.input(w).data<float>(); }, scratch);
    }
    bound_->Run(context, packed_ != nullptr ? packed_ : scratch);
    return absl::OkStatus();
  }

 private:
  std::shared_ptr<const Method> method_;
  std::unique_ptr<BoundMethod> bound_;
  const float* packed_;
};

std::unique_ptr<Method> ChooseUnlessEmpty(MethodChooser choose, Isa isa, const NodeView& node) {
  return Product(node.input_shape(kLayerWeights)) > 0 ? choose(isa, node) : nullptr;
}

std::unique_ptr<Kernel> VariableLayer(Isa isa, MethodChooser choose) {
  return KernelBoundBy([isa, choose](const NodeView& node) -> std::unique_ptr<BoundKernel> {
    std::unique_ptr<Method> method = ChooseUnlessEmpty(choose, isa, node);
    if (method == nullptr) return nullptr;
    return std::make_unique<BoundLayer>(std::move(method), nullptr, node);
  });
}

absl::StatusOr<std::unique_ptr<Kernel>> PackConv(PackContext& context) {
  return PackLayer(context, [](Isa isa, const NodeView& node) {
    if (std::unique_ptr<Method> method = DepthwiseMethod(isa, node)) return method;
    if (std::unique_ptr<Method> method = WinogradMethod(isa, node)) return method;
    if (std::unique_ptr<Method> method = LineWinogradMethod(isa, node)) return method;
    return GemmConvMethod(isa, node);
  });
}

absl::StatusOr<std::unique_ptr<Kernel>> PackSeparableConv(PackContext& context) {
  return PackLayer(context, SeparableMethod);
}

absl::StatusOr<std::unique_ptr<Kernel>> PackConvTranspose(PackContext& context) {
  return PackLayer(context, TransposedConvMethod);
}

absl::StatusOr<std::unique_ptr<Kernel>> PackMatMul(PackContext& context) {
  const Tensor* b = context.constant(kLayerWeights);
  const bool dense = b != nullptr && b->rank() == 2 && !attr::kTransposeA.Of(context);
  return dense ? PackLayer(context, DenseMethod) : PackBatchedMatMul(context);
}

constexpr Entry kLinearKernels[] = {
    {OpId::kConv, PackConv},
    {OpId::kFusedConv, PackConv},
    {OpId::kSeparableConv, PackSeparableConv},
    {OpId::kMatMul, PackMatMul},
    {OpId::kFusedMatMul, PackMatMul},
    {OpId::kConvTranspose, PackConvTranspose},
};

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> PackLayer(PackContext& context, MethodChooser choose) {
  if (context.input(kLayerInput).dtype != DType::kFloat32) return nullptr;
  if (context.constant(kLayerWeights) == nullptr) return VariableLayer(context.isa(), choose);
  const std::shared_ptr<const Method> method = ChooseUnlessEmpty(choose, context.isa(), context);
  if (method == nullptr) return nullptr;
  const auto fill = [&](std::byte* packed) {
    method->Pack([&](LayerOperand w) { return context.constant(w)->data<float>(); },
                 reinterpret_cast<float*>(packed));
  };
  TROUPE_ASSIGN_OR_RETURN(PackContext::Weights packed,
                          context.Pack(method->weight_operands(), method->layout(),
                                       method->packed_size() * sizeof(float), fill));
  const auto bind = [method, packed](const NodeView& node) {
    return std::make_unique<BoundLayer>(method, reinterpret_cast<const float*>(packed.get()), node);
  };
  return KernelBoundBy(bind, method->weight_operands());
}

Gemm SuitedToRows(const Gemm& gemm, const NodeView& node) {
  const std::optional<Shape> output = node.output(0).shape();
  return output && !output->empty() && Product(*output) == output->back() ? gemm.ForOneRow() : gemm;
}

absl::Span<const Entry> LinearKernels() { return kLinearKernels; }

}  // namespace troupe::simd
