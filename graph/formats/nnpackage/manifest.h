#ifndef TROUPE_GRAPH_FORMATS_NNPACKAGE_MANIFEST_H_
#define TROUPE_GRAPH_FORMATS_NNPACKAGE_MANIFEST_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/formats/common/byte_source.h"

namespace troupe::nnpackage {

inline constexpr char kManifestPath[] = "metadata/MANIFEST";
inline constexpr char kPackage[] = "the package";  // For the errors of a FolderReader.

// One of a model's inputs or outputs; where it is listed tells which.
struct Endpoint {
  size_t model;
  size_t position;
  std::string entry;  // For errors: pkg-inputs[1] "0:0:1"
};

struct Edge {
  Endpoint from;
  Endpoint to;
};

// All models exist in the list. Nothing is known yet of their files, and so of their positions.
struct Manifest {
  // For errors: models[1] "b.tflite"
  std::string EntryOf(size_t model) const;

  // If not, the package stands for its first model.
  bool is_wired() const { return !inputs.empty() || !outputs.empty() || !edges.empty(); }

  int minor_version = 0;
  std::vector<std::string> models;
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
  std::vector<Edge> edges;
};

absl::Status CheckManifestSize(uint64_t bytes);
absl::StatusOr<Manifest> ReadManifest(const ByteSource& file);

// A path from a manifest or a zip, which Windows tools write with backslashes.
absl::StatusOr<std::string> LocationInPackage(std::string path);

}  // namespace troupe::nnpackage

#endif  // TROUPE_GRAPH_FORMATS_NNPACKAGE_MANIFEST_H_
