#include "troupe/save.h"

#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "graph/formats/native/writer.h"

namespace troupe {

absl::Status Save([[maybe_unused]] const Graph& graph, const std::string& path) {
#ifdef TROUPE_WITH_NATIVE
  return Annotate(Guarded([&] { return native::Write(graph, path); }), path);
#else
  return Unsupported(path, ": this build of Troupe leaves out .troupe files");
#endif
}

}  // namespace troupe
