#ifndef TROUPE_EXECUTOR_ENGINE_EXECUTOR_VERSION_H_
#define TROUPE_EXECUTOR_ENGINE_EXECUTOR_VERSION_H_

#include <memory>
#include <vector>

#include "executor/engine/engine_core.h"
#include "executor/prepare/program.h"

namespace troupe {

// One version of an executor. Its requests in flight and its streams keep it alive.
struct ExecutorCore {
  std::shared_ptr<EngineCore> engine;
  std::unique_ptr<Program> program;
  // Apart from the program, so that Outputs can keep the names without keeping the weights.
  std::shared_ptr<const std::vector<Port>> output_ports;
  std::shared_ptr<AdmissionControl::Account> account;  // Of all versions together.
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ENGINE_EXECUTOR_VERSION_H_
