#ifndef TROUPE_EXECUTOR_ENGINE_VERSIONED_EXECUTOR_H_
#define TROUPE_EXECUTOR_ENGINE_VERSIONED_EXECUTOR_H_

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "actor/base/sharded_ptr.h"
#include "executor/engine/executor_version.h"

namespace troupe {

// What an Executor's copies share: its current version. Any thread may use it.
class VersionedExecutor {
 public:
  VersionedExecutor(std::shared_ptr<EngineCore> engine, PrepareOptions options);

  // Prepares the first version, or the next.
  absl::Status Install(Graph graph);

  // Null in a child of fork.
  std::shared_ptr<ExecutorVersion> current() const {
    return identity_->engine->is_inherited() ? nullptr : current_.Load();
  }
  absl::Span<const Port> inputs() const { return current_ports_.load()->inputs; }
  absl::Span<const Port> outputs() const { return current_ports_.load()->outputs; }

 private:
  struct Ports {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
  };

  void SwitchTo(const std::shared_ptr<ExecutorVersion>& version);

  const PrepareOptions options_;
  const std::shared_ptr<ExecutorIdentity> identity_;
  actor::ShardedPtr<ExecutorVersion> current_;
  std::atomic<const Ports*> current_ports_ = nullptr;

  std::mutex mutex_;  // Lets one switch happen at a time.
  // Each different set that there has been, since callers may still look at it.
  std::list<Ports> ports_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ENGINE_VERSIONED_EXECUTOR_H_
