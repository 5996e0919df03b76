#include "troupe/load.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/str_join.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "graph/formats/common/importer.h"
#include "graph/formats/gguf/file.h"
#include "graph/formats/native/header.h"
#include "graph/formats/nnpackage/package.h"
#include "graph/ir/file_constants.h"
#include "graph/ir/user_code.h"

namespace troupe {
namespace {

// The importer of each format, or null for one that this build leaves out.
struct Importers {
  Importer* tflite = nullptr;
  Importer* onnx = nullptr;
  Importer* native = nullptr;
  Importer* gguf = nullptr;
  Importer* zip = nullptr;
  decltype(&nnpackage::ImportFolder) folder = nullptr;
};

constexpr Importers kImporters = {
#ifdef TROUPE_WITH_TFLITE
    .tflite = ImportTflite,
#endif
#ifdef TROUPE_WITH_ONNX
    .onnx = ImportOnnx,
#endif
#ifdef TROUPE_WITH_NATIVE
    .native = ImportNative,
#endif
#ifdef TROUPE_WITH_GGUF
    .gguf = ImportGguf,
#endif
#ifdef TROUPE_WITH_NNPACKAGE
    .zip = nnpackage::ImportZip,
    .folder = nnpackage::ImportFolder,
#endif
};

template <class Function, class Source>
absl::StatusOr<Graph> ImportWith(Function* importer, std::string_view format, const Source& source,
                                 const LoadOptions& options, ModelSummary& summary) {
  if (importer != nullptr) return importer(source, options, summary);
  return Unsupported("this seems to be ", format, ", which this build of Troupe leaves out");
}

// Every format shows within this many bytes of a file's start.
constexpr uint64_t kIdentifyingBytes = 64;

bool HasFlatBufferIdentifier(std::string_view contents, std::string_view identifier) {
  return contents.size() >= 8 && contents.substr(4, 4) == identifier;
}

bool IsTflite(std::string_view contents) {
  return HasFlatBufferIdentifier(contents, "TFL3") || HasFlatBufferIdentifier(contents, "CIR0");
}

// A zip starts with its first entry or, if it has none, with its closing record.
bool IsZip(std::string_view contents) {
  return contents.starts_with("PK\3\4") || contents.starts_with("PK\5\6");
}

// Protocol buffers have no signature. Writers emit fields in order of number, so a model starts
// with the tag of its IR version or, failing that, of another field up to the graph.
bool MayBeOnnx(std::string_view contents) {
  constexpr std::string_view kFirstTags = "\x08\x12\x1a\x22\x28\x32\x3a";
  return kFirstTags.find(contents.front()) != std::string_view::npos;
}

absl::StatusOr<Graph> ImportAnyFormat(const ModelFile& file, const LoadOptions& options,
                                      ModelSummary& summary) {
  TROUPE_ASSIGN_OR_RETURN(const SharedBytes start, file.contents.Read(kIdentifyingBytes));
  if (!IsZip(start.text())) return ImportModel(file, options, summary);
  return ImportWith(kImporters.zip, "a zipped nnpackage", file, options, summary);
}

}  // namespace

absl::StatusOr<Graph> ImportPath(const std::string& path, const LoadOptions& options,
                                 ModelSummary& summary) {
  absl::StatusOr<Graph> graph = Guarded([&]() -> absl::StatusOr<Graph> {
    if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
      return ImportWith(kImporters.folder, "an nnpackage's folder", path, options, summary);
    }
    TROUPE_ASSIGN_OR_RETURN(ByteSource contents, ByteSource::Open(path));
    const std::string folder = std::filesystem::path(path).parent_path();
    return ImportAnyFormat({std::move(contents), ReaderOnDisk(folder, path, kModelsFolder)},
                           options, summary);
  });
  if (!graph.ok()) return Annotate(graph.status(), path);
  return graph;
}

absl::StatusOr<Graph> ImportBytes(SharedBytes bytes, const LoadOptions& options,
                                  ModelSummary& summary) {
  return Guarded([&] { return ImportAnyFormat({.contents = std::move(bytes)}, options, summary); });
}

absl::Status ModelSummary::CheckSupported() const {
  if (unsupported.empty()) return absl::OkStatus();
  return Unsupported("the model needs unsupported operators or features: ",
                     absl::StrJoin(unsupported, ", "));
}

BuilderOptions BuilderOptionsOf(const LoadOptions& options) {
  return {RegistryAccess::WithoutOverrides(options.custom_ops), options.limits};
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

absl::StatusOr<Graph> ImportModel(const ModelFile& file, const LoadOptions& options,
                                  ModelSummary& summary) {
  TROUPE_ASSIGN_OR_RETURN(const SharedBytes start, file.contents.Read(kIdentifyingBytes));
  const std::string_view contents = start.text();
  if (contents.empty()) return Invalid("the model is empty");
  if (IsTflite(contents)) {
    return ImportWith(kImporters.tflite, "a TFLite or circle model", file, options, summary);
  }
  if (contents.starts_with(native::kMagic)) {
    return ImportWith(kImporters.native, "a .troupe file", file, options, summary);
  }
  if (contents.starts_with(gguf::kMagic))
    return ImportWith(kImporters.gguf, "a GGUF model", file, options, summary);
  if (contents.starts_with(kGitLfsPointerStart)) {
    return Invalid("this is a Git LFS pointer, not a model; `git lfs pull` fetches the model");
  }
  if (MayBeOnnx(contents))
    return ImportWith(kImporters.onnx, "an ONNX model", file, options, summary);
  return Invalid("unknown format: not a TFLite, circle, ONNX, GGUF or .troupe model");
}

absl::StatusOr<Graph> Import(const std::string& path, const LoadOptions& options,
                             ModelSummary& summary) {
  TROUPE_ASSIGN_OR_RETURN(const Graph graph, ImportPath(path, options, summary));
  return Guarded([&] { return WithResidentConstants(graph); });
}

absl::StatusOr<Graph> Load(const std::string& path, const LoadOptions& options) {
  ModelSummary summary;
  return ImportPath(path, options, summary);
}

absl::StatusOr<Graph> LoadFromMemory(absl::Span<const std::byte> bytes,
                                     const LoadOptions& options) {
  ModelSummary summary;
  return ImportBytes({bytes}, options, summary);
}

}  // namespace troupe
