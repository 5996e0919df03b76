#ifndef TROUPE_GRAPH_PASSES_FUSE_ZERO_PADDING_H_
#define TROUPE_GRAPH_PASSES_FUSE_ZERO_PADDING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/passes/editing/editor.h"

namespace troupe {

// How many zeros a Pad puts before and after each axis.
struct ZeroPadding {
  ValueId source;
  std::vector<int64_t> before;
  std::vector<int64_t> after;
};

// Nothing unless `value` comes from a Pad that adds known numbers of float32 zeros.
std::optional<ZeroPadding> AsZeroPadding(const Editor& editor, ValueId value);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_FUSE_ZERO_PADDING_H_
