// What the importers of all formats have in common.
#ifndef TROUPE_GRAPH_FORMATS_COMMON_IMPORTER_H_
#define TROUPE_GRAPH_FORMATS_COMMON_IMPORTER_H_

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/formats/common/byte_source.h"
#include "graph/formats/common/folder.h"
#include "troupe/builder.h"
#include "troupe/graph.h"
#include "troupe/load.h"

namespace troupe {

struct ModelFile {
  ByteSource contents;
  FolderReader read_beside;  // Null if the model came from memory.
};

// What a file holds, under the names that its format uses. `troupe inspect` prints this.
struct ModelSummary {
  // OK, or the error that lists all of `unsupported`.
  absl::Status CheckSupported() const;

  std::string format;  // Empty unless the file could be parsed.
  std::vector<std::string> signatures;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // How often each operator occurs, in subgraphs too.
  std::map<std::string, int, std::less<>> operators;
  // Every operator that Troupe lacks, and any other feature: "SVDF", "VARIANT tensors".
  std::set<std::string, std::less<>> unsupported;

  // What the author wrote about the model: the format's own fields, such as "producer_name", and
  // free entries.
  std::map<std::string, std::string> properties;
  std::map<std::string, std::string> metadata;

  // A graph has only tensors at its boundary. These tell, by name, what else the file had there.
  std::set<std::string> map_inputs;                // Each is `NAME.keys` and `NAME.values`.
  std::map<std::string, size_t> sequence_outputs;  // Each is `NAME.0` and so on, so many times.
  // Each row of such an output was a map, with these keys for its columns.
  std::map<std::string, Tensor> labelled_outputs;
};

// Reads one file format. It fills in `summary` before it builds the graph, so that the summary is
// complete even if the model is refused. It need not put the path in its errors or catch
// std::bad_alloc, because Import does both.
using Importer = absl::StatusOr<Graph>(const ModelFile& file, const LoadOptions& options,
                                       ModelSummary& summary);

// Each of these is defined only if the build includes its format.
Importer ImportTflite;  // It reads circle files too.
Importer ImportOnnx;
Importer ImportNative;
Importer ImportGguf;

// Recognises the format from the file's first bytes, and calls the importer for it.
Importer ImportModel;

// The options for an importer's builder. Custom operators go by their RegisteredName there, so that
// one cannot replace a built-in operator that the importer itself emits.
BuilderOptions BuilderOptionsOf(const LoadOptions& options);

// Applies LoadOptions::input_dims.
absl::Status OverrideDims(const LoadOptions& options, std::vector<Port>& inputs);

// Load and LoadFromMemory, which also fill in `summary`.
absl::StatusOr<Graph> ImportPath(const std::string& path, const LoadOptions& options,
                                 ModelSummary& summary);
absl::StatusOr<Graph> ImportBytes(SharedBytes bytes, const LoadOptions& options,
                                  ModelSummary& summary);

// ImportPath, for tools that look inside a model. The graph's constants are resident (see
// graph/ir/file_constants.h), so that passes can be applied to it directly.
absl::StatusOr<Graph> Import(const std::string& path, const LoadOptions& options,
                             ModelSummary& summary);

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_COMMON_IMPORTER_H_
