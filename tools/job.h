#ifndef TROUPE_TOOLS_JOB_H_
#define TROUPE_TOOLS_JOB_H_

#include <chrono>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/commands.h"
#include "troupe/graph.h"

namespace troupe::tools {

// The model and the inputs that a command line names. The model's input types and sizes have been
// adapted to the inputs as far as the options allow.
struct Job {
  static absl::StatusOr<Job> From(const Arguments& arguments);

  Graph graph;
  std::vector<Tensor> inputs;  // As from ReadInputs.
  std::chrono::duration<double> load_time;
};

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_JOB_H_
