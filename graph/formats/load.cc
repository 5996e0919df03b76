#include "troupe/load.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "graph/formats/importer.h"
#include "graph/status.h"

namespace troupe {
namespace {

bool HasFlatBufferIdentifier(std::string_view contents, std::string_view identifier) {
  return contents.size() >= 8 && contents.substr(4, 4) == identifier;
}

// Protocol buffers have no signature. Writers emit fields in order of number, so a model starts
// with the tag of its IR version or, failing that, of another field up to the graph.
bool MayBeOnnx(std::string_view contents) {
  constexpr std::string_view kFirstTags = "\x08\x12\x1a\x22\x28\x32\x3a";
  return kFirstTags.find(contents.front()) != std::string_view::npos;
}

absl::StatusOr<Importer*> ChooseImporter(std::string_view contents) {
  if (contents.empty()) return Invalid("the model is empty");
  if (HasFlatBufferIdentifier(contents, "TFL3") || HasFlatBufferIdentifier(contents, "CIR0")) {
    return &ImportTflite;
  }
  if (contents.starts_with("version https://git-lfs")) {
    return Invalid("this is a Git LFS pointer, not a model; `git lfs pull` fetches the model");
  }
  if (!MayBeOnnx(contents)) return Invalid("unknown format: not a TFLite, circle or ONNX model");
#ifdef TROUPE_WITH_ONNX
  return &ImportOnnx;
#else
  return Unsupported("not a TFLite model; it may be ONNX, which this build of Troupe leaves out");
#endif
}

absl::StatusOr<Graph> ImportAnyFormat(const ModelFile& file, const LoadOptions& options,
                                      ModelSummary& summary) {
  TROUPE_ASSIGN_OR_RETURN(Importer* const importer, ChooseImporter(file.contents.text()));
  return importer(file, options, summary);
}

}  // namespace

absl::Status ModelSummary::CheckSupported() const {
  if (unsupported.empty()) return absl::OkStatus();
  return Unsupported("the model needs unsupported operators or features: ",
                     absl::StrJoin(unsupported, ", "));
}

absl::Status OverrideDims(const LoadOptions& options, std::vector<Port>& inputs) {
  for (const auto& [name, dims] : options.input_dims) {
    const auto input = std::ranges::find(inputs, name, &Port::name);
    if (input == inputs.end())
      return Invalid("there is no input '", name, "' to give dimensions to");
    input->type.dims = dims;
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> Import(const std::string& path, const LoadOptions& options,
                             ModelSummary& summary) {
  absl::StatusOr<Graph> graph = Guarded([&]() -> absl::StatusOr<Graph> {
    TROUPE_ASSIGN_OR_RETURN(SharedBytes contents, SharedBytes::MapFile(path));
    return ImportAnyFormat({std::move(contents), path}, options, summary);
  });
  if (!graph.ok()) return Annotate(graph.status(), path);
  return graph;
}

absl::StatusOr<Graph> Load(const std::string& path, const LoadOptions& options) {
  ModelSummary summary;
  return Import(path, options, summary);
}

absl::StatusOr<Graph> LoadFromMemory(absl::Span<const std::byte> bytes,
                                     const LoadOptions& options) {
  ModelSummary summary;
  return Guarded([&] { return ImportAnyFormat({.contents = {bytes}}, options, summary); });
}

}  // namespace troupe
