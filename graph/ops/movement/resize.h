#ifndef TROUPE_GRAPH_OPS_MOVEMENT_RESIZE_H_
#define TROUPE_GRAPH_OPS_MOVEMENT_RESIZE_H_

#include <cstdint>
#include <string_view>

#include "absl/types/span.h"

namespace troupe {

// The one scale that a Resize whose `aspect` is not_larger or not_smaller applies to all its axes,
// given their sizes and the requested ones.
double AspectKeepingScale(std::string_view aspect, absl::Span<const int64_t> from,
                          absl::Span<const int64_t> to);

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_MOVEMENT_RESIZE_H_
