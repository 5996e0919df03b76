#ifndef TROUPE_GRAPH_FORMATS_NATIVE_WRITER_H_
#define TROUPE_GRAPH_FORMATS_NATIVE_WRITER_H_

#include <string>

#include "absl/status/status.h"
#include "troupe/graph.h"

namespace troupe::native {

// Save, except that errors leave out the path and that it may throw std::bad_alloc. The same graph
// always gives the same bytes.
absl::Status Write(const Graph& graph, const std::string& path);

}  // namespace troupe::native

#endif  // TROUPE_GRAPH_FORMATS_NATIVE_WRITER_H_
