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
// What a FolderReader calls the package's folder in its errors.
inline constexpr char kPackage[] = "the package";

// An input or an output of one of the package's models. The list that it is in tells which of the
// two.
struct Endpoint {
  size_t model;
  size_t position;
  std::string entry;  // For errors: pkg-inputs[1] "0:0:1"
};

struct Edge {
  Endpoint from;
  Endpoint to;
};

// A parsed manifest. Each endpoint names a model that is in the list, but its position has not been
// checked, since that needs the model's file.
struct Manifest {
  // For errors: models[1] "b.tflite"
  std::string EntryOf(size_t model) const;

  // Whether the manifest connects models. If it does not, the package stands for its first model.
  bool is_wired() const { return !inputs.empty() || !outputs.empty() || !edges.empty(); }

  int minor_version = 0;
  std::vector<std::string> models;
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
  std::vector<Edge> edges;
};

absl::Status CheckManifestSize(uint64_t bytes);
absl::StatusOr<Manifest> ReadManifest(const ByteSource& file);

// NormalizeLocation for a path from a manifest or a zip. It accepts the backslashes that Windows
// tools write.
absl::StatusOr<std::string> LocationInPackage(std::string path);

}  // namespace troupe::nnpackage

#endif  // TROUPE_GRAPH_FORMATS_NNPACKAGE_MANIFEST_H_
