#include "executor/subgraphs/map_items.h"

#include <algorithm>
#include <utility>

#include "graph/base/tensor_access.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/control/subgraphs.h"
#include "troupe/internal/listing.h"

namespace troupe {

using internal::List;

Mapping::Mapping(const Node& node, const Limits& limits)
    : body_(attr::kBody.Of(node)),
      limits_(limits),
      listed_(attr::kListed.Of(node)),
      num_results_(node.outputs.size()) {}

absl::Status Mapping::Begin(absl::Span<OpData* const> operands) {
  operands_ = operands;
  size_ = 0;
  const Tensor* const rows = operands[0]->Get<Tensor>();
  if (rows != nullptr && rows->rank() == 0)
    return Invalid("the tensor of items has no rows: it is ", rows->type());
  const int64_t size = rows != nullptr ? rows->dim(0) : std::ssize(*operands[0]->Get<List>());
  TROUPE_RETURN_IF_ERROR(CheckCollectable(size, num_results_ * sizeof(OpData), limits_));
  results_.resize(size * num_results_);
  size_ = size;
  return absl::OkStatus();
}

void Mapping::TakeArguments(size_t item, std::vector<OpData>& arguments) {
  arguments.clear();
  if (const Tensor* const rows = operands_[0]->Get<Tensor>()) {
    arguments.emplace_back(Tensor::Wrap(
        rows->dtype(), Shape(rows->shape().begin() + 1, rows->shape().end()),
        rows->data<std::byte>() + item * (rows->size_bytes() / size_), TensorAccess::Owner(*rows)));
  } else {
    arguments.push_back(std::move((*operands_[0]->Get<List>())[item]));
  }
  for (OpData* const captured : operands_.subspan(1)) arguments.push_back(Lend(*captured));
}

absl::Status Mapping::End(absl::Span<OpData> outputs, AllocateTensor allocate) {
  for (size_t result = 0; result < num_results_; ++result) {
    if (std::ranges::count(listed_, static_cast<int64_t>(result)) > 0) {
      List list(size_);
      for (size_t item = 0; item < size_; ++item) list[item] = std::move(results(item)[result]);
      outputs[result] = std::move(list);
    } else if (body_.outputs()[result].is_tensor()) {
      TROUPE_ASSIGN_OR_RETURN(outputs[result], Stack(result, allocate));
    }
  }
  Clear();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Mapping::Stack(size_t result, AllocateTensor allocate) {
  if (size_ == 0) return StackRows({}, TypeWithoutItems(result), allocate);
  std::vector<Tensor> rows;
  for (size_t item = 0; item < size_; ++item) {
    rows.push_back(std::move(results(item)[result].tensor()));
    if (rows[item].shape() == rows[0].shape()) continue;
    return Invalid("result ", result, " is ", rows[0].type(), " for item 0 but ", rows[item].type(),
                   " for item ", item, "; collect it in a std::vector");
  }
  return StackRows(rows, {}, allocate);
}

// So that the nodes after an empty Map see the same row shape as after any other.
TensorType Mapping::TypeWithoutItems(size_t result) const {
  std::vector<ValueInfo> arguments(operands_.size());
  for (size_t i = 0; i < operands_.size(); ++i) {
    const Tensor* const tensor = operands_[i]->Get<Tensor>();
    if (tensor == nullptr) continue;
    const bool is_items = i == 0;
    arguments[i] = ArgumentOfShape(body_.inputs()[i],
                                   absl::MakeConstSpan(tensor->shape()).subspan(is_items ? 1 : 0));
    if (!is_items) arguments[i].constant = *tensor;
  }
  return ops::BestKnownResults(body_, arguments)[result];
}

}  // namespace troupe
