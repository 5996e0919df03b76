#include "graph/base/size_limits.h"

#include <algorithm>

#include "graph/base/status.h"

namespace troupe {

absl::Status ValidateLimits(const Limits& limits) {
  absl::Status status;
  const auto check = [&](auto Limits::*limit, std::string_view name) {
    if (limits.*limit >= 0 && limits.*limit <= kHighestLimits.*limit) return;
    status.Update(Invalid("the limit ", name, " must be from 0 to ", kHighestLimits.*limit,
                          ", not ", limits.*limit));
  };
  check(&Limits::max_rank, "max_rank");
  check(&Limits::max_nodes, "max_nodes");
  check(&Limits::max_nesting, "max_nesting");
  check(&Limits::max_tensor_bytes, "max_tensor_bytes");
  check(&Limits::max_folded_bytes, "max_folded_bytes");
  return status;
}

absl::StatusOr<int64_t> CheckedSize(DType dtype, absl::Span<const int64_t> shape,
                                    const Limits& limits) {
  if (std::ssize(shape) > limits.max_rank) {
    return Invalid("a tensor of rank ", shape.size(), " is past the limit of ", limits.max_rank,
                   " (max_rank)");
  }
  auto bytes = std::max<int64_t>(SizeOf(dtype), 1);
  int64_t size = 1;
  for (const int64_t dim : shape) {
    if (dim < 0) return Invalid("the shape ", shape, " has a negative dimension");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes) ||
        bytes > limits.max_tensor_bytes) {
      return absl::ResourceExhaustedError(Cat("a tensor of ", dtype, shape,
                                              " is past the limit of ", limits.max_tensor_bytes,
                                              " bytes (max_tensor_bytes)"));
    }
    size *= dim;
  }
  return size;
}

absl::Status CheckNodeCount(int64_t nodes, const Limits& limits) {
  if (nodes <= limits.max_nodes) return absl::OkStatus();
  return Invalid("the graph is past the limit of ", limits.max_nodes, " nodes (max_nodes)");
}

absl::Status CheckNesting(int64_t depth, const Limits& limits) {
  if (depth <= limits.max_nesting) return absl::OkStatus();
  return Invalid("subgraphs are nested past the limit of ", limits.max_nesting, " (max_nesting)");
}

absl::Status CheckCharacters(int64_t characters, const Limits& limits) {
  if (characters <= limits.max_tensor_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(Cat("strings of ", characters,
                                          " bytes are past the limit of ", limits.max_tensor_bytes,
                                          " (max_tensor_bytes)"));
}

}  // namespace troupe
