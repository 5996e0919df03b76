#include "kernels/simd/registry.h"

#include <vector>

namespace troupe::simd {
namespace {

constexpr absl::Span<const Entry> (*kFamilies[])() = {
    CompactKernels,          //
    MatMulKernels,           //
    TypedMatMulKernels,      //
    ConvKernels,             //
    MovementKernels,         //
    ElementwiseKernels,      //
    ReductionKernels,        //
    LineTotalKernels,        //
    ArgExtremeKernels,       //
    SoftmaxKernels,          //
    LayerNormKernels,        //
    GroupNormKernels,        //
    LrnKernels,              //
    PoolingKernels,          //
    RecurrentKernels,        //
    TreeKernels,             //
    TextKernels,             //
    Int8DepthwiseKernels,    //
    Int8LayerKernels,        //
    Int8ElementwiseKernels,  //
    Int8ReductionKernels,    //
    QuantizationKernels,     //
    AttentionKernels,        //
    RotaryKernels,           //
    GluKernels,              //
};

}  // namespace

absl::Span<const Entry> Entries() {
  static const auto* const entries = [] {
    auto* all = new std::vector<Entry>;
    for (const auto family : kFamilies) all->insert(all->end(), family().begin(), family().end());
    return all;
  }();
  return *entries;
}

absl::StatusOr<std::unique_ptr<Kernel>> Entry::TryPack(PackContext& context) const {
  if (op != kAnyOp && !context.node().Is(*op)) return nullptr;
  return pack(context);
}

absl::StatusOr<std::unique_ptr<Kernel>> Pack(PackContext& context) {
  for (const Entry& entry : Entries()) {
    absl::StatusOr<std::unique_ptr<Kernel>> kernel = entry.TryPack(context);
    if (!kernel.ok() || *kernel != nullptr) return kernel;
  }
  return nullptr;
}

}  // namespace troupe::simd
