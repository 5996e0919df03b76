#ifndef TROUPE_GRAPH_FORMATS_NNPACKAGE_WIRING_H_
#define TROUPE_GRAPH_FORMATS_NNPACKAGE_WIRING_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/formats/nnpackage/manifest.h"
#include "troupe/graph.h"

namespace troupe::nnpackage {

// Says what feeds each input of each model. It points into the manifest, which must outlive it.
struct Wiring {
  struct Feed {
    const Endpoint* to = nullptr;    // Null for an optional input that nothing feeds.
    const Endpoint* from = nullptr;  // Null for an input of the package.
  };

  // Refuses a position that is out of range, an input that is fed twice or never, and a cycle.
  static absl::StatusOr<Wiring> Of(const Manifest& manifest, absl::Span<const Graph> models);

  std::vector<std::vector<Feed>> feeds;  // By model and position.
  std::vector<size_t> order;             // Each model comes after those that feed it.
};

}  // namespace troupe::nnpackage

#endif  // TROUPE_GRAPH_FORMATS_NNPACKAGE_WIRING_H_
