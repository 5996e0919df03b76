// NumPy's arrays as tensors, and tensors as arrays. They share their elements, except for strings.
// NumPy is imported by the first call, since importing it starts threads.
#ifndef TROUPE_PYTHON_BINDING_ARRAYS_H_
#define TROUPE_PYTHON_BINDING_ARRAYS_H_

#include "python/binding/interpreter.h"
#include "troupe/tensor.h"

namespace troupe::python {

// From a name such as "string", or from whatever numpy.dtype takes.
DType DTypeOf(nb::handle dtype);

// An owned tensor of anything that numpy.asarray takes. Only an array that is not dense, aligned
// and in the machine's byte order is copied. An array keeps its dtype; Python's own numbers and
// lists become `expected`, if that is known and can hold them.
Tensor TensorOf(nb::handle value, DType expected = DType::kUnknown);

// For elements that others may be reading.
nb::object ReadOnlyArrayOf(const Tensor& tensor);
// An array that the caller may write. It is a copy if anything else shares the elements.
nb::object ArrayOf(Tensor tensor);

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_ARRAYS_H_
