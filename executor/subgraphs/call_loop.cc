#include "executor/subgraphs/call_loop.h"

#include <iterator>
#include <utility>

#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"
#include "graph/ops/control/for_each_call.h"
#include "troupe/internal/listing.h"

namespace troupe {
namespace {

// Copies `count` indices along `axis`, between tensors that agree in their other sizes.
void CopyAlongAxis(const Tensor& from, int64_t from_index, Tensor& to, int64_t to_index,
                   int64_t count, int64_t axis) {
  const absl::Span<const int64_t> shape = from.shape();
  const int64_t inner = Product(shape.subspan(axis + 1));
  if (count * inner == 0) return;
  const auto stretch = [&](const Tensor& tensor, int64_t outer, int64_t index) {
    const size_t offset = (outer * tensor.shape()[axis] + index) * inner * SizeOf(tensor.dtype());
    return Tensor::Wrap(tensor.dtype(), {count * inner}, tensor.data<std::byte>() + offset);
  };
  for (int64_t outer = 0, end = Product(shape.first(axis)); outer < end; ++outer) {
    Tensor place = stretch(to, outer, to_index);
    CopyElements(stretch(from, outer, from_index), place);
  }
}

}  // namespace

CallLoop::CallLoop(const Node& node)
    : input_axes_(attr::kInputAxes.Of(node)), output_axes_(attr::kOutputAxes.Of(node)) {}

void CallLoop::Begin(absl::Span<OpData* const> operands) {
  operands_ = operands.subspan(1);
  const absl::Span<const int64_t> positions = operands[0]->tensor().values<int64_t>();
  total_rows_ = std::ssize(positions);
  first_rows_.assign(1, 0);
  for (int64_t row = 1; row < total_rows_; ++row) {
    if (positions[row] == 0) first_rows_.push_back(row);
  }
}

absl::Status CallLoop::TakeArguments(std::vector<OpData>& arguments) const {
  const size_t call = results_.size();
  arguments.clear();
  for (size_t i = 0; i < operands_.size(); ++i) {
    if (input_axes_[i] == kListedByCall) {
      arguments.push_back(Lend((*operands_[i]->Get<internal::List>())[call]));
    } else if (input_axes_[i] == kSharedByCalls || first_rows_.size() == 1) {
      arguments.push_back(Lend(*operands_[i]));
    } else {
      TROUPE_ASSIGN_OR_RETURN(arguments.emplace_back(),
                              CutOut(call, operands_[i]->tensor(), input_axes_[i]));
    }
  }
  return absl::OkStatus();
}

void CallLoop::Accept(absl::Span<OpData> results) {
  results_.emplace_back(std::make_move_iterator(results.begin()),
                        std::make_move_iterator(results.end()));
}

absl::Status CallLoop::End(absl::Span<OpData> outputs, AllocateTensor allocate) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (output_axes_[i] == kListedByCall) {
      internal::List list;
      for (std::vector<OpData>& results : results_) {
        OpData& result = list.emplace_back(std::move(results[i]));
        if (const Tensor* tensor = result.Get<Tensor>()) {
          TROUPE_ASSIGN_OR_RETURN(result, Owned(*tensor, allocate));
        }
      }
      outputs[i] = std::move(list);
    } else {
      TROUPE_ASSIGN_OR_RETURN(outputs[i], Join(i, allocate));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<CallLoop::Share> CallLoop::ShareOf(size_t call, const Shape& batch_shape,
                                                  int64_t axis) const {
  if (axis >= std::ssize(batch_shape) || batch_shape[axis] % total_rows_ != 0)
    return Invalid("axis ", axis, " of ", batch_shape, " does not divide into the batch's rows");
  const int64_t per_row = batch_shape[axis] / total_rows_;
  const int64_t end = call + 1 < first_rows_.size() ? first_rows_[call + 1] : total_rows_;
  return Share{first_rows_[call] * per_row, (end - first_rows_[call]) * per_row};
}

absl::StatusOr<Tensor> CallLoop::CutOut(size_t call, const Tensor& batch, int64_t axis) const {
  TROUPE_ASSIGN_OR_RETURN(const Share share, ShareOf(call, batch.shape(), axis));
  Shape shape = batch.shape();
  shape[axis] = share.size;
  if (axis == 0 && batch.size() > 0) {
    const size_t offset = share.begin * (batch.size_bytes() / batch.dim(0));
    return Tensor::Wrap(batch.dtype(), std::move(shape), batch.data<std::byte>() + offset,
                        TensorAccess::Owner(batch));
  }
  TROUPE_ASSIGN_OR_RETURN(Tensor part, Tensor::Zeros(batch.dtype(), std::move(shape)));
  CopyAlongAxis(batch, share.begin, part, 0, share.size, axis);
  return part;
}

absl::StatusOr<Tensor> CallLoop::Join(size_t output, AllocateTensor allocate) const {
  const Tensor& first = results_[0][output].tensor();
  if (results_.size() == 1) return Owned(first, allocate);
  const int64_t axis = output_axes_[output];
  Shape shape = first.shape();
  if (axis >= first.rank()) return Invalid("result ", output, " has no axis ", axis);
  shape[axis] = shape[axis] / first_rows_[1] * total_rows_;
  TROUPE_ASSIGN_OR_RETURN(Tensor joined, allocate(first.dtype(), shape));
  for (size_t call = 0; call < results_.size(); ++call) {
    const Tensor& part = results_[call][output].tensor();
    TROUPE_ASSIGN_OR_RETURN(const Share share, ShareOf(call, joined.shape(), axis));
    shape[axis] = share.size;
    if (part.shape() != shape) return Invalid("the calls' results ", output, " cannot be joined");
    CopyAlongAxis(part, 0, joined, share.begin, share.size, axis);
  }
  return joined;
}

}  // namespace troupe
