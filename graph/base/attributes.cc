#include "troupe/attributes.h"

#include <algorithm>

namespace troupe {
namespace {

template <class Result, class T>
Result ValueOrEmpty(const T* value) {
  return value != nullptr ? Result(*value) : Result();
}

}  // namespace

Attribute::Attribute(std::string name, Value value)
    : name(std::move(name)), value(std::move(value)) {}
Attribute::Attribute(std::string name, std::initializer_list<int64_t> values)
    : name(std::move(name)), value(Ints(values)) {}
Attribute::Attribute(const Attribute&) = default;
Attribute::Attribute(Attribute&&) noexcept = default;
Attribute& Attribute::operator=(const Attribute&) = default;
Attribute& Attribute::operator=(Attribute&&) noexcept = default;
Attribute::~Attribute() = default;

Attributes::Attributes() = default;
Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) Set(attribute);
}
Attributes::Attributes(const Attributes&) = default;
Attributes::Attributes(Attributes&&) noexcept = default;
Attributes& Attributes::operator=(const Attributes&) = default;
Attributes& Attributes::operator=(Attributes&&) noexcept = default;
Attributes::~Attributes() = default;

void Attributes::Set(Attribute attribute) {
  const auto place =
      std::partition_point(entries_.begin(), entries_.end(),
                           [&](const Attribute& entry) { return entry.name < attribute.name; });
  if (place != entries_.end() && place->name == attribute.name) {
    *place = std::move(attribute);
  } else {
    entries_.insert(place, std::move(attribute));
  }
}

const Attribute::Value* Attributes::Find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Attribute::name);
  return found != entries_.end() ? &found->value : nullptr;
}

int64_t Attributes::Int(std::string_view name) const {
  return ValueOrEmpty<int64_t>(Find<int64_t>(name));
}
float Attributes::Float(std::string_view name) const {
  return ValueOrEmpty<float>(Find<float>(name));
}
DType Attributes::Type(std::string_view name) const {
  return ValueOrEmpty<DType>(Find<DType>(name));
}
std::string_view Attributes::String(std::string_view name) const {
  return ValueOrEmpty<std::string_view>(Find<std::string>(name));
}
absl::Span<const int64_t> Attributes::Ints(std::string_view name) const {
  return ValueOrEmpty<absl::Span<const int64_t>>(Find<Attribute::Ints>(name));
}
absl::Span<const float> Attributes::Floats(std::string_view name) const {
  return ValueOrEmpty<absl::Span<const float>>(Find<Attribute::Floats>(name));
}

}  // namespace troupe
