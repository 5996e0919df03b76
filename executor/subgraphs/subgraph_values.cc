#include "executor/subgraphs/subgraph_values.h"

#include <algorithm>
#include <utility>

#include "executor/io/run_io.h"
#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"

namespace troupe {

OpData Lend(OpData& operand) {
  if (const Tensor* tensor = operand.Get<Tensor>()) return *tensor;
  return Lent{&operand};
}

absl::StatusOr<Tensor> Owned(const Tensor& result, AllocateTensor allocate) {
  if (result.is_owned()) return result;
  TROUPE_ASSIGN_OR_RETURN(Tensor copy, allocate(result.dtype(), result.shape()));
  CopyElements(result, copy);
  return copy;
}

absl::StatusOr<Tensor> StackRows(absl::Span<const Tensor> rows, const TensorType& row_type,
                                 AllocateTensor allocate) {
  const TensorType type = rows.empty() ? row_type : rows.front().type();
  Shape shape = {std::ssize(rows)};
  for (const Dim& dim : type.dims.value_or(Dims()))
    shape.push_back(std::max<int64_t>(dim.size(), 0));
  TROUPE_ASSIGN_OR_RETURN(Tensor stacked, allocate(type.dtype, std::move(shape)));
  const auto* next = stacked.data<std::byte>();
  for (const Tensor& row : rows) {
    Tensor place =
        Tensor::Wrap(row.dtype(), row.shape(), std::exchange(next, next + row.size_bytes()));
    CopyElements(row, place);
  }
  return stacked;
}

ValueInfo ArgumentOfShape(const Port& port, absl::Span<const int64_t> shape) {
  ValueInfo argument{.type = port.type};
  argument.type.dims = ToDims(shape);
  return argument;
}

absl::Status CheckCollectable(int64_t count, size_t bytes_each, const Limits& limits) {
  const int64_t limit = std::max(limits.max_tensor_bytes, Limits().max_tensor_bytes);
  if (count <= limit / static_cast<int64_t>(bytes_each)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("keeping ", count, " results is past the limit of ", limit, " bytes (max_tensor_bytes)"));
}

}  // namespace troupe
