// Loading, inspecting and saving graphs.
#include <string>
#include <utility>

#include "graph/formats/common/importer.h"
#include "python/binding/arrays.h"
#include "python/binding/module.h"
#include "python/binding/options.h"
#include "troupe/save.h"

namespace troupe::python {
namespace {

template <class Map, class Convert>
nb::dict DictOf(const Map& map, Convert convert) {
  nb::dict dict;
  for (const auto& [key, value] : map) dict[TextOf(key)] = convert(value);
  return dict;
}

nb::object RecordOf(const ModelSummary& summary) {
  const auto text = [](const std::string& bytes) { return TextOf(bytes); };
  const auto count = [](auto number) { return number; };
  const auto list = [](const Tensor& labels) { return ReadOnlyArrayOf(labels).attr("tolist")(); };
  return Record("ModelInfo", summary.format, ListOf(summary.signatures, text),
                DictOf(summary.operators, count), DictOf(summary.properties, text),
                DictOf(summary.metadata, text), ListOf(summary.map_inputs, text),
                DictOf(summary.sequence_outputs, count), DictOf(summary.labelled_outputs, list));
}

template <class Source, class Import>
nb::tuple LoadWith(Import import, const Source& source, const nb::dict& keywords) {
  LoadOptions options;
  Keywords(keywords)
      .Read("signature", options.signature)
      .Read("input_dims", options.input_dims)
      .Read("limits", options.limits)
      .Finish();
  ModelSummary summary;
  Graph graph = Checked(WithoutGil([&] { return import(source, options, summary); }));
  return nb::make_tuple(std::move(graph), RecordOf(summary));
}

}  // namespace

void BindGraphs(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def("inputs", [](const Graph& graph) { return RecordsOf(graph.inputs()); })
      .def("outputs", [](const Graph& graph) { return RecordsOf(graph.outputs()); })
      .def("save", [](const Graph& graph, const nb::bytes& path) {
        Check(WithoutGil([&graph, name = BytesOfText(path)] { return Save(graph, name); }));
      });
  module.def("load_path", [](const nb::bytes& path, const nb::dict& options) {
    return LoadWith(ImportPath, BytesOfText(path), options);
  });
  module.def("load_bytes", [](const nb::bytes& model, const nb::dict& options) {
    const absl::Span bytes(static_cast<const std::byte*>(model.data()), model.size());
    return LoadWith(ImportBytes, SharedBytes{bytes, Keep(model)}, options);
  });
}

}  // namespace troupe::python
