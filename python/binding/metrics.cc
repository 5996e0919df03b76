#include "python/binding/metrics.h"

#include "graph/base/text.h"
#include "python/binding/module.h"
#include "python/binding/options.h"

namespace troupe::python {
namespace {

template <class... Fields>
nb::object MetricsRecord(const char* name, const Metrics& m, const Fields&... more) {
  return Record(name, m.queued, m.running, m.succeeded, m.failed, m.cancelled, m.expired, m.refused,
                m.input_bytes, m.bytes_held, m.latency, m.queue_wait, m.batch_size, more...);
}

}  // namespace

nb::object RecordOf(const Metrics& metrics) { return MetricsRecord("Metrics", metrics); }

nb::object RecordOf(const GeneratorMetrics& m) {
  return MetricsRecord("GeneratorMetrics", m, m.time_to_first_token, m.time_between_tokens,
                       m.used_pages, m.kept_pages, m.max_pages, m.page_bytes, m.steps,
                       m.prompt_tokens, m.generated_tokens, m.computed_tokens, m.shared_tokens,
                       m.evictions);
}

void BindMetrics(nb::module_& module) {
  nb::class_<Histogram>(module, "Histogram",
                        "How often values have fallen into each of some fixed buckets.")
      .def_prop_ro(
          "bounds", [](const Histogram& h) { return ListOf(h.bounds); },
          "The highest value of each bucket.")
      .def_prop_ro(
          "counts", [](const Histogram& h) { return ListOf(h.counts); },
          "The values in each bucket, and last those above all bounds.")
      .def_prop_ro("count", &Histogram::count)
      .def_ro("sum", &Histogram::sum)
      .def("quantile", &Histogram::Quantile, nb::arg("q"),
           "Estimates the value that a share `q` of all do not exceed. NaN if there are none.")
      .def("since", &Histogram::Since, nb::arg("earlier"),
           "The values that have come since an earlier snapshot.")
      .def("__repr__",
           [](const Histogram& h) {
             return Cat("<Histogram of ", h.count(), ", median ", h.Quantile(0.5), ">");
           })
      .def("__getstate__",
           [](const Histogram& h) {
             return nb::make_tuple(ListOf(h.bounds), ListOf(h.counts), h.sum);
           })
      .def("__setstate__", [](Histogram* h, const nb::tuple& state) {
        new (h) Histogram{As<std::vector<double>>(state[0]), As<std::vector<int64_t>>(state[1]),
                          As<double>(state[2])};
      });
}

}  // namespace troupe::python
