#include "troupe/trace.h"

#include "python/binding/module.h"
#include "python/binding/records.h"

namespace troupe::python {
namespace {

nb::object RecordOfTotal(const Trace::NodeTotal& total) {
  return Record("NodeTotal", TextOf(total.name), total.op, total.kernel, total.shapes,
                total.firings, absl::ToDoubleSeconds(total.running),
                absl::ToDoubleSeconds(total.waiting), total.operations);
}

}  // namespace

void BindTrace(nb::module_& module) {
  nb::class_<Trace>(module, "Trace",
                    "Records the firings of the requests that are given it as `trace`.")
      .def(nb::init<>())
      .def(nb::init<size_t>(), nb::arg("max_slices"))
      .def(
          "to_json", [](const Trace& trace) { return TextOf(trace.ToJson(), "replace"); },
          "In Chrome's trace format, which ui.perfetto.dev opens.")
      .def(
          "totals", [](const Trace& trace) { return ListOf(trace.Totals(), RecordOfTotal); },
          "The sum of each node's firings.")
      .def("speedup_bound", &Trace::SpeedupBound, nb::arg("cores"),
           "The most that one of the requests could gain from so many cores.");
}

}  // namespace troupe::python
