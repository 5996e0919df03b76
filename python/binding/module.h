// The parts of troupe._native. Each defines the classes of one job; python/troupe/_native.pyi
// describes them all.
#ifndef TROUPE_PYTHON_BINDING_MODULE_H_
#define TROUPE_PYTHON_BINDING_MODULE_H_

#include "python/binding/interpreter.h"

namespace troupe::python {

void BindGraphs(nb::module_& module);
void BindBuilder(nb::module_& module);
void BindEngine(nb::module_& module);
void BindRequests(nb::module_& module);
void BindMetrics(nb::module_& module);
void BindTokenizer(nb::module_& module);
void BindTrace(nb::module_& module);

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_MODULE_H_
