// ForEachCall runs a part of a batched graph once for each call in the batch.
//
// Its attributes `input_axes` and `output_axes` have an entry for each input and output of its
// body. An entry is the axis along which the calls' tensors are joined, or one of these two.
#ifndef TROUPE_GRAPH_OPS_CONTROL_FOR_EACH_CALL_H_
#define TROUPE_GRAPH_OPS_CONTROL_FOR_EACH_CALL_H_

#include <cstdint>

namespace troupe {

// Every call gets the whole operand.
inline constexpr int64_t kSharedByCalls = -1;
// The operand or output is an internal::List with a value for each call.
inline constexpr int64_t kListedByCall = -2;

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_CONTROL_FOR_EACH_CALL_H_
