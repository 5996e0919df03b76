#include "troupe/io.h"

#include <algorithm>

#include "executor/io/io_access.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

std::string ListOf(const PortNames& ports) {
  std::string names;
  for (size_t i = 0; i < ports.size(); ++i) names += Cat(i == 0 ? "'" : ", '", ports[i], "'");
  return names.empty() ? "none" : names;
}

}  // namespace

Inputs::Inputs(std::initializer_list<Item> items) {
  items_.reserve(items.size());
  for (const Item& item : items) items_.emplace_back(std::move(item.data_)).name_ = item.name_;
}

Inputs::Inputs(absl::Span<const Tensor> tensors) : items_(tensors.begin(), tensors.end()) {}

absl::StatusOr<std::vector<OpData>> IoAccess::Arrange(const PortNames& ports, Inputs&& inputs) {
  std::vector<OpData> arranged(ports.size());
  size_t next_position = 0;
  for (const Inputs::Item& item : inputs.items_) {
    const size_t position = item.name_ ? ports.PositionOf(*item.name_) : next_position++;
    if (position >= ports.size()) {
      return Invalid(item.name_ ? Cat("there is no input '", *item.name_, "'")
                                : Cat("too many inputs: got ", inputs.items_.size()),
                     "; the graph takes ", ListOf(ports));
    }
    if (!arranged[position].empty()) return Invalid("input '", ports[position], "' is given twice");
    arranged[position] = std::move(item.data_);
  }
  return arranged;
}

Tensor Outputs::operator[](size_t position) const {
  const Tensor* tensor = position < size() ? values_[position].Get<Tensor>() : nullptr;
  return tensor != nullptr ? *tensor : Tensor();
}

size_t Outputs::PositionOf(std::string_view name) const {
  return ports_ ? ports_->PositionOf(name) : size();
}

}  // namespace troupe
