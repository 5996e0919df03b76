// Checking sizes against a graph's Limits.
#ifndef TROUPE_GRAPH_BASE_SIZE_LIMITS_H_
#define TROUPE_GRAPH_BASE_SIZE_LIMITS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/limits.h"
#include "troupe/type.h"

namespace troupe {

// The highest limits that a user may set. Any code may assume that sizes are within them.
inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;
inline constexpr Limits kHighestLimits = {.max_rank = kMaxRank,
                                          .max_nodes = 1 << 26,
                                          .max_nesting = 32,
                                          .max_tensor_bytes = kMaxTensorBytes,
                                          .max_folded_bytes = kMaxTensorBytes};

// The most outputs that one node may have.
inline constexpr int kMaxOutputs = 1 << 16;
// Inference follows the values of integer tensors with at most this many elements.
inline constexpr int kMaxTrackedElements = 2 * kMaxRank;

// Refuses a limit that is negative or higher than the highest.
absl::Status ValidateLimits(const Limits& limits);

// The number of elements, or an error if a size is negative or the tensor is past a limit. In the
// check on bytes a size of 0 counts as 1, so that even for an empty tensor no product of sizes can
// overflow.
absl::StatusOr<int64_t> CheckedSize(DType dtype, absl::Span<const int64_t> shape,
                                    const Limits& limits = kHighestLimits);

absl::Status CheckNodeCount(int64_t nodes, const Limits& limits);
absl::Status CheckNesting(int64_t depth, const Limits& limits);

// For the total length of a tensor's strings, which its shape does not show.
absl::Status CheckCharacters(int64_t characters, const Limits& limits);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_SIZE_LIMITS_H_
