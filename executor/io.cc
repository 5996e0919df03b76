#include "troupe/io.h"

#include <algorithm>

namespace troupe {

Inputs::Inputs(std::initializer_list<Item> items) {
  items_.reserve(items.size());
  for (const Item& item : items) {
    if (item.name()) {
      Add(*item.name(), item.Take());
    } else {
      Add(item.Take());
    }
  }
}

Inputs::Inputs(absl::Span<const Tensor> tensors) : items_(tensors.begin(), tensors.end()) {}

Tensor Outputs::operator[](size_t position) const {
  const Tensor* tensor = position < size() ? values_[position].Get<Tensor>() : nullptr;
  return tensor != nullptr ? *tensor : Tensor();
}

size_t Outputs::PositionOf(std::string_view name) const {
  return ports_ ? std::ranges::find(*ports_, name, &Port::name) - ports_->begin() : size();
}

}  // namespace troupe
