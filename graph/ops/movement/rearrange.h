// Permutations of axes.
#ifndef TROUPE_GRAPH_OPS_MOVEMENT_REARRANGE_H_
#define TROUPE_GRAPH_OPS_MOVEMENT_REARRANGE_H_

#include "troupe/attributes.h"

namespace troupe {

// For each axis of a valid Transpose's result, the axis of the operand that it is.
Shape TransposePermutation(const Attributes& attributes, int rank);

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_MOVEMENT_REARRANGE_H_
