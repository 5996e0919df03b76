#ifndef TROUPE_SAVE_H_
#define TROUPE_SAVE_H_

#include <string>

#include "absl/status/status.h"
#include "troupe/graph.h"

namespace troupe {

// Writes the graph as a .troupe file, which Load reads on any CPU and in every later release.
// Custom operators are stored by name, so Load needs them in its registry. A graph with a stage or
// a C++ value is refused, by that one's name. The graph's limits are not stored.
//
// The file appears whole or not at all. Graphs that were loaded from a file that it replaces stay
// valid. Any thread may call this.
absl::Status Save(const Graph& graph, const std::string& path);

}  // namespace troupe

#endif  // TROUPE_SAVE_H_
