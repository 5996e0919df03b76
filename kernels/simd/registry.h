// The tables of SIMD kernels.
#ifndef TROUPE_KERNELS_SIMD_REGISTRY_H_
#define TROUPE_KERNELS_SIMD_REGISTRY_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/ir/op_id.h"
#include "kernels/common/kernel.h"

namespace troupe::simd {

// `pack` returns null to leave a node, say one of a rare dtype, to a later entry or to the
// reference kernel.
struct Entry {
  std::optional<OpId> op;
  absl::StatusOr<std::unique_ptr<Kernel>> (*pack)(PackContext&);
};

// The `op` of an entry that looks at every node.
inline constexpr std::optional<OpId> kAnyOp;

absl::Span<const Entry> MovementKernels();
absl::Span<const Entry> ElementwiseKernels();
absl::Span<const Entry> ReductionKernels();
absl::Span<const Entry> ArgExtremeKernels();
absl::Span<const Entry> SoftmaxKernels();
absl::Span<const Entry> LayerNormKernels();
absl::Span<const Entry> LrnKernels();
absl::Span<const Entry> PoolingKernels();
absl::Span<const Entry> RecurrentKernels();
absl::Span<const Entry> LinearKernels();
absl::Span<const Entry> AttentionKernels();
absl::Span<const Entry> ByteDepthwiseKernels();
absl::Span<const Entry> ByteLayerKernels();
absl::Span<const Entry> ByteMapKernels();
absl::Span<const Entry> ByteFoldKernels();
absl::Span<const Entry> QuantizationKernels();

// Null if no entry takes the node.
absl::StatusOr<std::unique_ptr<Kernel>> Pack(PackContext& context);

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_REGISTRY_H_
