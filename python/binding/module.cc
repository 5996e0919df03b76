#include "python/binding/module.h"

NB_MODULE(_native, module) {
  namespace python = troupe::python;
  // A daemon thread, or an exit that was interrupted, rightly leaves objects behind.
  nanobind::set_leak_warnings(false);
  python::AttachToInterpreter();
  module.attr("version") = TROUPE_VERSION;
  python::BindGraphs(module);
  python::BindBuilder(module);
  python::BindMetrics(module);
  python::BindTrace(module);
  python::BindTokenizer(module);
  python::BindRequests(module);
  python::BindEngine(module);
}
