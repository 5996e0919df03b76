#ifndef TROUPE_EXECUTOR_ENGINE_ENGINE_CORE_H_
#define TROUPE_EXECUTOR_ENGINE_ENGINE_CORE_H_

#include <memory>
#include <mutex>
#include <vector>

#include "actor/pool.h"
#include "actor/threads/timer.h"
#include "executor/memory/allocator.h"
#include "executor/memory/thread_scratch.h"
#include "executor/memory/weight_cache.h"
#include "executor/request/admission.h"
#include "troupe/engine.h"

namespace troupe {

struct ExecutorCore;

// What an engine's executors share. It lasts as long as any of them, but has no threads once the
// Engine is gone.
class EngineCore {
 public:
  EngineCore(const EngineOptions& options, int threads,
             std::unique_ptr<actor::Scheduler> scheduler);

  // Whether this thread is in one of the engine's firings or callbacks, and so must not wait for
  // it.
  bool IsCurrent() const;

  void Register(const std::shared_ptr<ExecutorCore>& executor);
  void Trim();

  void CancelAll();
  // After CancelAll.
  void Shutdown();

  actor::Pool pool;
  actor::Timer timer;
  AdmissionControl admission;
  const std::shared_ptr<Allocator> allocator;
  PermitScratch scratch;
  WeightCache weights;

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<ExecutorCore>> executors_;
};

// For tests.
struct EngineAccess {
  static std::unique_ptr<Engine> Make(const EngineOptions& options,
                                      std::unique_ptr<actor::Scheduler> scheduler);
  static EngineCore& Core(const Engine& engine) { return *engine.core_; }
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ENGINE_ENGINE_CORE_H_
