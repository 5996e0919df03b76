#ifndef TROUPE_EXECUTOR_ENGINE_VERSIONED_EXECUTOR_H_
#define TROUPE_EXECUTOR_ENGINE_VERSIONED_EXECUTOR_H_

#include <list>
#include <memory>
#include <vector>

#include "actor/base/spin.h"
#include "executor/engine/executor_version.h"

namespace troupe {

// What an Executor's copies share: its current version. Any thread may use it.
class ExecutorSlot {
 public:
  ExecutorSlot(std::shared_ptr<EngineCore> engine, PrepareOptions options);

  // Prepares the first version, or the next.
  absl::Status Install(Graph graph);

  std::shared_ptr<ExecutorCore> current() const;
  absl::Span<const Port> inputs() const { return ports().inputs; }
  absl::Span<const Port> outputs() const { return ports().outputs; }

 private:
  struct Ports {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
  };

  const Ports& ports() const;
  void SwitchTo(std::shared_ptr<ExecutorCore> version);

  const std::shared_ptr<EngineCore> engine_;
  const PrepareOptions options_;
  const std::shared_ptr<AdmissionControl::Account> account_;

  mutable actor::BriefMutex mutex_;
  std::shared_ptr<ExecutorCore> current_;
  // Each different set there has been, since callers may still look at it. The first is current.
  std::list<Ports> ports_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ENGINE_VERSIONED_EXECUTOR_H_
