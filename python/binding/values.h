// What flows through a graph, as Python sees it: tensors, Python's own objects, and the values of
// a generator.
#ifndef TROUPE_PYTHON_BINDING_VALUES_H_
#define TROUPE_PYTHON_BINDING_VALUES_H_

#include <typeinfo>

#include "python/binding/interpreter.h"
#include "troupe/op_data.h"
#include "troupe/stage.h"

namespace troupe::python {

// Any Python object, as a value in a graph.
struct Object {
  Reference reference;
};

// `dtype` is the one expected of a tensor: see TensorOf.
OpData DataOf(nb::handle value, const std::type_info& type, DType dtype);

// For data that others may be reading. No data gives None.
nb::object ReadOnlyValueOf(const OpData& data);

}  // namespace troupe::python

// Its copies are the same object, as they would be in Python.
template <>
inline constexpr bool troupe::internal::kIsCopied<troupe::python::Object> = true;

#endif  // TROUPE_PYTHON_BINDING_VALUES_H_
