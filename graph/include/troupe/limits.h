#ifndef TROUPE_LIMITS_H_
#define TROUPE_LIMITS_H_

#include <cstdint>

namespace troupe {

// Sizes past which a graph or a request is refused, so that a corrupt file or a wrong input cannot
// exhaust the host. A graph keeps the limits that it was built or loaded with, and they bind its
// subgraphs, its preparation and each of its requests. A plain value.
struct Limits {
  // The axes of a tensor. It may be raised to 16.
  int max_rank = 12;
  // The nodes of a graph, with those of its subgraphs. It may be raised to 2^26.
  int64_t max_nodes = 500'000;
  // The depth of subgraphs within subgraphs. It may be raised to 32.
  int max_nesting = 16;
  // The size of one tensor. It may be raised to 1 TiB.
  int64_t max_tensor_bytes = int64_t{2} << 30;
  // A constant that would be larger than this, and than four times its operands, is computed in
  // each run instead of once. It may be raised to 1 TiB.
  int64_t max_folded_bytes = int64_t{16} << 20;
};

}  // namespace troupe

#endif  // TROUPE_LIMITS_H_
