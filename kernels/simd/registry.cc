#include "kernels/simd/registry.h"

namespace troupe::simd {
namespace {

constexpr absl::Span<const Entry> (*kFamilies[])() = {
    LinearKernels,         //
    MovementKernels,       //
    ElementwiseKernels,    //
    ReductionKernels,      //
    ArgExtremeKernels,     //
    SoftmaxKernels,        //
    LayerNormKernels,      //
    LrnKernels,            //
    PoolingKernels,        //
    RecurrentKernels,      //
    ByteDepthwiseKernels,  //
    ByteLayerKernels,      //
    ByteMapKernels,        //
    ByteFoldKernels,       //
    QuantizationKernels,   //
    AttentionKernels,      //
};

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> Pack(PackContext& context) {
  for (const auto family : kFamilies) {
    for (const Entry& entry : family()) {
      if (entry.op != kAnyOp && !context.node().Is(*entry.op)) continue;
      absl::StatusOr<std::unique_ptr<Kernel>> kernel = entry.pack(context);
      if (!kernel.ok() || *kernel != nullptr) return kernel;
    }
  }
  return nullptr;
}

}  // namespace troupe::simd
