#ifndef TROUPE_LOAD_H_
#define TROUPE_LOAD_H_

#include <cstddef>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/custom_op.h"
#include "troupe/graph.h"
#include "troupe/limits.h"

namespace troupe {

// The settings of Load. A plain value.
struct LoadOptions {
  OpRegistry custom_ops = OpRegistry::Default();
  Limits limits = {};

  // The key of a TFLite signature. The graph is then that entry point, with the signature's names
  // for its inputs and outputs. If empty, it is the first subgraph, with its tensors' names.
  std::string signature = {};

  // Dimensions in place of those that the file states, by input name: other sizes, names, or -1 for
  // free ones. The model's own constants, such as the target of a reshape, must allow them.
  std::map<std::string, Dims> input_dims = {};
};

// Reads a model, a .troupe file, or an nnpackage's folder or zip; the contents, not the name, tell
// which. An error names the file and the cause, and lists every unsupported operator at once.
//
// The file may change at any time: whatever uses the graph gives the right result or an error. The
// graph keeps a large file open, to read again the weights that Prepare has freed; an executor
// never needs the file. Any thread may call this.
absl::StatusOr<Graph> Load(const std::string& path, const LoadOptions& options = {});

// The same from memory, which must stay alive and unchanged while the graph is in use.
absl::StatusOr<Graph> LoadFromMemory(absl::Span<const std::byte> bytes,
                                     const LoadOptions& options = {});

}  // namespace troupe

#endif  // TROUPE_LOAD_H_
