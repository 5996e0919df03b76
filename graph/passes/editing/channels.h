// The last axis of float32 tensors, which has the channels of an image or of a token.
#ifndef TROUPE_GRAPH_PASSES_EDITING_CHANNELS_H_
#define TROUPE_GRAPH_PASSES_EDITING_CHANNELS_H_

#include <cstdint>
#include <vector>

#include "graph/passes/editing/editor.h"
#include "graph/passes/editing/node_adder.h"

namespace troupe {

// The size of that axis. It is negative if unknown, and for a scalar or another dtype.
int64_t ChannelsOf(const Editor& editor, ValueId id);

// Whether the `axis` of a Concat or a Split is that of its first operand's channels, and their
// number is known and not 0.
bool WorksAlongChannels(const Editor& editor, const Node& node);

// The number of channels in each part. Empty unless `id` comes from a Concat along the channels,
// and all those numbers are known and not 0.
std::vector<int64_t> JoinedChannels(const Editor& editor, ValueId id);

// Slices a convolution's `weights` into those for each part of its input, whose `channels` are as
// JoinedChannels gives them.
std::vector<ValueId> WeightsOfParts(NodeAdder& add, ValueId weights,
                                    absl::Span<const int64_t> channels);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_EDITING_CHANNELS_H_
