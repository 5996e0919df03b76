// Chooses the algorithm of each float32 convolution.
#include <memory>

#include "kernels/simd/conv/algorithms.h"
#include "kernels/simd/gemm/layer.h"
#include "kernels/simd/registry.h"

namespace troupe::simd {
namespace {

absl::StatusOr<std::unique_ptr<Kernel>> PackConv(PackContext& context) {
  return PackLayer(context, [](Isa isa, const NodeView& node) {
    if (std::unique_ptr<LayerAlgorithm> algorithm = DepthwiseAlgorithm(isa, node)) return algorithm;
    if (std::unique_ptr<LayerAlgorithm> algorithm = WinogradAlgorithm(isa, node)) return algorithm;
    if (std::unique_ptr<LayerAlgorithm> algorithm = LineWinogradAlgorithm(isa, node))
      return algorithm;
    return GemmConvAlgorithm(isa, node);
  });
}

absl::StatusOr<std::unique_ptr<Kernel>> PackSeparableConv(PackContext& context) {
  return PackLayer(context, SeparableAlgorithm);
}

absl::StatusOr<std::unique_ptr<Kernel>> PackConvTranspose(PackContext& context) {
  return PackLayer(context, TransposedConvAlgorithm);
}

constexpr Entry kConvKernels[] = {
    {OpId::kConv, PackConv},
    {OpId::kFusedConv, PackConv},
    {OpId::kSeparableConv, PackSeparableConv},
    {OpId::kConvTranspose, PackConvTranspose},
};

}  // namespace

absl::Span<const Entry> ConvKernels() { return kConvKernels; }

}  // namespace troupe::simd
