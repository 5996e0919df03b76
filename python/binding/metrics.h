// Metrics as the records of troupe.records.
#ifndef TROUPE_PYTHON_BINDING_METRICS_H_
#define TROUPE_PYTHON_BINDING_METRICS_H_

#include "python/binding/interpreter.h"
#include "troupe/generator.h"

namespace troupe::python {

nb::object RecordOf(const Metrics& metrics);
nb::object RecordOf(const GeneratorMetrics& metrics);

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_METRICS_H_
