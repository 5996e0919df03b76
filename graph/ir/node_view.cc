#include "graph/ir/node_view.h"

#include <utility>

#include "graph/base/dtype.h"
#include "graph/base/size_limits.h"

namespace troupe {

NodeView::NodeView(const Node& node, std::vector<const ValueInfo*> inputs,
                   std::vector<const ValueInfo*> outputs)
    : node_(&node), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

NodeView NodeView::In(absl::Span<const ValueInfo> values, const Node& node) {
  const auto look_up = [&](const std::vector<ValueId>& ids) {
    std::vector<const ValueInfo*> found;
    found.reserve(ids.size());
    for (const ValueId id : ids) found.push_back(id == kNoValue ? nullptr : &values[id]);
    return found;
  };
  return {node, look_up(node.inputs), look_up(node.outputs)};
}

const Tensor* NodeView::constant(int index) const {
  return has_input(index) && inputs_[index]->is_constant() ? &inputs_[index]->constant : nullptr;
}

std::optional<std::vector<int64_t>> NodeView::ints(int index) const {
  if (!has_input(index) || !IsInteger(input(index).dtype)) return std::nullopt;
  if (const Tensor* tensor = constant(index)) return ToInt64s(*tensor);
  if (!inputs_[index]->elements) return std::nullopt;
  std::vector<int64_t> numbers;
  for (const Element& element : *inputs_[index]->elements) {
    if (!element.number) return std::nullopt;
    numbers.push_back(*element.number);
  }
  return numbers;
}

std::optional<Elements> NodeView::elements(int index) const {
  if (!has_input(index)) return std::nullopt;
  if (!IsInteger(input(index).dtype) && input(index).dtype != DType::kBool) return std::nullopt;
  const Tensor* tensor = constant(index);
  if (tensor == nullptr) return inputs_[index]->elements;
  if (tensor->size() > kMaxTrackedElements) return std::nullopt;
  Elements elements;
  for (const int64_t number : ToInt64s(*tensor)) elements.push_back({.number = number});
  return elements;
}

}  // namespace troupe
