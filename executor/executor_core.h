#ifndef TROUPE_EXECUTOR_EXECUTOR_CORE_H_
#define TROUPE_EXECUTOR_EXECUTOR_CORE_H_

#include <memory>
#include <vector>

#include "executor/engine_core.h"
#include "executor/program.h"

namespace troupe {

// What an Executor's copies and its requests in flight share.
struct ExecutorCore {
  std::shared_ptr<EngineCore> engine;
  std::unique_ptr<Program> program;
  // Apart from the program, so that Outputs can keep the names without keeping the weights.
  std::shared_ptr<const std::vector<Port>> output_ports;
  AdmissionControl::Account account;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_EXECUTOR_CORE_H_
