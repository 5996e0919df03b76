// Which dtypes an arithmetic operator takes.
#ifndef TROUPE_GRAPH_OPS_ELEMENT_KINDS_H_
#define TROUPE_GRAPH_OPS_ELEMENT_KINDS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "graph/ir/node_view.h"

namespace troupe::ops {

enum class Takes : uint8_t { kFloats, kIntegers, kBools, kNumbers, kNumbersOrBools, kAnything };

absl::Status CheckElements(const NodeView& node, int operand, Takes takes);

// Passes if `operand` was left out.
absl::Status CheckSameDType(const NodeView& node, int operand, int like);

// A type with the dimensions of `type`, the given dtype and no quantisation.
TensorType WithDType(const TensorType& type, DType dtype);

}  // namespace troupe::ops

#endif  // TROUPE_GRAPH_OPS_ELEMENT_KINDS_H_
