// Which operators keep the rows of a batch apart, and where they put the batch axis.
#ifndef TROUPE_GRAPH_PASSES_BATCHING_BATCH_AXIS_RULES_H_
#define TROUPE_GRAPH_PASSES_BATCHING_BATCH_AXIS_RULES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "graph/ir/node_view.h"
#include "graph/passes/batching/symbolic_sizes.h"

namespace troupe {

// How a value of a batched graph relates to the values that its calls would have had alone.
struct BatchRole {
  enum Kind : uint8_t {
    kShared,     // The batch and all its calls have the same value.
    kFromSizes,  // It depends on the number of rows, as a shape does. A call can compute its own.
    kJoined,     // The batch's value is the calls' values, concatenated along `axis`.
    kPerCall,    // Each call has its own value, and the batch has none.
  };

  friend bool operator==(const BatchRole&, const BatchRole&) = default;

  Kind kind = kShared;
  int axis = 0;
};

// The role of a batched graph's inputs and outputs.
inline constexpr BatchRole kJoinedByRows = {BatchRole::kJoined, 0};

// The axis along which each output of a built-in node is joined, if running the node on the whole
// batch gives each call what it would have had alone. Nothing if the node mixes rows, or if that
// cannot be ruled out; so an operator that has no rule is merely slower in a batch.
//
// `roles` has an entry for each operand, and the node's types use the names of `sizes`. The answer
// need hold only if the node succeeds, since the calls of a failed batch run again alone.
std::optional<std::vector<int>> BatchAxesOfOutputs(const NodeView& node,
                                                   absl::Span<const BatchRole> roles,
                                                   SymbolicSizes& sizes);

}  // namespace troupe

#endif  // TROUPE_GRAPH_PASSES_BATCHING_BATCH_AXIS_RULES_H_
