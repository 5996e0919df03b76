// Keyword arguments as the fields of the library's structs, which keep their own defaults.
#ifndef TROUPE_PYTHON_BINDING_OPTIONS_H_
#define TROUPE_PYTHON_BINDING_OPTIONS_H_

#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/time/time.h"
#include "python/binding/errors.h"
#include "python/binding/records.h"
#include "troupe/limits.h"
#include "troupe/precision.h"
#include "troupe/tensor.h"

namespace troupe::python {

[[noreturn]] void ThrowWrongValue(nb::handle value);

// `mapping` itself if it is a dict.
nb::dict AsDict(nb::handle mapping);

// Each of these sets `field` from a Python value, or throws.
void Assign(std::string& field, nb::handle value);
void Assign(absl::Duration& field, nb::handle seconds);
void Assign(DType& field, nb::handle value);
void Assign(Dim& field, nb::handle value);
void Assign(Tensor& field, nb::handle value);
void Assign(TensorType& field, nb::handle value);  // A record, or a dtype.
void Assign(Precision& field, nb::handle bits);
void Assign(Limits& field, nb::handle value);

template <class T>
void Assign(T& field, nb::handle value) {
  if (!nb::try_cast(value, field)) ThrowWrongValue(value);
}

template <class T>
void Assign(std::vector<T>& field, nb::handle items) {
  if (nb::isinstance<nb::str>(items)) ThrowWrongValue(items);
  for (const nb::handle item : items) Assign(field.emplace_back(), item);
}

template <class T>
void Assign(std::optional<T>& field, nb::handle value) {
  if (!value.is_none()) Assign(field.emplace(), value);
}

template <class T>
void Assign(std::map<std::string, T>& field, nb::handle mapping) {
  for (const auto [key, value] : AsDict(mapping)) Assign(field[BytesOfText(key)], value);
}

template <class T>
T As(nb::handle value) {
  T field = T();
  Assign(field, value);
  return field;
}

// Reads a dict by its keys. None stands for the default.
class Keywords {
 public:
  // `given` must outlive this.
  explicit Keywords(const nb::dict& given);

  // Null if there is none.
  nb::handle Take(std::string_view name);

  template <class T>
  Keywords& Read(std::string_view name, T& field) {
    return With(name, [&](nb::handle value) { Assign(field, value); });
  }
  // The value is one of `words`, which spell the members of an enum in order.
  template <class Enum>
  Keywords& Read(std::string_view name, Enum& field,
                 std::initializer_list<std::string_view> words) {
    return With(name, [&](nb::handle word) { field = static_cast<Enum>(IndexOf(word, words)); });
  }
  // Calls `use` if there is a value, and puts the name in its errors.
  Keywords& With(std::string_view name, absl::FunctionRef<void(nb::handle)> use);

  // Throws if any was not read.
  void Finish() const;

 private:
  static size_t IndexOf(nb::handle word, std::initializer_list<std::string_view> words);

  absl::InlinedVector<std::pair<std::string_view, nb::handle>, 4> unread_;
};

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_OPTIONS_H_
