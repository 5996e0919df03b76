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

// What a file holds, in its format's own words.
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
};

// An importer first fills in `summary`, so that it is complete even if the model is refused. Its
// errors leave out the path, and it may throw std::bad_alloc; Import sees to both.
using Importer = absl::StatusOr<Graph>(const ModelFile& file, const LoadOptions& options,
                                       ModelSummary& summary);

// Each is defined only if the build has its format.
Importer ImportTflite;  // And circle.
Importer ImportOnnx;
Importer ImportNative;

// Whichever of those the contents call for.
Importer ImportModel;

// Its builder knows the custom operators by their RegisteredName.
BuilderOptions BuilderOptionsOf(const LoadOptions& options);

// Applies LoadOptions::input_dims.
absl::Status OverrideDims(const LoadOptions& options, std::vector<Port>& inputs);

// Load, with the summary.
absl::StatusOr<Graph> Import(const std::string& path, const LoadOptions& options,
                             ModelSummary& summary);

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_COMMON_IMPORTER_H_
