#include "executor/engine/engine_core.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "actor/base/clock.h"
#include "actor/threads/cpu_budget.h"
#include "actor/threads/topology.h"
#include "executor/scope/user_code_frame.h"
#include "graph/base/guarded.h"

#if defined(__has_feature)
#define TROUPE_HAS_FEATURE(feature) __has_feature(feature)
#else
#define TROUPE_HAS_FEATURE(feature) 0
#endif

namespace troupe {
namespace {

// Each executor keeps a little state for each permit, so a mistaken count must not be believed.
constexpr int kMaxThreads = 1024;

// ThreadSanitizer cannot see into the packaged oneTBB.
#if defined(__SANITIZE_THREAD__) || TROUPE_HAS_FEATURE(thread_sanitizer)
constexpr bool kMayUseTbb = false;
#else
constexpr bool kMayUseTbb = true;
#endif

std::unique_ptr<actor::Scheduler> SchedulerFor(const EngineOptions& options, int threads) {
  if (options.enqueue) return actor::MakeHostScheduler(threads, options.enqueue);
  // oneTBB does not survive a fork once its workers have started.
  if (kMayUseTbb && !actor::ForkMarker::HasForked()) return actor::MakeTbbScheduler(threads);
  return std::make_unique<actor::Scheduler>(threads);
}

}  // namespace

// The options, with what they leave to the machine filled in.
struct EngineCore::Settings {
  Settings(const EngineOptions& options, std::unique_ptr<actor::Scheduler> given)
      : topology(given ? actor::Topology::Flat(std::max(options.threads, 2))
                       : actor::Topology::OfThisProcess()),
        threads(
            std::min(options.threads > 0 ? options.threads : topology.usable_cpus, kMaxThreads)),
        scheduler(given ? std::move(given) : SchedulerFor(options, threads)),
        request_bytes(options.max_request_bytes > 0 ? options.max_request_bytes
                                                    : actor::MemoryLimit() / 2) {
    topology.pins_threads = options.pin_threads;
  }

  actor::Topology topology;
  int threads;
  std::unique_ptr<actor::Scheduler> scheduler;
  int64_t request_bytes;
};

EngineCore::EngineCore(const EngineOptions& options, std::unique_ptr<actor::Scheduler> scheduler)
    : EngineCore(options, Settings(options, std::move(scheduler))) {}

EngineCore::EngineCore(const EngineOptions& options, Settings settings)
    : resources(settings.threads, settings.topology, std::move(settings.scheduler),
                {options.max_pooled_bytes, settings.request_bytes}),
      admission(resources.pool,
                {options.max_requests, std::min(options.max_input_bytes, settings.request_bytes)}),
      memory_gate(resources, admission),
      weights(*resources.allocator) {}

absl::Status EngineCore::InheritedError() {
  return Guarded([] {
    return absl::FailedPreconditionError(
        "the engine was made before this process forked; make a new one in the child");
  });
}

bool EngineCore::WaitsForThisThread() const {
  return actor::Worker::IsInside(resources.pool) ||
         UserCodeFrame::Any([&](const UserCodeFrame& frame) {
           return frame.pool == &resources.pool && frame.kind != UserCodeFrame::Kind::kRefusal;
         });
}

void EngineCore::Trim() {
  // Dropping a program may run users' destructors, so that happens without the lock.
  std::list<std::function<void()>> trims;
  Guarded([&] {
    const std::lock_guard lock(mutex_);
    trims = trims_;
  }).IgnoreError();
  for (const std::function<void()>& trim : trims) trim();
  resources.scratch.Trim();
  resources.allocator->Trim();
}

void EngineCore::Close() {
  flows.Close();  // First, or a flow would take the end of its requests for errors of its items.
  admission.Close();
  pool().StopBorrowing();  // The host's `enqueue` may go as soon as the Engine has.
}

void EngineCore::Shutdown() {
  {
    // A hold ends with one store, after which the engine may be gone, so it cannot signal.
    const actor::BlockingScope blocking;
    actor::Event never;
    for (int64_t pause = 20 * actor::kMicrosecond; admission.HasHolds();
         pause = std::min(2 * pause, actor::kMillisecond))
      pool().Sleep(never, actor::NowNs() + pause);
    pool().Shutdown();
  }
  resources.allocator->Close();
  Trim();
}

EngineCore::Registration::Registration(EngineCore& engine, std::function<void()> trim)
    : engine_(engine) {
  const std::lock_guard lock(engine.mutex_);
  entry_ = engine.trims_.insert(engine.trims_.end(), std::move(trim));
}

EngineCore::Registration::~Registration() {
  if (engine_.is_inherited()) return;
  const std::lock_guard lock(engine_.mutex_);
  engine_.trims_.erase(entry_);
}

}  // namespace troupe
