// Making errors and passing them on.
#ifndef TROUPE_GRAPH_BASE_STATUS_H_
#define TROUPE_GRAPH_BASE_STATUS_H_

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "graph/base/text.h"

#define TROUPE_RETURN_IF_ERROR(...)                                        \
  do {                                                                     \
    if (absl::Status troupe_status = (__VA_ARGS__); !troupe_status.ok()) { \
      return troupe_status;                                                \
    }                                                                      \
  } while (false)

// TROUPE_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(...));
#define TROUPE_ASSIGN_OR_RETURN(target, ...) \
  TROUPE_ASSIGN_OR_RETURN_VIA(TROUPE_JOIN(troupe_result_, __LINE__), target, __VA_ARGS__)
#define TROUPE_ASSIGN_OR_RETURN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                           \
  if (!result.ok()) return std::move(result).status();   \
  target = *std::move(result)
#define TROUPE_JOIN(a, b) TROUPE_JOIN_EXPANDED(a, b)
#define TROUPE_JOIN_EXPANDED(a, b) a##b

namespace troupe {

// The caller's graph, file or input is wrong.
template <class... Pieces>
[[gnu::cold, gnu::noinline]] absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(Cat(pieces...));
}

// The graph, file or input is valid, but needs a feature that Troupe lacks.
template <class... Pieces>
[[gnu::cold, gnu::noinline]] absl::Status Unsupported(const Pieces&... pieces) {
  return absl::UnimplementedError(Cat(pieces...));
}

// `status` with "where: " before its message, and its code and payloads kept. OK stays OK.
absl::Status Annotate(const absl::Status& status, std::string_view where);

}  // namespace troupe

#endif  // TROUPE_GRAPH_BASE_STATUS_H_
