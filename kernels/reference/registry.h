// The tables of reference kernels: the plainest loops that give each operator's result.
#ifndef TROUPE_KERNELS_REFERENCE_REGISTRY_H_
#define TROUPE_KERNELS_REFERENCE_REGISTRY_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "graph/ir/op_id.h"
#include "troupe/context.h"

namespace troupe::reference {

// A kernel never sees float16 or bfloat16 unless it sets `takes_halves`: it is given float32
// copies, and its results are rounded back.
struct Entry {
  OpId op;
  absl::Status (*run)(KernelContext&);
  bool takes_halves = false;
};

inline constexpr bool kTakesHalves = true;

absl::Span<const Entry> UnaryKernels();
absl::Span<const Entry> BinaryKernels();
absl::Span<const Entry> ReductionKernels();
absl::Span<const Entry> FourierKernels();
absl::Span<const Entry> NormalizationKernels();
absl::Span<const Entry> PoolingKernels();
absl::Span<const Entry> RecurrentKernels();
absl::Span<const Entry> LinearKernels();
absl::Span<const Entry> FusedLinearKernels();
absl::Span<const Entry> BlockKernels();
absl::Span<const Entry> AttentionKernels();
absl::Span<const Entry> RearrangeKernels();
absl::Span<const Entry> IndexingKernels();
absl::Span<const Entry> SelectionKernels();
absl::Span<const Entry> BoxKernels();
absl::Span<const Entry> ResizeKernels();
absl::Span<const Entry> SamplingKernels();
absl::Span<const Entry> TreeKernels();
absl::Span<const Entry> TextKernels();
absl::Span<const Entry> RandomKernels();
absl::Span<const Entry> QuantizationKernels();
absl::Span<const Entry> FusedQuantizedKernels();

// Null if the operator has none.
const Entry* Find(OpId op);

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_REGISTRY_H_
