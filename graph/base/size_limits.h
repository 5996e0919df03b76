// Holding sizes to Limits.
#ifndef TROUPE_GRAPH_BASE_SIZE_LIMITS_H_
#define TROUPE_GRAPH_BASE_SIZE_LIMITS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/limits.h"
#include "troupe/type.h"

namespace troupe {

// No graph's limits are higher than these, so any code may rely on them.
inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;
inline constexpr Limits kHighestLimits = {.max_rank = kMaxRank,
                                          .max_nodes = 1 << 26,
                                          .max_nesting = 32,
                                          .max_tensor_bytes = kMaxTensorBytes,
                                          .max_folded_bytes = kMaxTensorBytes};

// Outputs of one node.
inline constexpr int kMaxOutputs = 1 << 16;
// Inference follows the values of integer tensors with at most this many elements.
inline constexpr int kMaxTrackedElements = 2 * kMaxRank;

// Refuses a limit that is negative or higher than the highest.
absl::Status ValidateLimits(const Limits& limits);

// The number of elements, or an error if the shape is negative or past a limit. The limit on bytes
// also binds the other dimensions of an empty tensor, so no product of dimensions can overflow.
absl::StatusOr<int64_t> CheckedSize(DType dtype, absl::Span<const int64_t> shape,
                                    const Limits& limits = kHighestLimits);

absl::Status CheckNodeCount(int64_t nodes, const Limits& limits);
absl::Status CheckNesting(int64_t depth, const Limits& limits);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_SIZE_LIMITS_H_
