#ifndef TROUPE_GRAPH_FORMATS_NATIVE_WRITER_H_
#define TROUPE_GRAPH_FORMATS_NATIVE_WRITER_H_

#include <string>

#include "absl/status/status.h"
#include "troupe/graph.h"

namespace troupe::native {

// Does the work of Save, which adds the path to errors and catches std::bad_alloc. The graph's
// constants must be resident. The same graph always gives the same bytes.
absl::Status Write(const Graph& graph, const std::string& path);

}  // namespace troupe::native

#endif  // TROUPE_GRAPH_FORMATS_NATIVE_WRITER_H_
