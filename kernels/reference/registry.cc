#include "kernels/reference/registry.h"

namespace troupe::reference {
namespace {

constexpr absl::Span<const Entry> (*kFamilies[])() = {
    UnaryKernels,           //
    BinaryKernels,          //
    ReductionKernels,       //
    FourierKernels,         //
    NormalizationKernels,   //
    PoolingKernels,         //
    RecurrentKernels,       //
    LinearKernels,          //
    FusedLinearKernels,     //
    BlockKernels,           //
    AttentionKernels,       //
    RearrangeKernels,       //
    IndexingKernels,        //
    SelectionKernels,       //
    BoxKernels,             //
    ResizeKernels,          //
    SamplingKernels,        //
    TreeKernels,            //
    TextKernels,            //
    RandomKernels,          //
    QuantizationKernels,    //
    FusedQuantizedKernels,  //
};

}  // namespace

const Entry* Find(OpId op) {
  for (const auto family : kFamilies) {
    for (const Entry& entry : family()) {
      if (entry.op == op) return &entry;
    }
  }
  return nullptr;
}

}  // namespace troupe::reference
