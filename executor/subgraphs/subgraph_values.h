// Passing values into subgraphs and out of them, for actors and the interpreter alike.
#ifndef TROUPE_EXECUTOR_SUBGRAPHS_SUBGRAPH_VALUES_H_
#define TROUPE_EXECUTOR_SUBGRAPHS_SUBGRAPH_VALUES_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "graph/ir/ir.h"
#include "troupe/limits.h"
#include "troupe/op_data.h"

namespace troupe {

using AllocateTensor = absl::FunctionRef<absl::StatusOr<Tensor>(DType, Shape)>;

// An argument that refers to `operand`, which must outlast the subgraph's run.
OpData Lend(OpData& operand);

// A subgraph's result as a tensor that may outlive the operands. A borrowed one is copied.
absl::StatusOr<Tensor> Owned(const Tensor& result, AllocateTensor allocate);

// Requires rows of one shape. If there are none, it is that of `row_type`, with 0 where unknown.
absl::StatusOr<Tensor> StackRows(absl::Span<const Tensor> rows, const TensorType& row_type,
                                 AllocateTensor allocate);

// For inference: what `port` is when it has this shape.
ValueInfo ArgumentOfShape(const Port& port, absl::Span<const int64_t> shape);

// Refuses so many items or iterations that the records of their results, which take memory even if
// those are empty, would be larger than a tensor may be. A lowered limit does not bind them.
absl::Status CheckCollectable(int64_t count, size_t bytes_each, const Limits& limits);

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SUBGRAPHS_SUBGRAPH_VALUES_H_
