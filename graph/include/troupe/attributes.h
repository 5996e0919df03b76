#ifndef TROUPE_ATTRIBUTES_H_
#define TROUPE_ATTRIBUTES_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "troupe/graph.h"
#include "troupe/tensor.h"

namespace troupe {

// A named setting of a node: `{"axis", 1}`, `{"strides", {2, 2}}`, `{"padding", "same"}`. A plain
// value.
struct Attribute {
  using Ints = std::vector<int64_t>;
  using Floats = std::vector<float>;
  using Strings = std::vector<std::string>;
  using Value =
      std::variant<int64_t, float, std::string, Ints, Floats, Strings, DType, Tensor, Graph>;

  Attribute(std::string name, Value value);
  Attribute(std::string name, std::initializer_list<int64_t> values);
  template <std::floating_point Float>
  Attribute(std::string name, std::initializer_list<Float> values)
      : Attribute(std::move(name), Value(Floats(values.begin(), values.end()))) {}
  template <std::integral Int>
  Attribute(std::string name, Int value)
      : Attribute(std::move(name), Value(static_cast<int64_t>(value))) {}
  template <std::floating_point Float>
  Attribute(std::string name, Float value)
      : Attribute(std::move(name), Value(static_cast<float>(value))) {}

  // Out of line: inlining the variant's copies makes every caller slow to compile.
  Attribute(const Attribute&);
  Attribute(Attribute&&) noexcept;
  Attribute& operator=(const Attribute&);
  Attribute& operator=(Attribute&&) noexcept;
  ~Attribute();

  std::string name;
  Value value;
};

// A node's attributes. A plain value; const methods may be called from many threads at once.
class Attributes {
 public:
  Attributes();
  Attributes(std::initializer_list<Attribute> attributes);
  Attributes(const Attributes&);
  Attributes(Attributes&&) noexcept;
  Attributes& operator=(const Attributes&);
  Attributes& operator=(Attributes&&) noexcept;
  ~Attributes();

  // Adds `attribute`, or replaces the one of its name.
  void Set(Attribute attribute);

  // Null if there is no such attribute, or if it is not a `T`.
  const Attribute::Value* Find(std::string_view name) const;
  template <class T>
  const T* Find(std::string_view name) const {
    return std::get_if<T>(Find(name));
  }

  // Zero or empty if there is no such attribute, or if it is of another kind.
  int64_t Int(std::string_view name) const;
  bool Bool(std::string_view name) const { return Int(name) != 0; }
  float Float(std::string_view name) const;
  std::string_view String(std::string_view name) const;
  absl::Span<const int64_t> Ints(std::string_view name) const;
  absl::Span<const float> Floats(std::string_view name) const;
  DType Type(std::string_view name) const;

  // In order of name.
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Attribute> entries_;
};

}  // namespace troupe

#endif  // TROUPE_ATTRIBUTES_H_
