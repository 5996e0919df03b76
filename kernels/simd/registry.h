// The tables of SIMD kernels. test/kernels/selection_test.cc fails for an entry that it has no case
// for.
#ifndef TROUPE_KERNELS_SIMD_REGISTRY_H_
#define TROUPE_KERNELS_SIMD_REGISTRY_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/ir/op_id.h"
#include "kernels/common/kernel.h"

namespace troupe::simd {

// `pack` may return null, for example for a rare dtype. The node then goes to a later entry, or to
// the reference kernel.
struct Entry {
  // Null if the node has another operator, or `pack` declines it.
  absl::StatusOr<std::unique_ptr<Kernel>> TryPack(PackContext& context) const;

  std::optional<OpId> op;
  absl::StatusOr<std::unique_ptr<Kernel>> (*pack)(PackContext&);
};

// The `op` of an entry that looks at every node.
inline constexpr std::optional<OpId> kAnyOp;

absl::Span<const Entry> MovementKernels();
absl::Span<const Entry> ElementwiseKernels();
absl::Span<const Entry> ReductionKernels();
absl::Span<const Entry> LineTotalKernels();
absl::Span<const Entry> ArgExtremeKernels();
absl::Span<const Entry> SoftmaxKernels();
absl::Span<const Entry> LayerNormKernels();
absl::Span<const Entry> GroupNormKernels();
absl::Span<const Entry> LrnKernels();
absl::Span<const Entry> PoolingKernels();
absl::Span<const Entry> RecurrentKernels();
absl::Span<const Entry> TreeKernels();
absl::Span<const Entry> TextKernels();
absl::Span<const Entry> CompactKernels();
absl::Span<const Entry> MatMulKernels();
absl::Span<const Entry> TypedMatMulKernels();
absl::Span<const Entry> ConvKernels();
absl::Span<const Entry> AttentionKernels();
absl::Span<const Entry> RotaryKernels();
absl::Span<const Entry> GluKernels();
absl::Span<const Entry> Int8DepthwiseKernels();
absl::Span<const Entry> Int8LayerKernels();
absl::Span<const Entry> Int8ElementwiseKernels();
absl::Span<const Entry> Int8ReductionKernels();
absl::Span<const Entry> QuantizationKernels();

// The entries of all those tables, in the order in which Pack tries them.
absl::Span<const Entry> Entries();

// Null if no entry takes the node.
absl::StatusOr<std::unique_ptr<Kernel>> Pack(PackContext& context);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_REGISTRY_H_
