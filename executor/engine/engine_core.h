#ifndef TROUPE_EXECUTOR_ENGINE_ENGINE_CORE_H_
#define TROUPE_EXECUTOR_ENGINE_ENGINE_CORE_H_

#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "actor/base/fork.h"
#include "executor/admission/admission.h"
#include "executor/admission/memory_gate.h"
#include "executor/engine/running_flows.h"
#include "executor/memory/weight_cache.h"
#include "executor/run/program.h"
#include "executor/scope/resources.h"
#include "troupe/engine.h"

namespace troupe {

// What an engine's executors share. It lasts as long as any of them, but has no threads once the
// Engine is gone.
class EngineCore : public std::enable_shared_from_this<EngineCore> {
 public:
  // For as long as this lives, the engine's Trim calls that of a program or another owner of
  // caches.
  class Registration {
   public:
    template <class Owner>
    Registration(EngineCore& engine, const std::shared_ptr<Owner>& owner)
        : Registration(engine, [weak = std::weak_ptr(owner)] {
            if (const std::shared_ptr<Owner> alive = weak.lock()) alive->Trim();
          }) {}
    Registration(const Registration&) = delete;
    ~Registration();

   private:
    Registration(EngineCore& engine, std::function<void()> trim);

    EngineCore& engine_;
    std::list<std::function<void()>>::iterator entry_;
  };

  // With a null `scheduler`, the options choose one. A test's scheduler has a core for each thread.
  explicit EngineCore(const EngineOptions& options,
                      std::unique_ptr<actor::Scheduler> scheduler = nullptr);

  actor::Pool& pool() { return resources.pool; }

  // In a child of fork, nothing of the engine may be touched. Every public call checks this first.
  bool is_inherited() const { return fork_marker_.is_inherited(); }
  static absl::Status InheritedError();

  // Whether Shutdown would wait for this very thread.
  bool WaitsForThisThread() const;

  void Trim();
  // Cancels the flows and requests in flight, and refuses more.
  void Close();
  // After Close: waits for those requests and their callbacks, and then for the threads.
  void Shutdown();

  Resources resources;
  AdmissionControl admission;
  MemoryGate memory_gate;
  WeightCache weights;
  RunningFlows flows;
  actor::JobGroup coroutines{pool()};  // Those that flows and channels resume.

 private:
  struct Settings;
  EngineCore(const EngineOptions& options, Settings settings);

  const actor::ForkMarker fork_marker_;
  std::mutex mutex_;
  std::list<std::function<void()>> trims_;
};

// For flows, generators and tests.
struct EngineAccess {
  static std::unique_ptr<Engine> Make(const EngineOptions& options,
                                      std::unique_ptr<actor::Scheduler> scheduler) {
    return std::unique_ptr<Engine>(
        new Engine(std::make_shared<EngineCore>(options, std::move(scheduler))));
  }
  static EngineCore& Core(const Engine& engine) { return *engine.core_; }
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ENGINE_ENGINE_CORE_H_
