#include "executor/subgraphs/map_items.h"

#include <algorithm>
#include <utility>

#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/base/tensor_access.h"
#include "graph/ir/attribute_keys.h"
#include "graph/ops/control/subgraphs.h"
#include "troupe/internal/listing.h"

namespace troupe {

using internal::List;

MapItems::MapItems(const Node& node, const Limits& limits)
    : body_(attr::kBody.Of(node)), limits_(limits), collections_(node.outputs.size()) {
  for (const int64_t result : attr::kListed.Of(node)) collections_[result].is_listed = true;
}

absl::Status MapItems::Begin(absl::Span<OpData* const> operands) {
  operands_ = operands;
  size_ = 0;
  const Tensor* const rows = operands[0]->Get<Tensor>();
  if (rows != nullptr && rows->rank() == 0)
    return Invalid("the tensor of items has no rows: it is ", rows->type());
  const int64_t size = rows != nullptr ? rows->dim(0) : std::ssize(*operands[0]->Get<List>());
  if (const size_t lists = std::ranges::count(collections_, true, &Collection::is_listed);
      lists > 0)
    TROUPE_RETURN_IF_ERROR(CheckCollectable(size, lists * sizeof(OpData), limits_));
  size_ = size;
  return absl::OkStatus();
}

void MapItems::TakeArguments(size_t item, std::vector<OpData>& arguments) {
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

absl::Status MapItems::Accept(size_t item, absl::Span<OpData> results, AllocateTensor allocate) {
  for (size_t result = 0; result < results.size(); ++result) {
    if (Collection& collection = collections_[result]; collection.is_listed) {
      const std::lock_guard lock(mutex_);
      if (collection.list.size() <= item) collection.list.resize(item + 1);
      collection.list[item] = std::move(results[result]);
    } else if (body_.outputs()[result].is_tensor()) {
      TROUPE_RETURN_IF_ERROR(Stack(item, result, results[result].tensor(), allocate));
    }
  }
  return absl::OkStatus();
}

absl::Status MapItems::Stack(size_t item, size_t result, const Tensor& row,
                             AllocateTensor allocate) {
  Collection& collection = collections_[result];
  const Tensor& stacked = collection.stacked;
  const int64_t characters = CharactersIn(row);
  std::unique_lock lock(mutex_);
  TROUPE_RETURN_IF_ERROR(CheckCharacters(collection.characters += characters, limits_));
  if (stacked.dtype() == DType::kUnknown) {
    Shape shape = row.shape();
    shape.insert(shape.begin(), static_cast<int64_t>(size_));
    TROUPE_ASSIGN_OR_RETURN(collection.stacked, allocate(row.dtype(), std::move(shape)));
    collection.first_item = item;
  }
  lock.unlock();
  Tensor place =
      Tensor::Wrap(stacked.dtype(), Shape(stacked.shape().begin() + 1, stacked.shape().end()),
                   stacked.data<std::byte>() + item * (stacked.size_bytes() / size_));
  if (row.shape() == place.shape() && row.dtype() == place.dtype()) {
    CopyElements(row, place);
    return absl::OkStatus();
  }
  // The message does not depend on which item ended first.
  std::pair earlier(collection.first_item, place.type());
  std::pair later(item, row.type());
  if (later.first < earlier.first) std::swap(earlier, later);
  return Invalid("result ", result, " is ", earlier.second, " for item ", earlier.first, " but ",
                 later.second, " for item ", later.first, "; collect it in a std::vector");
}

absl::Status MapItems::End(absl::Span<OpData> outputs, AllocateTensor allocate) {
  for (size_t result = 0; result < outputs.size(); ++result) {
    Collection& collection = collections_[result];
    if (collection.is_listed) {
      outputs[result] = std::move(collection.list);
    } else if (body_.outputs()[result].is_tensor() && size_ > 0) {
      outputs[result] = std::move(collection.stacked);
    } else if (body_.outputs()[result].is_tensor()) {
      TROUPE_ASSIGN_OR_RETURN(outputs[result], StackRows({}, TypeWithoutItems(result), allocate));
    }
  }
  Clear();
  return absl::OkStatus();
}

void MapItems::Clear() {
  for (Collection& collection : collections_) collection = {.is_listed = collection.is_listed};
}

// So that the nodes after an empty Map see the same row shape as after any other.
TensorType MapItems::TypeWithoutItems(size_t result) const {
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
