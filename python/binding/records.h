// Plain values on their way to Python: text, lists, and the classes of troupe.records.
#ifndef TROUPE_PYTHON_BINDING_RECORDS_H_
#define TROUPE_PYTHON_BINDING_RECORDS_H_

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <string>
#include <string_view>
#include <utility>

#include "absl/types/span.h"
#include "python/binding/interpreter.h"
#include "troupe/graph.h"

namespace troupe::python {

// Bytes that are not UTF-8 become lone surrogates, and BytesOfText gives them back. That takes a
// str or bytes.
nb::object TextOf(std::string_view bytes, const char* errors = "surrogateescape");
std::string BytesOfText(nb::handle text);

nb::object RecordClass(const char* name);

template <class... Fields>
nb::object Record(const char* name, Fields&&... fields) {
  return Call(RecordClass(name), nb::make_tuple(std::forward<Fields>(fields)...));
}

template <class Items, class Convert>
nb::list ListOf(const Items& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}
template <class Items>
nb::list ListOf(const Items& items) {
  return ListOf(items, [](const auto& item) { return item; });
}

nb::object RecordOf(const TensorType& type);
nb::list RecordsOf(absl::Span<const Port> ports);

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_RECORDS_H_
