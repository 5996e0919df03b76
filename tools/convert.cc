#include "graph/status.h"
#include "tools/commands.h"
#include "troupe/load.h"
#include "troupe/save.h"

namespace troupe::tools {

absl::Status ConvertCommand(const Arguments& arguments) {
  TROUPE_ASSIGN_OR_RETURN(const Graph graph,
                          Load(arguments.model, {.signature = arguments.signature}));
  return Save(graph, arguments.converted);
}

}  // namespace troupe::tools
