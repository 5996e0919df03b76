#include "troupe/engine.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "actor/threads/cpu_budget.h"
#include "executor/engine/engine_core.h"
#include "executor/engine/versioned_executor.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

#if defined(__has_feature)
#define TROUPE_HAS_FEATURE(feature) __has_feature(feature)
#else
#define TROUPE_HAS_FEATURE(feature) 0
#endif

namespace troupe {
namespace {

// Each permit has a lane for every other, so a mistaken count must not be taken at its word.
constexpr int kMaxThreads = 1024;

int ThreadsOf(const EngineOptions& options) {
  return std::min(options.threads > 0 ? options.threads : actor::CpuBudget(), kMaxThreads);
}

std::unique_ptr<actor::Scheduler> SchedulerFor(const EngineOptions& options, int threads) {
  if (options.enqueue) return actor::MakeHostScheduler(options.enqueue);
#if defined(__SANITIZE_THREAD__) || TROUPE_HAS_FEATURE(thread_sanitizer)
  return actor::MakeThreadScheduler(threads);
#else
  return actor::MakeTbbScheduler(threads);
#endif
}

}  // namespace

std::unique_ptr<Engine> EngineAccess::Make(const EngineOptions& options,
                                           std::unique_ptr<actor::Scheduler> scheduler) {
  return std::unique_ptr<Engine>(
      new Engine(std::make_shared<EngineCore>(options, ThreadsOf(options), std::move(scheduler))));
}

Engine::Engine(const EngineOptions& options) {
  const int threads = ThreadsOf(options);
  core_ = std::make_shared<EngineCore>(options, threads, SchedulerFor(options, threads));
}

Engine::Engine(std::shared_ptr<EngineCore> core) : core_(std::move(core)) {}

Engine::~Engine() {
  core_->CancelAll();
  if (!core_->IsCurrent()) {
    core_->Shutdown();
    return;
  }
  core_->pool.StopLaunching();  // The host's `enqueue` may go as soon as this returns.
  // A thread cannot wait for itself to leave. If there is no other to be had, leaking beats
  // crashing.
  Guarded([&] {
    auto* const kept = new std::shared_ptr<EngineCore>(core_);
    std::thread([kept] {
      (*std::unique_ptr<std::shared_ptr<EngineCore>>(kept))->Shutdown();
    }).detach();
  }).IgnoreError();
}

absl::StatusOr<Executor> Engine::Prepare(Graph graph, const PrepareOptions& options) {
  return Guarded([&]() -> absl::StatusOr<Executor> {
    auto slot = std::make_shared<ExecutorSlot>(core_, options);
    TROUPE_RETURN_IF_ERROR(slot->Install(std::move(graph)));
    return Executor(std::move(slot));
  });
}

int Engine::threads() const { return core_->pool.permits(); }

Counters Engine::counters() const {
  Counters counters = core_->admission.counters(nullptr);
  counters.bytes_held = core_->allocator->bytes_held();
  return counters;
}

void Engine::Trim() { core_->Trim(); }

}  // namespace troupe
