// What the definitions of the operators that only move data have in common.
#ifndef TROUPE_GRAPH_OPS_MOVEMENT_MOVEMENT_H_
#define TROUPE_GRAPH_OPS_MOVEMENT_MOVEMENT_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/ir/op_def.h"

namespace troupe::ops {

// Refuses operand `index`, which `role` names, unless it is int32 or int64 or was left out.
absl::Status CheckIndexOperand(const NodeView& node, int index, std::string_view role);

// Refuses operand `index` if it is there and cannot have exactly one element.
absl::Status CheckSingleElement(const NodeView& node, int index, std::string_view role);

// Refuses operand `index` if it is there and differs from the first operand in dtype or
// quantisation.
absl::Status CheckSameElements(const NodeView& node, int index, std::string_view role);

// What is known of the elements of an int32 or int64 vector operand. Returns nothing if it was left
// out or its length is unknown. A scalar counts as a vector of one.
absl::StatusOr<std::optional<Elements>> IndexList(const NodeView& node, int index,
                                                  std::string_view role);

// The axes, out of `rank`, that operand `index` lists, or the first `fallback` axes if it was left
// out. Nothing if they are not known.
absl::StatusOr<std::optional<std::vector<int>>> ListedAxes(const NodeView& node, int index,
                                                           int rank, int fallback);

// The elements of an integer operand of rank 1, as far as inference follows them.
std::optional<Elements> VectorElements(const NodeView& node, int index);

// Adds an output that holds elements of the first operand, and so keeps its dtype and quantisation.
absl::Status AddMoved(Inference& node, std::optional<Dims> dims,
                      std::optional<Elements> elements = std::nullopt);

// On overflow these give INT64_MAX, which the check on a tensor's size then refuses.
Dim DimSum(const Dim& a, const Dim& b);
Dim DimProduct(const Dim& a, const Dim& b);
Dim DimProduct(absl::Span<const Dim> dims);

}  // namespace troupe::ops

#endif  // TROUPE_GRAPH_OPS_MOVEMENT_MOVEMENT_H_
