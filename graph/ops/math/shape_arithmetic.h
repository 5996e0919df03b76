// Follows the elements of small integer tensors through elementwise operators, so that shapes which
// a graph computes are known before it runs. An element is known only where that is certain.
#ifndef TROUPE_GRAPH_OPS_MATH_SHAPE_ARITHMETIC_H_
#define TROUPE_GRAPH_OPS_MATH_SHAPE_ARITHMETIC_H_

#include <optional>

#include "graph/ir/ir.h"
#include "graph/ir/node_view.h"

namespace troupe::ops {

// What is known of the elements of an elementwise node's output, whose type is `output`.
std::optional<Elements> FollowElementwise(const NodeView& node, const TensorType& output);

// The same for the product of all elements of the first operand.
std::optional<Elements> FollowProduct(const NodeView& node);

}  // namespace troupe::ops

#endif  // TROUPE_GRAPH_OPS_MATH_SHAPE_ARITHMETIC_H_
