#ifndef TROUPE_EXECUTOR_ENGINE_EXECUTOR_VERSION_H_
#define TROUPE_EXECUTOR_ENGINE_EXECUTOR_VERSION_H_

#include <memory>
#include <utility>

#include "actor/base/sharded_ptr.h"
#include "actor/job.h"
#include "executor/admission/account.h"
#include "executor/admission/cost_model.h"
#include "executor/engine/engine_core.h"
#include "executor/io/port_names.h"
#include "executor/run/program.h"

namespace troupe {

// What all versions of an executor have in common.
struct ExecutorIdentity {
  ExecutorIdentity(std::shared_ptr<EngineCore> engine, Usage limits)
      : engine(std::move(engine)),
        account(this->engine->pool().permits(), limits),
        group(this->engine->pool()) {}

  const std::shared_ptr<EngineCore> engine;
  Account account;
  actor::JobGroup group;
};

// One version of an executor. Its requests in flight and its streams keep it alive.
struct ExecutorVersion {
  ExecutorVersion(std::shared_ptr<ExecutorIdentity> executor,
                  std::shared_ptr<const Program> program)
      : executor(std::move(executor)),
        engine(*this->executor->engine),
        program(std::move(program)),
        input_names(this->program->graph().inputs()),
        output_names(engine.pool().permits()),
        costs(engine.pool().permits()),
        registration(engine, this->program) {
    (void)output_names.Exchange(std::make_shared<PortNames>(this->program->graph().outputs()));
  }

  const std::shared_ptr<ExecutorIdentity> executor;
  EngineCore& engine;
  const std::shared_ptr<const Program> program;
  const PortNames input_names;
  // Apart from the program, so that Outputs can keep the names without keeping the weights.
  actor::ShardedPtr<const PortNames> output_names;
  CostModel costs;
  const EngineCore::Registration registration;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ENGINE_EXECUTOR_VERSION_H_
