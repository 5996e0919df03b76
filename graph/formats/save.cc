#include "troupe/save.h"

#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "graph/formats/native/writer.h"
#include "graph/ir/file_constants.h"

namespace troupe {

absl::Status Save([[maybe_unused]] const Graph& graph, const std::string& path) {
#ifdef TROUPE_WITH_NATIVE
  const absl::Status status = Guarded([&]() -> absl::Status {
    TROUPE_ASSIGN_OR_RETURN(const Graph resident, WithResidentConstants(graph));
    return native::Write(resident, path);
  });
  return Annotate(status, path);
#else
  return Unsupported(path, ": this build of Troupe leaves out .troupe files");
#endif
}

}  // namespace troupe
