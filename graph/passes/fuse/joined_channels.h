#ifndef TROUPE_GRAPH_PASSES_FUSE_JOINED_CHANNELS_H_
#define TROUPE_GRAPH_PASSES_FUSE_JOINED_CHANNELS_H_

#include <cstdint>
#include <vector>

#include "graph/passes/editing/editor.h"

namespace troupe {

// The number of channels in each part. Empty unless `id` comes from a float32 Concat along the
// channels, and all those numbers are known.
std::vector<int64_t> JoinedChannels(const Editor& editor, ValueId id);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_FUSE_JOINED_CHANNELS_H_
