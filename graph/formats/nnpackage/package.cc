#include "graph/formats/nnpackage/package.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "graph/base/dims.h"
#include "graph/base/status.h"
#include "graph/formats/nnpackage/manifest.h"
#include "graph/formats/nnpackage/wiring.h"
#include "graph/formats/nnpackage/zip_reader.h"
#include "graph/ir/ir.h"
#include "troupe/builder.h"

namespace troupe::nnpackage {
namespace {

// The name of each model's call: the stem of its file, followed by its position if another model
// has the same stem.
std::vector<std::string> CallNames(const Manifest& manifest) {
  std::vector<std::string> names;
  std::map<std::string, int> uses;
  for (const std::string& path : manifest.models) {
    ++uses[names.emplace_back(std::filesystem::path(path).stem())];
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (uses[names[i]] > 1) names[i] += Cat("#", i);
  }
  return names;
}

class Package {
 public:
  Package(FolderReader read, Manifest manifest, const LoadOptions& options)
      : read_(std::move(read)),
        manifest_(std::move(manifest)),
        options_(options),
        calls_(CallNames(manifest_)) {}

  absl::StatusOr<Graph> Import(ModelSummary& summary) {
    const std::string format = Cat("nnpackage 1.", manifest_.minor_version);
    if (!manifest_.is_wired()) {
      absl::StatusOr<Graph> first = ImportMember(0, options_, summary);
      if (!summary.format.empty()) summary.format = Cat(format, ", holding ", summary.format);
      return first;
    }
    if (!options_.signature.empty())
      return Invalid("a package that connects models has no signatures");
    const absl::Status imported = ImportMembers(summary);
    if (imported.ok() || !summary.unsupported.empty()) summary.format = format;
    TROUPE_RETURN_IF_ERROR(imported);
    TROUPE_RETURN_IF_ERROR(ListOmittedPorts());
    TROUPE_ASSIGN_OR_RETURN(const Wiring wiring, Wiring::Of(manifest_, models_));
    summary.inputs = PortsAt(manifest_.inputs, &Graph::inputs);
    summary.outputs = PortsAt(manifest_.outputs, &Graph::outputs);
    SeparateDimensions(summary.inputs);
    TROUPE_RETURN_IF_ERROR(OverrideDims(options_, summary.inputs));
    return Compose(wiring, summary.inputs, summary.outputs);
  }

 private:
  absl::StatusOr<Graph> ImportMember(size_t index, const LoadOptions& options,
                                     ModelSummary& summary) const {
    const std::string& path = manifest_.models[index];
    const auto read_beside = [&](const std::string& location) -> absl::StatusOr<ByteSource> {
      TROUPE_ASSIGN_OR_RETURN(const std::string name, NormalizeLocation(location, kModelsFolder));
      return read_(std::filesystem::path(path).replace_filename(name));
    };
    absl::StatusOr<ByteSource> contents = read_(path);
    absl::StatusOr<Graph> model =
        contents.ok() ? ImportModel({*contents, read_beside}, options, summary) : contents.status();
    if (!model.ok()) return Annotate(model.status(), manifest_.EntryOf(index));
    return model;
  }

  // Imports every model, even after one has failed, so that the summary lists all that is
  // unsupported. A file that is listed twice is imported once, and so has one copy of its weights.
  absl::Status ImportMembers(ModelSummary& summary) {
    std::map<std::string, std::pair<absl::StatusOr<Graph>, ModelSummary>> imported;
    absl::Status status;
    for (size_t i = 0; i < manifest_.models.size(); ++i) {
      const std::string& path = manifest_.models[i];
      const auto [entry, is_new] = imported.try_emplace(path);
      auto& [model, own] = entry->second;
      if (is_new) model = ImportMember(i, {options_.custom_ops, options_.limits}, own);
      if (model.ok()) models_.push_back(*model);
      if (own.unsupported.empty()) status.Update(model.status());
      for (const auto& [op, count] : own.operators) summary.operators[op] += count;
      for (const std::string& need : own.unsupported) {
        summary.unsupported.insert(Cat(need, " in ", path));
      }
    }
    // Summarise the ports as their files state them, in case the package fails to load and has no
    // graph to take them from.
    const auto stated = [&](const std::vector<Endpoint>& ends,
                            std::vector<Port> ModelSummary::*list) {
      for (const Endpoint& end : ends) {
        const std::vector<Port>& own = imported[manifest_.models[end.model]].second.*list;
        (summary.*list).push_back(end.position < own.size() ? own[end.position] : Port{end.entry});
      }
    };
    stated(manifest_.inputs, &ModelSummary::inputs);
    stated(manifest_.outputs, &ModelSummary::outputs);
    status.Update(summary.CheckSupported());
    return status;
  }

  // A package of one model need not list its inputs and outputs; they default to the model's own.
  absl::Status ListOmittedPorts() {
    const auto list = [](std::vector<Endpoint>& ends, size_t count) {
      if (!ends.empty()) return;
      for (size_t i = 0; i < count; ++i) ends.push_back({0, i, "the package's own port"});
    };
    if (models_.size() == 1) {
      list(manifest_.inputs, models_[0].inputs().size());
      list(manifest_.outputs, models_[0].outputs().size());
    }
    return manifest_.outputs.empty() ? Invalid("pkg-outputs lists nothing") : absl::OkStatus();
  }

  // Ports keep their names. Where several have the same name, each gets its model's name as a
  // prefix.
  std::vector<Port> PortsAt(const std::vector<Endpoint>& ends,
                            absl::Span<const Port> (Graph::*ports_of)() const) const {
    std::vector<Port> ports;
    std::map<std::string, int> uses;
    for (const Endpoint& end : ends) {
      ++uses[ports.emplace_back((models_[end.model].*ports_of)()[end.position]).name];
    }
    std::set<std::string> taken;
    for (size_t i = 0; i < ports.size(); ++i) {
      std::string& name = ports[i].name;
      if (uses[name] > 1) name = Cat(calls_[ends[i].model], "/", name);
      while (!taken.insert(name).second) name += Cat("#", i);
    }
    return ports;
  }

  // Two models may each call a dimension "batch" without meaning that the sizes are equal. So if
  // several models take the package's inputs, each name gets its model's as a prefix.
  void SeparateDimensions(std::vector<Port>& inputs) const {
    const std::vector<Endpoint>& ends = manifest_.inputs;
    if (std::ranges::all_of(ends,
                            [&](const Endpoint& end) { return end.model == ends[0].model; })) {
      return;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].type.dims) continue;
      for (Dim& dim : *inputs[i].type.dims) {
        if (dim.is_named()) dim = Cat(calls_[ends[i].model], "/", dim.name());
      }
    }
  }

  // With LoadOptions::input_dims, the new sizes flow along the edges. An importer may build on the
  // sizes that it sees, so a model whose inputs get other sizes is imported again.
  absl::StatusOr<Graph> FittedTo(size_t index, absl::Span<const Value> arguments,
                                 const GraphBuilder& builder) const {
    if (options_.input_dims.empty()) return models_[index];
    LoadOptions resizing = {options_.custom_ops, options_.limits};
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Port& port = models_[index].inputs()[i];
      const std::optional<Dims> dims = WithoutNames(builder.TypeOf(arguments[i])).dims;
      if (dims && dims != WithoutNames(port.type).dims) resizing.input_dims[port.name] = *dims;
    }
    ModelSummary unused;
    return resizing.input_dims.empty() ? models_[index] : ImportMember(index, resizing, unused);
  }

  absl::StatusOr<Graph> Compose(const Wiring& wiring, const std::vector<Port>& inputs,
                                const std::vector<Port>& outputs) const {
    GraphBuilder builder({.limits = options_.limits});
    std::map<const Endpoint*, Value> given;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Endpoint& end = manifest_.inputs[i];
      given[&end] = builder.Input(inputs[i].name, inputs[i].type);
      const GraphInput& own = GraphAccess::Ir(models_[end.model]).inputs[end.position];
      if (own.optional) builder.MakeOptional(given[&end], own.fallback);
    }
    TROUPE_RETURN_IF_ERROR(builder.status());

    std::vector<Values> results(models_.size());
    for (const size_t index : wiring.order) {
      std::vector<Value> arguments;
      for (const auto [to, from] : wiring.feeds[index]) {
        arguments.push_back(from ? results[from->model][from->position] : to ? given[to] : Value());
      }
      TROUPE_ASSIGN_OR_RETURN(const Graph model, FittedTo(index, arguments, builder));
      results[index] = builder.Call(model, arguments, calls_[index]);
      TROUPE_RETURN_IF_ERROR(Annotate(builder.status(), manifest_.EntryOf(index)));
    }

    // One value may be listed as several outputs, which the builder refuses, so each goes through
    // Identity.
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Endpoint& end = manifest_.outputs[i];
      builder.NameNodes(outputs[i].name);
      builder.Output(outputs[i].name, builder.Op("Identity", {results[end.model][end.position]}));
    }
    return builder.Finish();
  }

  const FolderReader read_;
  Manifest manifest_;
  const LoadOptions& options_;
  const std::vector<std::string> calls_;
  std::vector<Graph> models_;
};

}  // namespace

absl::StatusOr<Graph> ImportPackage(FolderReader read, const LoadOptions& options,
                                    ModelSummary& summary) {
  const absl::StatusOr<ByteSource> file = read(kManifestPath);
  if (absl::IsNotFound(file.status())) {
    return Invalid("this folder is not an nnpackage: it has no ", kManifestPath);
  }
  absl::StatusOr<Manifest> manifest = file.ok() ? ReadManifest(*file) : file.status();
  if (!manifest.ok()) return Annotate(manifest.status(), kManifestPath);
  return Package(std::move(read), *std::move(manifest), options).Import(summary);
}

absl::StatusOr<Graph> ImportZip(const ModelFile& file, const LoadOptions& options,
                                ModelSummary& summary) {
  TROUPE_ASSIGN_OR_RETURN(FolderReader read, ReaderInZip(file.contents));
  return ImportPackage(std::move(read), options, summary);
}

absl::StatusOr<Graph> ImportFolder(const std::string& path, const LoadOptions& options,
                                   ModelSummary& summary) {
  return ImportPackage(ReaderOnDisk(path, Cat(path, "/", kManifestPath), kPackage), options,
                       summary);
}

}  // namespace troupe::nnpackage
