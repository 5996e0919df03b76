#include "troupe/engine.h"

#include <memory>
#include <thread>
#include <utility>

#include "executor/engine/engine_core.h"
#include "executor/engine/versioned_executor.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe {
namespace {

// Keeps an engine that must never be destroyed where leak checkers can see it.
void Abandon(std::shared_ptr<EngineCore> core) {
  struct Abandoned {
    std::shared_ptr<EngineCore> core;
    Abandoned* earlier;
  };
  static std::atomic<Abandoned*> latest = nullptr;
  auto* const abandoned = new Abandoned{std::move(core), nullptr};
  abandoned->earlier = latest.exchange(abandoned);
}

}  // namespace

Engine::Engine(const EngineOptions& options) : core_(std::make_shared<EngineCore>(options)) {}

Engine::Engine(std::shared_ptr<EngineCore> core) : core_(std::move(core)) {}

Engine::~Engine() {
  if (core_->is_inherited()) {
    Guarded([&] { Abandon(core_); }).IgnoreError();
    return;
  }
  core_->Close();
  if (!core_->WaitsForThisThread()) {
    core_->Shutdown();
    return;
  }
  // A thread cannot wait for itself to leave. If there is no other to be had, leaking beats
  // crashing.
  if (!Guarded([&] { std::thread([core = core_] { core->Shutdown(); }).detach(); }).ok())
    Guarded([&] { Abandon(core_); }).IgnoreError();
}

absl::StatusOr<Executor> Engine::Prepare(Graph graph, const PrepareOptions& options) {
  if (core_->is_inherited()) return EngineCore::InheritedError();
  return Guarded([&]() -> absl::StatusOr<Executor> {
    auto executor = std::make_shared<VersionedExecutor>(core_, options);
    TROUPE_RETURN_IF_ERROR(executor->Install(std::move(graph)));
    return Executor(std::move(executor));
  });
}

int Engine::threads() const { return core_->pool().permits(); }

EngineMetrics Engine::metrics() const {
  if (core_->is_inherited()) return {};
  EngineMetrics metrics = {core_->admission.metrics(nullptr), core_->flows.metrics()};
  metrics.bytes_held = core_->resources.allocator->bytes_held();
  return metrics;
}

Counters Engine::counters() const {
  if (core_->is_inherited()) return {};
  Counters counters = core_->admission.counters(nullptr);
  counters.bytes_held = core_->resources.allocator->bytes_held();
  return counters;
}

void Engine::Trim() {
  if (!core_->is_inherited()) core_->Trim();
}

}  // namespace troupe
