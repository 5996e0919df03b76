// Sizes past which a graph or a request is refused, so that a corrupt file cannot exhaust the host.
#ifndef TROUPE_GRAPH_SIZE_LIMITS_H_
#define TROUPE_GRAPH_SIZE_LIMITS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "troupe/type.h"

namespace troupe {

inline constexpr int kMaxRank = 12;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 31;
// Subgraphs within subgraphs, and the nodes of one, those of its own subgraphs included.
inline constexpr int kMaxNesting = 16;
inline constexpr int64_t kMaxSubgraphNodes = 1 << 18;
// Outputs of one node.
inline constexpr int kMaxOutputs = 1 << 16;
// Inference follows the values of integer tensors with at most this many elements.
inline constexpr int kMaxTrackedElements = 2 * kMaxRank;

// The number of elements, or an error if the shape is negative or past a limit. The limit on bytes
// also binds the other dimensions of an empty tensor, so no product of dimensions can overflow.
absl::StatusOr<int64_t> CheckedSize(DType dtype, absl::Span<const int64_t> shape);

}  // namespace troupe

#endif  // TROUPE_GRAPH_SIZE_LIMITS_H_
